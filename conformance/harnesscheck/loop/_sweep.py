"""Each awkward error, result, argument and edit once, in a plan of two calls."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

from harness_spec._internal.loop import (
    Act,
    Answer,
    Arm,
    Decide,
    Edit,
    Rebuild,
    Repeat,
    Resume,
    Run,
    Setup,
    Step,
    Wait,
)
from harness_spec.loop import Budget, Topic
from harnesscheck._core.part import Offer, Scenario
from harnesscheck._inputs import every
from harnesscheck.loop._generator import ABORT, DEADLINE_MS, EDIT, LATE, REVIEW

_TWO_CALLS = Setup(((1, 1),))
_ONE_ALLOWED = replace(_TWO_CALLS, budget=Budget(tool_calls=1))
_CRASHING = (Topic.AFTER_TOOL_CALL, None, Topic.BEFORE_STEP, Topic.AFTER_STEP)


def sweep(offer: Offer) -> Iterator[Scenario[Setup, Step]]:
    rebuild = [Rebuild()] * ("replay" in offer.features)
    for number, error in enumerate(every.classes(offer)):
        yield Scenario(_TWO_CALLS, (Arm(Topic.BEFORE_TOOL_CALL, Act.CRASH, error),))
        yield Scenario(_TWO_CALLS, (Arm(_CRASHING[number % len(_CRASHING)], Act.CRASH, error),))
    for value in every.odd_values():
        yield Scenario(replace(_TWO_CALLS, memo=value), (Run(), *rebuild, Answer(value=value)))
    for edit in Edit:
        arm = replace(EDIT, edit=edit)
        yield Scenario(_TWO_CALLS, (arm, Run(), *rebuild))
        yield Scenario(replace(_TWO_CALLS, subscribers=2), (arm, REVIEW, Run(), *rebuild))
    one_tool = replace(_TWO_CALLS, tool="refund")
    for first in (Arm(Topic.BEFORE_TOOL_CALL, Act.NOTHING), ABORT, EDIT, REVIEW):
        for second in (Arm(Topic.BEFORE_TOOL_CALL, Act.NOTHING), ABORT, REVIEW):
            for allow in (True, False) if first is REVIEW else (True,):
                steps = (first, second, Run(), Decide(allow), Answer(), Decide(not allow))
                yield Scenario(one_tool, steps)
                if first is not ABORT and allow:
                    yield Scenario(replace(one_tool, twins=True), steps)
    if "step-ids" in offer.features:
        batch = Setup(((2,),), tool="refund", twins=True)
        yield Scenario(batch, (REVIEW, REVIEW, Run(), Decide(True), Answer(), Decide(False)))
    for kind, others in permutations(("schema", "not_found", "timeout", None), 2):
        # The second answer is for a loop that requests a batch one call at a time.
        answers = (Answer(kind, others=others), Answer(others))
        yield Scenario(Setup(((2, 1), (1,))), (Run(), *answers))
    for back in (1, 2, 3) if "step-ids" in offer.features else ():
        yield Scenario(Setup(((1,) * (back + 2),)), (Run(), *[Answer()] * (back + 1), Repeat(back)))
    for wait in map(Wait, every.silences(offer)):
        yield Scenario(_TWO_CALLS, (REVIEW, Run(), wait, Decide(False)))
        yield Scenario(_ONE_ALLOWED, (Run(), wait, Answer(), wait, Resume(), Run()))
    for environment in every.environments():
        for setup in (_ONE_ALLOWED, replace(_TWO_CALLS, budget=Budget(time_ms=DEADLINE_MS))):
            for wait in (Wait(0), LATE):
                yield Scenario(replace(setup, environment=environment), (Run(), wait, Answer()))
