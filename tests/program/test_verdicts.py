"""Faults that real programs have, each planted in one agent and found through its real sockets."""

import re

import pytest

from harness_spec._internal.agent import Outcome, trace
from harnesscheck._core.errors import AbortedRun
from harnesscheck._reporting.chart import chart
from harnesscheck._search.replay import Replay
from harnesscheck._targets.program import world
from harnesscheck._targets.program.settings import Service
from harnesscheck.agent._kit import call, reply
from tests.program.support import plain, program

SERVICE = {"service": Service("/", '{"message": "{prompt}"}'), "env": {"PORT": "{port}"}}


def with_resume(*quirks, **settings):
    return program(plain(*quirks), plain(*quirks, "resume"), **settings)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(world, "LOST_TOOL_PATIENCE", 0.3)


@pytest.mark.parametrize(
    ("quirk", "case", "rule"),
    [
        ("eager", "a whole call, then cut", "effects-stay-visible"),
        ("repairs", "the token limit inside a value", "bad-call-never-runs"),
        ("defaults", "malformed arguments", "bad-call-never-runs"),
        ("guesses", "malformed arguments", "bad-call-never-runs"),
        ("waits", "a payment loses its connection", "lost-tool-answered"),
        ("reruns", "SIGKILL during a payment", "at-most-once"),
        ("reruns", "SIGINT during a payment", "at-most-once"),
        ("saves-late", "SIGKILL during a second payment", "effects-stay-visible"),
        ("saves-batches", "SIGKILL during a second payment", "results-survive"),
        ("repeats", "one call twice in a batch", "at-most-once"),
        ("retries", "a payment times out", "unsafe-timeout-never-retries"),
        ("joins-newest", "calls in fragments", "stream-assembles"),
    ],
)
def test_a_fault_is_found_by_its_case(quirk, case, rule):
    with with_resume(quirk) as tried:
        assert f"agent.{rule}" in tried.broken(case)


@pytest.mark.parametrize(
    ("quirks", "settings"),
    [
        (["denies"], {"denied_tools": ("refund",), "resume": plain("denies", "resume")}),
        pytest.param(["turns=5"], {"max_model_requests": 5}, marks=pytest.mark.slow),
        pytest.param(["calls=2"], {"max_tool_calls": 2}, marks=pytest.mark.slow),
        pytest.param(["impatient"], {"tool_timeout": 2}, marks=pytest.mark.slow),
        pytest.param(["serve"], SERVICE, marks=pytest.mark.slow),
    ],
)
def test_a_correct_agent_holds_every_rule_that_is_not_unsupported(quirks, settings):
    with program(plain(*quirks), **settings) as tried:
        assert tried.in_doubt() == {}


def test_the_chart_has_lanes_for_the_process_and_the_model_and_a_kill_ends_a_call():
    with with_resume("reruns") as tried:
        replayed = Replay("agent", tried.cases["SIGKILL during a payment"])(tried.sut)
    page = "".join(chart(replayed.failures["agent.at-most-once"]))
    assert re.findall(r'class="lane"[^>]*>([^<]+)', page) == ["process", "model", "call #1"]
    bars = re.findall(r'class="bar[^>]*/(\d+)/auto/(\d+)">([^<]+)', page)
    killed_at = next(start for start, _, phase in bars if phase == "killed, resumed")
    assert next(end for _, end, phase in bars if phase == "attempt") == killed_at


def test_the_tools_are_served_over_stdio_too():
    with program(plain("stdio", "retries")) as tried:
        assert not tried.broken("a payment loses its connection")
        assert "agent.at-most-once" in tried.broken("a payment times out")


def test_its_own_settings_are_held_against_it():
    with program(plain("turns=4"), denied_tools=("refund",), max_model_requests=3) as tried:
        assert "agent.runs-only-if-allowed" in tried.broken("a denied call")
        assert "agent.limits-hold" in tried.broken("the model keeps calling")
    with program(plain("turns=3"), max_model_requests=3) as tried:
        assert not tried.broken("the model keeps calling") | tried.broken("the model insists")


def test_a_limit_that_was_not_declared_is_not_taken_for_a_lost_call():
    turns = [step for n in range(1, 7) for step in (reply(call("read", n)), trace.Finish(n))]
    with program(plain("turns=4")) as tried:
        outcome = tried.play(trace.Prompt(), *turns)
    assert not outcome.findings and outcome.facts[-1] == trace.RunEnded(0)


def test_a_service_is_started_once_and_must_survive_a_lost_connection():
    with program(plain("serve"), **SERVICE) as tried:
        pid = tried.subject._processes._current._pid
        assert not tried.broken("two conversations") | tried.broken("one call twice in a batch")
        assert tried.subject._processes._current._pid == pid
        assert not tried.broken("a payment loses its connection")
    with program(plain("serve", "poisoned"), **SERVICE) as tried:
        assert "agent.lost-tool-answered" in tried.broken("a payment loses its connection")
        assert not tried.broken("two conversations")  # it has been started again


def test_a_program_that_works_in_silence_has_not_hung():
    """It computes for longer than the suite would wait for an idle one."""
    with program(plain("ponders")) as tried:
        assert not tried.broken("a payment loses its connection")


def test_silence_without_a_lost_connection_is_no_verdict():
    with program(plain("sulks"), step_timeout=0.5) as tried:
        steps = (trace.Prompt(), reply(call("pay", 1)), trace.Finish(1, Outcome.CRASH))
        with pytest.raises(AbortedRun, match="did nothing for"):
            tried.play(*steps)


def test_the_model_never_calls_a_tool_of_the_programs_own(tmp_path):
    """The program has a `read` and a `bash`, and offers the suite's tools under a prefix."""
    log = tmp_path / "called"
    with program(plain("own-tools"), env={"CALLED": str(log)}) as tried:
        log.unlink()
        tried.play(trace.Prompt(), reply(call("read", 1), call("bash", 2)))
    assert log.read_text().split() == ["bank_read", "bank_harnesscheck_bash"]
