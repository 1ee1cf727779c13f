"""`harnesscheck.serve`, and the flags that reach it."""

import json

import pytest

from harnesscheck import Target
from harnesscheck._cli import main
from harnesscheck._targets.reference import target as reference
from tests.wire.support import Client, cli, serving


@pytest.mark.parametrize(
    ("method", "params", "code", "cause"),
    [
        ("dance", {}, -32601, "no method 'dance'"),
        ("step", {"step": {}}, -32602, "no scenario is open"),
        ("open", {"part": "gates", "setup": {}, "seed": 0}, -32602, "part: expected one of"),
        ("open", {"part": "gate", "setup": {}}, -32602, "seed: expected integer"),
        ("open", {"part": "gate", "setup": {"cap": "9"}, "seed": 0}, -32602, "setup.cap: expected"),
    ],
)
def test_a_bad_request_gets_an_error_that_names_the_cause(method, params, code, cause):
    error = Client(reference).call(method, **params)["error"]
    assert error["code"] == code
    assert cause in error["message"]


@pytest.mark.parametrize(("line", "code"), [(b"{", -32700), (b"\xff", -32700), (b"[]", -32600)])
def test_a_line_that_is_no_request_gets_an_error_without_an_id(line, code):
    response = json.loads(Client(reference).server.answer(line))
    assert (response["id"], response["error"]["code"]) == (None, code)


def test_an_adapter_that_raises_is_reported_with_its_traceback():
    error = Client(Target(task=lambda: 1 / 0)).call("open", part="task", setup={}, seed=0)["error"]
    assert error["code"] == 3
    assert "test_serve.py" in error["message"]
    assert "ZeroDivisionError" in error["message"]


def test_a_target_that_exits_loses_only_its_scenario():
    def leaving():
        raise SystemExit(4)

    error = Client(Target(task=leaving)).call("open", part="task", setup={}, seed=0)["error"]
    assert error["code"] == 1
    assert error["message"].startswith("the target called sys.exit(4), in leaving (test_serve.py")


def test_trace_shows_the_traffic_and_what_the_target_prints_stays_out_of_it(tmp_path):
    step = {"type": "process", "rule": "lower", "generation": "A"}
    scenario = {"format": 1, "part": "task", "setup": {}, "steps": [step]}
    (tmp_path / "s.json").write_text(json.dumps(scenario))
    adapter = serving("tests.wire.targets:chatty")
    done = cli("replay", "s.json", "--cmd", adapter, "--trace", cwd=tmp_path)
    lines = done.stderr.splitlines()
    assert done.returncode == 0
    assert lines[0] == '--> {"jsonrpc":"2.0","id":1,"method":"hello","params":{"protocol":1}}'
    assert any(line.startswith("<-- ") and '"answer":"a"' in line for line in lines)
    assert {"!!! from Python", "!!! from a library"} <= set(lines)


@pytest.mark.parametrize(
    ("adapter", "cause"),
    [
        (serving("missing.py:target"), "| harnesscheck.serve: cannot import the target"),
        ("./no-such-adapter", "no-such-adapter"),
    ],
)
def test_a_command_that_cannot_start_says_why(adapter, cause, tmp_path):
    done = cli("verify", "--cmd", adapter, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--cmd", "node", "adapter.js"], "a TARGET or --cmd, not both"),
        (["--cmd", " "], "--cmd needs a command"),
        (["--trace"], "needs --cmd"),
    ],
)
def test_flags_that_make_no_sense_are_refused(words, cause, capsys):
    assert main(["verify", *words]) == 2
    assert cause in capsys.readouterr().err


def outline(response):
    """Each response as its id, and its error's code if it has one."""
    if isinstance(response, list):
        return [outline(one) for one in response]
    return response["id"], response.get("error", {}).get("code")


def rpc(method, **members):
    return {"jsonrpc": "2.0", "method": method, **members}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (rpc("close", id=7), (7, None)),
        (rpc("hello", id="a", params=[]), ("a", None)),
        (rpc("close", id=None), (None, None)),
        (rpc("open", id=7), (7, -32602)),
        (rpc("open", id=7, params=["task"]), (7, -32602)),
        (rpc("dance", id=0), (0, -32601)),
        (rpc("close", id=7, params="all"), (7, -32600)),
        (rpc("close", id=7, jsonrpc="1.0"), (7, -32600)),
        (rpc("close", id=[7]), (None, -32600)),
        (rpc(1), (None, -32600)),
        (rpc("close"), None),
        (rpc("dance", params={}), None),
        (rpc("step", params={}), None),
        ([rpc("close"), rpc("close")], None),
        ([rpc("close", id=1), rpc("close"), 5], [(1, None), (None, -32600)]),
    ],
)
def test_a_message_is_answered_as_json_rpc_says(message, expected):
    line = Client(reference).server.answer(json.dumps(message).encode())
    assert (outline(json.loads(line)) if line else None) == expected


def test_a_notification_is_carried_out():
    client = Client(reference)
    opening = rpc("open", params={"part": "task", "setup": {}, "seed": 0})
    assert client.server.answer(json.dumps(opening).encode()) == b""
    step = {"type": "process", "rule": "lower", "generation": "A"}
    assert client.call("step", step=step)["result"]["facts"][0]["answer"] == "a"
