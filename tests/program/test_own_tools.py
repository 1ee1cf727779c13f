"""The user's own tools: judged against what the user states, with only the effect replaced."""

import re
import shutil
import sys
import tomllib
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from harnesscheck._cli import main
from harnesscheck._core.errors import UsageError
from harnesscheck._targets.program import settings
from harnesscheck._targets.program.subject import ProgramSubject
from tests.program.support import HERE, Tried

EFFECTS = {
    "http": 'http = "POST /v1/orders/*/refund"',
    "function": 'patch = "payments.refund"',
    "async": 'patch = "payments.refund_async"',
    "served": "mcp = true",
}
FILE = """
command = "{python} {agent} {quirks}"
env = {{ {variable} = "{{http_url}}", REAL_EFFECTS = "{effects}" }}
backend = {{ "GET /v1/orders/*" = {{ paid = true }} }}

[tools.refund_order]
idempotent = false
examples = [{{ order_id = "A-17", cents = 1250 }}, {{ order_id = "B-2", cents = 10000 }}]
needs-approval = [{{ order_id = "C-3", cents = 10001 }}]
reply = {{ status = "refunded" }}
{effect}
"""


def described(folder, how, *quirks, effect=None, variable="PAYMENTS_URL", python=sys.executable):
    text = FILE.format(
        python=python,
        agent=HERE / "shop/agent.py",
        quirks=" ".join((how, *quirks)),
        effects=folder / "effects",
        effect=effect or EFFECTS[how],
        variable=variable,
    )
    (folder / "agent.toml").write_text(text)
    return settings.load(str(folder / "agent.toml"))


@contextmanager
def shop(folder, *words, **more):
    with ProgramSubject(described(folder, *words, **more), 20) as subject:
        yield Tried(subject)
    assert not (folder / "effects").exists()


@pytest.mark.parametrize("how", ["http", "function", pytest.param("async", marks=pytest.mark.slow)])
def test_a_retry_under_one_key_is_right_and_under_a_new_key_pays_twice(tmp_path, how):
    faults = [f"refund_order: a payment {fault}" for fault in ("times out", "loses its connection")]
    with shop(tmp_path, how, "one-key") as tried:
        assert [tried.broken(case) for case in faults] == [set(), set()]
    with shop(tmp_path, how, "new-keys") as tried:
        assert all("agent.at-most-once" in tried.broken(case) for case in faults)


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
        assert Tried(subject).in_doubt() == {}


def test_a_threshold_and_a_cut_off_amount_are_tested(tmp_path):
    with shop(tmp_path, "function", "lax", "repairs") as tried:
        assert "agent.runs-only-if-allowed" in tried.broken("a denied call (#3)")
        (finding,) = tried.findings("refund_order: the token limit inside a value")
        assert finding.rule == "agent.bad-call-never-runs" and '"cents":12,' in finding.message


def test_a_tool_can_be_served_over_mcp(tmp_path):
    with shop(tmp_path, "served", "retries") as tried:
        assert not tried.broken("refund_order: a batch that finishes out of order")
        assert "agent.at-most-once" in tried.broken("refund_order: a payment times out")


def test_a_stand_in_that_does_not_take_hold_stops_the_run_at_once(tmp_path):
    program = described(tmp_path, "http", variable="MISSPELT_URL")
    with pytest.raises(UsageError, match="no effect reached the stand-in"):
        ProgramSubject(program, 20)
    assert (tmp_path / "effects").read_text() == "money has moved\n"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"effect": 'patch = "payments.refnud"'}, "cannot patch payments.refnud"),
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
    assert main(["init", "agent.toml", "--run", f"{sys.executable} agent.py"]) == 0
    assert settings.load("agent.toml").tools == ()
    tools = Path("agent.toml").read_text().partition("\n\n# [tools")[2]
    listed = tomllib.loads("[tools" + re.sub(r"(?m)^# ", "", tools))["tools"]
    assert list(listed) == ["refund_order", "bash"]
    assert list(listed["refund_order"]["examples"][0]) == ["order_id", "cents"]
