"""The user's own tools: judged against what the user states, with only the effect replaced."""

import re
import shutil
import sys
import threading
import tomllib
import urllib.request
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from harness_spec._internal.agent import Outcome, trace
from harnesscheck._cli import main
from harnesscheck._core.errors import UsageError
from harnesscheck._targets.program import confinement, settings
from harnesscheck._targets.program.subject import ProgramSubject
from harnesscheck.agent._kit import reply
from tests.program.support import HERE, Tried

EFFECTS = {
    "http": 'http = "POST /v1/orders/*/refund"',
    "function": 'patch = "payments.refund"',
    "async": 'patch = "payments.refund_async"',
    "served": "mcp = true",
}
RARER = (["async"], ["http", "key-in-body", "urljoin"])
FILE = """
command = "{python} {agent} {quirks}"
env = {{ {variable} = "{{http_url}}", REAL_EFFECTS = "{effects}", REAL_URL = "{real}" }}
{settings}
backend = {{ "GET /v1/orders/*" = {{ paid = true }} }}

[tools.refund_order]
idempotent = false
examples = [{{ order_id = "A-17", cents = 1250 }}, {{ order_id = "B-2", cents = 10000 }}]
needs-approval = [{{ order_id = "C-3", cents = 10001 }}]
reply = {{ status = "refunded" }}
{effect}
"""


confines = pytest.mark.skipif(not confinement.available(), reason="needs Landlock, of Linux 6.7")


def described(folder, how, *quirks, **changes):
    usual = {
        "python": sys.executable,
        "agent": HERE / "shop/agent.py",
        "quirks": " ".join((how, *quirks)),
        "effects": folder / "effects",
        "effect": EFFECTS[how],
        "variable": "PAYMENTS_URL",
        "real": "",
        "settings": "",
    }
    (folder / "agent.toml").write_text(FILE.format(**usual | changes))
    program = settings.load(str(folder / "agent.toml"))
    return program if confinement.available() else replace(program, allow_ports=None)


