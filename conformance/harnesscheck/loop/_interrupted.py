"""Each mix of plan, limit and hook, taken to its end, and disturbed at each point on the way."""

from collections.abc import Iterator, Sequence
from itertools import chain, product

from harness_spec._internal.loop import (
    Act,
    Answer,
    Arm,
    Decide,
    Rebuild,
    Repeat,
    Resume,
    Run,
    Scribble,
    Setup,
    Step,
    Wait,
)
from harness_spec.loop import Budget, Topic
from harnesscheck._core.part import Offer, Scenario
from harnesscheck.loop._generator import ABORT, DEADLINE_MS, EDIT, LATE, REVIEW

_PASS = Arm(Topic.BEFORE_TOOL_CALL, Act.NOTHING)
_PLANS = ((1, 1, 1), (2, 1), (3,))
_BUDGETS = (
    Budget(),
    Budget(tool_calls=1),
    Budget(turns=1),
    Budget(time_ms=DEADLINE_MS),
    Budget(tool_calls=1, time_ms=DEADLINE_MS),
)
# With the number of subscribers: the second is the one that asks for the review of an edit.
_POLICIES: Sequence[tuple[int, Sequence[Step]]] = (
    (1, ()),
    (1, (ABORT,)),
    (1, (REVIEW,)),
    (1, (_PASS, EDIT)),
    (1, (EDIT, REVIEW)),
    (1, (_PASS, REVIEW)),
    (2, (EDIT, REVIEW)),
)
# These must change nothing, so one scenario can have them at every point.
_INERT: Sequence[Sequence[Step]] = ((Rebuild(),), (Scribble(), Repeat(), Run()), (Resume(),))


def interrupted(offer: Offer) -> Sequence[Scenario[Setup, Step]]:
    return [*chain.from_iterable(_disturbed(*mix) for mix in product(_PLANS, _BUDGETS, _POLICIES))]


def _disturbed(
    plan: tuple[int, ...], budget: Budget, policy: tuple[int, Sequence[Step]]
) -> Iterator[Scenario[Setup, Step]]:
    setup, start = Setup((plan,), budget, policy[0]), (*policy[1], Run())
    more = Resume(Budget(turns=2, tool_calls=2))  # and no more time
    steps: Sequence[Step]
    # A step that does not fit the pause does nothing, so these take any session on.
    for first in (Answer(), Answer("schema")):
        steps = (Decide(True), first, more, Decide(True), Answer(), more, Answer())
        for event in _INERT if first == Answer() else _INERT[:1]:
            yield Scenario(setup, (*start, *chain.from_iterable((*event, s) for s in steps)))
    steps = (Decide(True), Answer(), Decide(True), more, Answer())
    for at, rebuilt in product(range(4) if budget.time_ms else (), ((), (Rebuild(),))):
        yield Scenario(setup, (*start, *steps[:at], LATE, *rebuilt, *steps[at:]))
    if budget.time_ms and budget.tool_calls:  # time that is added must add to what was left
        longer = Resume(Budget(tool_calls=2, time_ms=DEADLINE_MS // 10))
        for wait in (Wait(DEADLINE_MS // 2), Wait(DEADLINE_MS + 500), Wait(2 * DEADLINE_MS)):
            yield Scenario(setup, (*start, *steps[:3], longer, wait, Answer()))
