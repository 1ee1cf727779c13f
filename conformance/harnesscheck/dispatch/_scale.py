"""Scenarios that fill what a dispatcher keeps: its keys, its queue and its threads."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias, TypeGuard

from harness_spec._internal.dispatch import Advance, Ending, Finish, Manner, Setup, Step, Submit
from harnesscheck._core.part import Offer, Scenario
from harnesscheck._sim.threads import DEFAULT_POOL
from harnesscheck.dispatch._cases import charge
from harnesscheck.dispatch._setups import plain_setup

Case: TypeAlias = Scenario[Setup, Step]


def at_scale(offer: Offer, size: int) -> Sequence[Case]:
    plain = plain_setup(offer)
    # One key has a result, one an unknown outcome and one a call under way, when the others come.
    early = [charge(n, n, f"early{n}") for n in (1, 2, 3)]
    keys: tuple[Step, ...] = (
        *(early[0], Finish(1), early[1], Finish(2, Ending.CRASHES), early[2]),
        replace(charge(10, 10, "k"), times=size),
        *(replace(call, call=call.call + 3) for call in early),
    )
    crowd = replace(charge(1), together=True)
    threads = (replace(crowd, times=DEFAULT_POOL + 8), Advance(2 * plain.timeout_ms))
    return (
        Scenario(plain, keys),
        Scenario(replace(plain, concurrency=2), (replace(crowd, times=size // 4),)),
        Scenario(plain_setup(offer, Manner.BLOCKING), threads),
    )


def size(scenario: Case) -> int:
    return max((step.times for step in scenario.steps if _is_many(step)), default=0)


def resized(scenario: Case, times: int) -> Case:
    steps = (replace(step, times=times) if _is_many(step) else step for step in scenario.steps)
    return replace(scenario, steps=tuple(steps))


def _is_many(step: Step) -> TypeGuard[Submit]:
    return isinstance(step, Submit) and step.times > 1