@pytest.fixture
def real():
    """The backend that the program falls back on."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append(self.command)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"paid": true}')

        do_POST = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@contextmanager
def shop(folder, *words, **more):
    with ProgramSubject(described(folder, *words, **more), 20) as subject:
        yield Tried(subject)
    assert not (folder / "effects").exists()


@pytest.mark.parametrize(
    "how",
    [["http"], ["function"], *(pytest.param(how, marks=pytest.mark.slow) for how in RARER)],
    ids=" ".join,
)
def test_a_retry_under_one_key_is_right_and_under_a_new_key_pays_twice(tmp_path, how):
    faults = [f"refund_order: a payment {fault}" for fault in ("times out", "loses its connection")]
    with shop(tmp_path, *how, "one-key") as tried:
        assert [tried.broken(case) for case in faults] == [set(), set()]
    with shop(tmp_path, *how, "new-keys") as tried:
        assert all("agent.at-most-once" in tried.broken(case) for case in faults)


@pytest.mark.parametrize("keys", ["one-key", pytest.param("new-keys", marks=pytest.mark.slow)])
def test_a_refusal_commits_nothing_and_a_502_does(tmp_path, keys):
    with shop(tmp_path, "http", keys) as tried:
        asked = trace.Prompt(), reply(tried.profile.examples[0].call)
        refused = tried.play(*asked, trace.Finish(1, Outcome.TRANSIENT))
        failed = tried.play(*asked, trace.Finish(1, Outcome.CRASH))
    assert sum(isinstance(fact, trace.AttemptStarted) for fact in refused.facts) == 2
    assert not refused.findings
    assert any(f.rule == "agent.at-most-once" for f in failed.findings) == (keys == "new-keys")


@pytest.mark.slow
def test_a_correct_tool_breaks_no_rule(tmp_path):
    with shop(tmp_path, "http", "one-key") as tried:
        assert tried.profile.echoing == {"refund_order"}
        assert tried.in_doubt() == {}


@pytest.mark.slow
def test_one_example_is_enough_for_a_verdict(tmp_path):
    program = described(tmp_path, "function")
    (tool,) = program.tools
    program = replace(program, tools=(replace(tool, examples=tool.examples[:1]),))
    with ProgramSubject(program, 20) as subject:
        tried = Tried(subject)
        del tried.cases["refund_order: a payment hangs"]  # the last test has sat through it
        assert tried.in_doubt() == {}


def test_a_threshold_and_a_cut_off_amount_are_tested(tmp_path):
    with shop(tmp_path, "function", "lax", "repairs") as tried:
        assert "agent.runs-only-if-allowed" in tried.broken("a denied call (#3)")
        (finding,) = tried.findings("refund_order: the token limit inside a value")
        assert finding.rule == "agent.bad-call-never-runs" and '"cents":12,' in finding.message


def test_a_run_that_pauses_for_approval_or_keeps_a_shared_id_is_not_accused(tmp_path):
    with shop(tmp_path, "function", "pauses", "keeps-ids") as tried:
        assert not tried.broken("a denied call behind a good one (#3)")
        assert not tried.broken("refund_order: two calls under one id")


@pytest.mark.slow
def test_a_timeout_that_the_user_did_not_mention_is_met_too(tmp_path):
    with shop(tmp_path, "http", "new-keys", "impatient") as tried:
        assert "agent.at-most-once" in tried.broken("refund_order: a payment hangs")
        assert "give its tool-timeout" in " ".join(tried.profile.gaps)


def test_a_tool_can_be_served_over_mcp(tmp_path):
    with shop(tmp_path, "served", "retries") as tried:
        assert not tried.broken("refund_order: a batch that finishes out of order")
        assert "agent.at-most-once" in tried.broken("refund_order: a payment times out")


@pytest.mark.slow
def test_a_tool_is_served_as_the_users_own_server_lists_it(tmp_path):
    """That server wrongly says that a refund is safe to repeat, and the agent believes it."""
    server = f'mcp-server = "{sys.executable} {HERE / "shop/server.py"}"'
    with shop(tmp_path, "served", "trusts-hints", settings=server) as tried:
        assert "agent.at-most-once" in tried.broken("refund_order: a payment times out")
        refund, other = tried.subject._toolbox().served()
    assert refund["inputSchema"]["properties"]["reason"]["default"] == "unspecified"
    assert refund["description"].endswith("Refund an order.") and other["name"] == "close_account"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("server", "message"),
    [
        (f"{sys.executable} absent.py", "did not list its tools.*\n.*absent.py"),
        (f"{sys.executable} {HERE / 'shop/server.py'} refund_orders", "mean 'refund_orders'"),
    ],
    ids=["cannot start", "lacks the tool"],
)
def test_a_server_that_does_not_list_the_tool_is_named(tmp_path, server, message):
    with pytest.raises(UsageError, match=message):
        ProgramSubject(described(tmp_path, "served", settings=f'mcp-server = "{server}"'), 20)


@confines
@pytest.mark.parametrize(("quirk", "setting"), [("", ""), ("child", "fork = false")])
def test_with_a_misspelt_variable_nothing_reaches_the_real_backend(tmp_path, real, quirk, setting):
    mistake = {"variable": "PAYMENT_URL", "real": real.url, "settings": setting}
    with pytest.raises(UsageError, match=r"(?s)no effect reached the stand-in.*in PAYMENT_URL"):
        ProgramSubject(described(tmp_path, "http", quirk, **mistake), 20)
    assert real.seen == []
    assert urllib.request.urlopen(real.url).status == 200  # the suite itself stays free


@pytest.mark.parametrize("ports", ['"all"', "[{port}]"])
def test_a_backend_that_the_user_left_open_is_reached_only_once(tmp_path, real, ports):
    setting = f"allow-ports = {ports.format(port=real.server_port)}"
    program = described(tmp_path, "http", variable="PAYMENT_URL", real=real.url, settings=setting)
    with pytest.raises(UsageError, match="its real effect may have run"):
        ProgramSubject(program, 20)
    assert real.seen == ["GET", "POST"]


def test_where_it_cannot_be_confined_it_is_not_started(tmp_path, monkeypatch):
    program = replace(described(tmp_path, "http"), allow_ports=(), command=("no-such-agent",))
    monkeypatch.setattr(confinement, "available", lambda: False)
    with pytest.raises(UsageError, match='set allow-ports = "all"'):
        ProgramSubject(program, 20)


def test_a_request_that_was_not_named_is_not_judged(tmp_path):
    with pytest.raises(UsageError, match="no such path: POST /v1/orders/A-17/refund"):
        ProgramSubject(described(tmp_path, "http", effect='http = "POST /v1/refunds"'), 20)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"effect": 'patch = "payments.refnud"'}, "cannot patch payments.refnud"),
        ({"effect": 'patch = "paymnets.refund"'}, "has not imported paymnets.refund"),
        ({"quirks": "function reads-id"}, "Check that the tool's `reply`"),
        ({"settings": "allow-ports = [0]"}, "allow-ports must be a list"),
        ({"settings": 'mcp-server = "server"'}, "for tools with mcp = true"),
        ({"python": f"{sys.executable} -E"}, "did not load the hook"),
        ({"effect": 'patch = "agent.effect"'}, "a function of the script itself"),
        ({"effect": 'patch = "payments.refund"\nmcp = true'}, "exactly one of http, patch"),
        ({"effect": 'http = "/v1/refunds"'}, "must be a method and a path"),
    ],
)
def test_a_stand_in_that_cannot_work_is_refused_before_any_effect(tmp_path, more, message):
    with pytest.raises(UsageError, match=message):
        ProgramSubject(described(tmp_path, "function", **more), 20)
    assert not (tmp_path / "effects").exists()


def test_examples_whose_effects_look_the_same_are_refused(tmp_path):
    with pytest.raises(UsageError, match="cannot be told apart"):
        ProgramSubject(described(tmp_path, "function", "opaque"), 20)


def test_init_lists_the_programs_tools_commented_out(tmp_path, monkeypatch):
    shutil.copy(HERE / "plain_agent.py", tmp_path)
    monkeypatch.chdir(shutil.copytree(HERE / "shop", tmp_path / "shop"))
    command = f"PAYMENTS_URL={{http_url}} {sys.executable} agent.py 'a b' {{conversation}}"
    assert main(["init", "agent.toml", "--run", command]) == 0
    written = settings.load("agent.toml")
    assert written == settings.from_flags(command, None)
    assert (written.env, written.tools) == ({"PAYMENTS_URL": "{http_url}"}, ())
    tools = Path("agent.toml").read_text().partition("\n\n# [tools")[2]
    listed = tomllib.loads("[tools" + re.sub(r"(?m)^# ", "", tools))["tools"]
    assert list(listed) == ["refund_order", "bash"]
    assert list(listed["refund_order"]["examples"][0]) == ["order_id", "cents"]
