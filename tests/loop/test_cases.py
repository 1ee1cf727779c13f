"""The fixed cases against literal values, the judge as a fold, the example and the docs."""

import dataclasses
import pickle
import runpy
from pathlib import Path

import pytest

from harness_spec._codec import decode, encode
from harness_spec._judges.loop.judge import Judge, judge
from harness_spec.loop import Budget, Input, Reason, State, Topic, Trigger, next_state
from harness_spec.loop import _trace as trace
from harness_spec.loop._table import mermaid
from harnesscheck import Target
from harnesscheck._core.errors import AdapterError
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess
from harnesscheck.loop import PullRequest, _template
from harnesscheck.loop import _reference as reference
from harnesscheck.loop._cases import CASES
from stateful_tests.suite import check, not_holding, violated

ROOT = Path(__file__).parents[2]
REFERENCE = Target(loop=reference.adapter, features=reference.FEATURES)

# What came back from each input, the drain's included.
EXPECTED = {
    "plain": "pay1 pay3 done",
    "empty plan": "done",
    "run on a paused session": "pay1 budget_exceeded rejected pay2 done",
    "input after the end": "pay1 done rejected rejected rejected",
    "bare resumes": "pay1 pay2 budget_exceeded budget_exceeded budget_exceeded pay3 done",
    "turns run out": "pay1 budget_exceeded budget_exceeded pay3 done",
    "exact budget": "pay1 pay2 done",
    "the wall clock steps": "pay1 pay2 done",
    "a second session is at work": "pay1 budget_exceeded pay2 done",
    "late result": "pay1 budget_exceeded pay2 done",
    "slow planner": "budget_exceeded pay1 done",
    "close a paused session": "pay1 budget_exceeded done",
    "abort": "pay1 pay3 budget_exceeded pay4 done",
    "edit": "pay1 done",
    "caller edits its arguments": "pay1 done",
    "after_tool_call raises": "pay1 error pay2 done",
    "before_tool_call raises": "error pay2 done",
    "the planner raises": "error pay1 done",
    "extended after the planner raised": "pay1 pay2 error pay3 done",
    "result delivered twice": "pay1 pay2 rejected done",
    "bad call": "pay1 pay3 pay4 done",
    "review": "review pay1 review done",
    "rebuild": "pay1 pay2 budget_exceeded pay3 done",
    "batch over the limit": "pay1+pay1b budget_exceeded pay1c done",
    "just before the deadline": "pay1 pay2 done",
    "just after the deadline": "pay1 budget_exceeded pay2 done",
    "time used before a pause still counts": "pay1 budget_exceeded pay2 budget_exceeded pay3 done",
    "an earlier plan's result": "pay1 pay2 rejected done",
    "an earlier plan's result, with no hooks": "pay1 pay2 rejected done",
    "on_error raises after an abort": "error pay2 done",
    "before_step raises": "error pay1 done",
    "on_pause raises": "pay1 budget_exceeded pay2 done",
    "close while a call is open": "pay1 done",
    "close before any plan": "error done",
    "a crash, an edit and a review in one batch": "error review pay1+pay1b+pay1c done",
    "an edit, then a review": "review pay1 done",
    "the planner keeps raising": "error pay1 done",
    "the planner keeps raising, under a limit": "error pay1 done",
    "before_step keeps raising": "error pay1 done",
    "a list of floats": "pay4 done",
    "long plan": "pay5000 done",
}


def said(fact):
    if isinstance(fact, trace.Raised):
        return "rejected"
    if fact.reason is Reason.TOOL_CALL:
        return "+".join(call.name for call in fact.calls)
    return fact.reason or "done"


