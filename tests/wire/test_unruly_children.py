"""No child hangs the suite, costs it its verdicts, or outlives it."""

import json
import shlex
import signal
import subprocess
import sys
import time

import pytest

from harness_spec.task._trace import Read, Setup
from harnesscheck._core.errors import AbortedRun, AdapterError, Stalled, explain
from harnesscheck._core.part import load_part
from harnesscheck._targets.wire import remote
from harnesscheck._targets.wire.remote import Remote
from tests.wire.support import HERE, cli, command

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs process groups")

AMPLE, SHORT = 60, 0.3


def wait_until(condition):
    deadline = time.monotonic() + AMPLE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def alive(pids):
    states = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True).stdout
    return [state for state in states.split() if not state.startswith(b"Z")]


@pytest.fixture
def pids(tmp_path):
    """Every test also shows that the child, and the process that it started, are gone."""
    path = tmp_path / "pids"
    yield path
    wait_until(lambda: not alive(path.read_text().split()))


def unruly(vice, method, pids):
    return command("-S", HERE / "unruly.py", vice, method, pids)


def play(subject, line="{}"):
    world = subject.world(load_part("task"), Setup(), 0)
    try:
        return world.step(Read((line,)))
    finally:
        world.close()


@pytest.mark.parametrize(
    ("vice", "cause"),
    [
        ("logs", "not JSON: Server listening \\x1b[2J\nstandard output is for responses alone"),
        ("logs-json", 'a line without "jsonrpc": "2.0": {"level": "info"}'),
        ("echoes", "it sent a request"),
        ("wrong-id", "with the id 43, not 3"),
        ("id-as-text", 'with the id "3", not 3'),
        ("broken-json", "broken JSON (Expecting value"),
        ("pretty-json", "each message on one line"),
        ("nan", "NaN is no finite number"),
        ("deep-json", "nested too deep"),
        ("latin-1", "'utf-8' codec can't decode"),
        ("endless-line", "a line of over 32 MiB"),
        ("no-result", "must be an object, not null"),
        ("no-facts", "malformed: facts: expected array"),
        ("unknown-fact", "malformed: facts[0].type: expected one of was_read"),
        ("odd-error", "an error needs a `code` and a `message`"),
        ("reports-a-fault", "`step` gave error -32603: x is undefined"),
    ],
)
def test_a_breach_of_the_protocol_is_the_adapters_fault(vice, cause, pids):
    with pytest.raises(AdapterError) as caught:
        play(Remote(unruly(vice, "step", pids), AMPLE))
    assert cause in explain(caught.value)
    assert explain(caught.value).endswith("| its last words")


@pytest.mark.parametrize(
    ("vice", "cause"),
    [
        ("other-version", "it speaks protocol version 2, and this release only 1"),
        ("unknown-part", "no part 'gates' (did you mean 'gate'?)"),
        ("unknown-feature", "dispatch has no feature 'key' (did you mean 'keys'?)"),
        ("no-part", "it offers no part"),
        ("exits", "asked `hello`, the adapter's process exited with status 7"),
        ("logs", "not JSON: Server listening"),
    ],
)
def test_a_failed_handshake_is_the_adapters_fault(vice, cause, pids):
    with pytest.raises(AdapterError) as caught:
        Remote(unruly(vice, "hello", pids), AMPLE)
    assert cause in str(caught.value)
    assert str(caught.value).endswith("| its last words")


def test_a_child_that_never_greets_is_the_adapters_fault(pids, monkeypatch):
    monkeypatch.setattr(remote, "TIME_TO_START", 2)
    with pytest.raises(AdapterError, match=r"asked `hello`.* did not finish a line"):
        Remote(unruly("stalls", "hello", pids), SHORT)


