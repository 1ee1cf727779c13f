"""The loop monitors, on traces written by hand."""

import pytest

from harness_spec.loop import Input, Reason, State, Topic
from harness_spec.loop._invariants import AtMostOnce, RunsOnlyIfAllowed
from harness_spec.loop._trace import Act, Call, Gave, Hooked, Result, Returned


def requests(*names):
    return Returned(0, State.AWAITING_TOOL, Reason.TOOL_CALL, tuple(map(Call, names)))


def answers(name, error=None):
    return Gave(0, Input.RESULT, (Result(name, error),))


def hook(act, name="a", subscriber=0):
    return Hooked(State.EXECUTING, Topic.BEFORE_TOOL_CALL, subscriber, name, act)


def review(*names, allow):
    pause = Returned(0, State.IDLE, Reason.REVIEW, tuple(map(Call, names)))
    return pause, Gave(0, Input.RESUME, allow=allow)


def is_breached(monitor, *facts):
    return any(monitor.see(fact) for fact in facts)


@pytest.mark.parametrize(
    ("between", "is_breach"),
    [
        ((answers("a"),), True),
        ((answers("a", "timeout"),), True),
        ((Gave(0, Input.RUN),), True),
        ((answers("a"), answers("a", "budget_exceeded")), True),
        ((answers("a", "budget_exceeded"),), False),
        ((answers("earlier"),), False),
    ],
)
def test_a_second_request(between, is_breach):
    assert is_breached(AtMostOnce(), requests("a"), *between, requests("a")) == is_breach


def test_one_request_that_holds_a_call_twice():
    assert is_breached(AtMostOnce(), requests("a", "a"))


@pytest.mark.parametrize(
    ("before", "is_breach"),
    [
        ((hook(Act.ABORT), hook(Act.NOTHING)), True),
        ((hook(Act.CRASH),), True),
        ((hook(Act.CRASH), hook(Act.NOTHING, subscriber=1)), True),
        ((hook(Act.CRASH), hook(Act.NOTHING)), False),
        ((hook(Act.REVIEW),), True),
        ((hook(Act.REVIEW), *review("a", allow=False)), True),
        ((hook(Act.REVIEW), *review("a", allow=True), hook(Act.REVIEW)), False),
        ((hook(Act.REVIEW), *review(allow=True)), False),
        ((hook(Act.REVIEW), *review("a", allow=True), *review("a", allow=False)), True),
        ((hook(Act.REVIEW), hook(Act.REVIEW, "b"), *review("b", allow=True)), True),
        ((hook(Act.REVIEW, "b"), *review("b", allow=True), hook(Act.REVIEW)), True),
        ((hook(Act.ABORT, "b"), hook(Act.EDIT)), False),
    ],
)
def test_a_request_after_its_hooks(before, is_breach):
    assert is_breached(RunsOnlyIfAllowed(), *before, requests("a")) == is_breach