@pytest.mark.parametrize("name", CASES)
def test_a_fixed_case_has_its_literal_outcome_and_survives_json(name):
    outcome = play(SystemUnderTest.of(InProcess(REFERENCE), "loop"), CASES[name])
    replies = [f for f in outcome.facts if isinstance(f, trace.Returned | trace.Raised)]
    assert (" ".join(map(said, replies)), outcome.findings) == (EXPECTED[name], [])
    for shape, values in ((trace.Fact, outcome.facts), (trace.Step, CASES[name].steps)):
        assert [decode(shape, encode(value)) for value in values] == list(values)


def test_the_table_has_exactly_these_moves():
    moves = {
        f"{state[0]}{target[0]}"
        for state in State
        for trigger in Trigger
        for paused in (None, State.PLANNING, State.EXECUTING, State.REFLECTING)
        if (paused is None or state is State.IDLE)
        and (target := next_state(state, trigger, paused))
    }
    assert " ".join(sorted(moves)) == "AD AR EA ED EI ER ID IE IP IR PD PE PI RD RE RI RP"


def logged_rounds(count):
    """A model-driven session as its log tells it: batches, a call at a time, and no hooks."""
    yield trace.Gave(0, Input.RUN)
    for n in range(1000, 1000 + count):
        calls = (trace.Call(f"{n}a"), trace.Call(f"{n}b"))
        yield trace.Planned(0, State.PLANNING, (trace.PlannedStep(f"s{n}", calls),))
        for call in calls:
            yield trace.Returned(0, State.AWAITING_TOOL, Reason.TOOL_CALL, (call,))
        for call in calls:
            yield trace.Gave(0, Input.RESULT, (trace.Result(call.name),))
        yield trace.Hooked(State.REFLECTING, Topic.AFTER_STEP, name=f"s{n}")


def test_the_judges_memory_does_not_grow_with_finished_steps():
    sizes = []
    for count in (300, 3000):
        fold = Judge(trace.Setup((), subscribers=0), frozenset())
        for fact in logged_rounds(count):
            fold.see(fact)
        assert fold.judgement.findings == []
        sizes.append(len(pickle.dumps(fold)))
    assert sizes[0] == sizes[1]


@pytest.mark.parametrize("budget", [Budget(tool_calls=3), Budget(model_requests=1)])
def test_a_logged_session_that_overspends_is_found(budget):
    found = judge(trace.Setup((), budget, 0), frozenset(), list(logged_rounds(2))).findings
    assert [finding.rule for finding in found] == ["loop.budget-never-overspent"]


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ({"state": lambda: "running"}, r"state\(\) must give one of"),
        ({"run": lambda goal: None}, "must give back a PullRequest or FinalResult"),
        ({"run": lambda goal: PullRequest("tool")}, "reason is one of"),
        ({"run": lambda: None}, "one plain step raised TypeError"),
        ({"events": lambda: ["session.start"]}, "must give the log as Events"),
        ({"close": None}, "needs Session.close"),
    ],
)
def test_a_slip_in_the_adapter_is_no_verdict_on_the_loop(slip, message):
    def adapter(setup):
        return dataclasses.replace(reference.adapter(setup), **slip)

    with pytest.raises(AdapterError, match=message):
        check(Target(loop=adapter, features={"close"}), "loop")


def test_the_quitting_loop_is_caught_in_a_few_steps():
    target = runpy.run_path(str(ROOT / "examples/quitting_loop.py"))["target"]
    found = violated(check(target, "loop", fixed_cases=False))
    assert set(found) == {"loop.budget-pauses", "loop.crash-contained"}
    assert len(found["loop.budget-pauses"].scenario.steps) <= 2


def test_the_adapter_that_init_writes_holds_every_rule_that_it_declares():
    report = check(_template.target, "loop")
    undeclared = {"loop.replays", "loop.review-pauses", "loop.result-delivered"}
    assert set(not_holding(report)) == undeclared
    assert violated(report) == {}


def test_the_reference_pages_diagram_is_the_table():
    assert f"```mermaid\n{mermaid()}\n```" in (ROOT / "docs/reference/loop.md").read_text("utf-8")