@pytest.mark.parametrize(
    ("vice", "method", "timeout", "cause"),
    [
        ("exits", "open", AMPLE, "asked `open`, the adapter's process exited with status 7"),
        ("exits", "step", AMPLE, "asked `step`, the adapter's process exited with status 7"),
        ("exits", "close", AMPLE, "asked `close`, the adapter's process exited with status 7"),
        ("exits-in-mid-line", "step", AMPLE, "exited with status 0"),
        ("is-killed", "step", AMPLE, "killed by signal 9"),
        ("closes-its-output", "step", 2, "closed its standard output|did not finish a line"),
        ("stalls", "step", SHORT, "did not finish a line of output in 0.3 s"),
        ("drips", "step", SHORT, "did not finish a line"),
        ("sends-blank-lines", "step", SHORT, "did not finish a line"),
    ],
)
def test_a_child_that_ends_or_stalls_loses_one_scenario(vice, method, timeout, cause, pids):
    subject = Remote("exec " + unruly(vice, method, pids), timeout)
    with pytest.raises(AbortedRun, match=cause) as caught:
        play(subject)
    assert str(caught.value).endswith("| its last words")


def test_the_scenario_after_a_death_gets_a_new_process(pids):
    subject = Remote(unruly("exits", "step", pids), AMPLE)
    with pytest.raises(AbortedRun):
        play(subject)
    with subject:
        subject.world(load_part("task"), Setup(), 0).close()
    assert len(pids.read_text().splitlines()) == 2


def test_a_child_that_stops_reading_does_not_block_a_large_request(pids):
    with pytest.raises(AbortedRun, match="did not finish a line"):
        play(Remote(unruly("stops-reading", "open", pids), SHORT), "x" * 2**21)


@pytest.mark.parametrize(("vice", "kind"), [("gives-up", AbortedRun), ("was-stalled", Stalled)])
def test_a_child_may_give_a_scenario_up_and_serve_the_next(vice, kind, pids):
    with Remote(unruly(vice, "step", pids), AMPLE) as subject:
        for _ in range(2):
            with pytest.raises(AbortedRun) as caught:
                play(subject)
            assert caught.type is kind
    assert len(pids.read_text().splitlines()) == 1


@pytest.mark.parametrize("foible", ["floods", "pads"])
def test_noise_on_standard_error_blank_lines_and_a_bom_do_no_harm(foible, pids):
    with Remote(unruly(foible, "step", pids), AMPLE) as subject:
        assert play(subject) == []


def test_only_the_end_of_a_flood_is_shown(pids):
    with pytest.raises(AbortedRun, match=r"\| noise") as caught:
        play(Remote(unruly("floods-and-stalls", "step", pids), 1))
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize("end", ["SIGINT", "SIGKILL"])
def test_no_process_outlives_a_suite_that_is_interrupted_or_killed(end, pids, tmp_path):
    words = ["verify", "--trace", "--cmd", unruly("stalls", "step", pids)]
    with subprocess.Popen(
        [sys.executable, "-m", "harnesscheck", *words],
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as suite:
        assert b"!!! its last words\n" in iter(suite.stderr.readline, b"")
        assert len(alive(pids.read_text().split())) == 2
        suite.send_signal(getattr(signal, end))
        assert suite.wait(AMPLE) == {"SIGINT": 130, "SIGKILL": -9}[end]


@pytest.mark.parametrize(
    ("vice", "status", "cause"),
    [
        ("logs", 2, "the adapter is at fault: it wrote a line that is not JSON: debug: reading"),
        pytest.param("exits", 1, "exited with status 7", marks=pytest.mark.slow),
        pytest.param("stalls", 1, "did not finish a line", marks=pytest.mark.slow),
    ],
)
def test_the_verdicts_reached_before_a_breakdown_are_reported(vice, status, cause, tmp_path):
    adapter = command(HERE / "turncoat.py", vice)
    done = cli(
        *("verify", "--cmd", adapter, "--effort", "quick", "--json", "report.json"),
        *("--step-timeout", 3 if vice == "stalls" else AMPLE),
        cwd=tmp_path,
    )
    assert done.returncode == status
    assert cause in " ".join((done.stdout + done.stderr).split())
    assert "| its last words" in done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    rules = json.loads((tmp_path / "report.json").read_text())["rules"]
    verdicts = {rule["id"]: rule["verdict"] for rule in rules}
    assert verdicts["gate.whitelist"] == "violated"
    assert verdicts["gate.budget"] == "holds"
    assert verdicts["task.valid-accepted"] == "inconclusive"

    lines = done.stdout.replace("\\\n", " ").splitlines()
    replay = shlex.split(next(line for line in lines if "gate.whitelist.json" in line))
    assert replay[-2:] == ["--cmd", adapter]
    assert cli(*replay[2:], cwd=tmp_path).returncode == 1
