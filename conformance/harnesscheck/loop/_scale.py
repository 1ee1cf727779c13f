"""Scenarios that fill what a loop keeps: its log, and its memory of the calls that it has made."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from harness_spec._internal.loop import Answer, Rebuild, Run, Setup, Step
from harness_spec.loop import Budget
from harnesscheck._core.part import Offer, Scenario

Case: TypeAlias = Scenario[Setup, Step]

_MANY = 20  # steps of a plan, past which it is shrunk by its size


def at_scale(offer: Offer, size: int) -> Sequence[Case]:
    """The log is read whole after each input, so most of the steps need none."""
    steps: tuple[Step, ...] = (Run(), Answer(), *[Rebuild()] * ("replay" in offer.features))
    events = Setup(((1, *[0] * (size // 2), 1, 1),), Budget(tool_calls=2))
    calls = Setup(((1,) * (size // 16),), Budget(tool_calls=size // 16 - 1))
    return Scenario(events, steps), Scenario(calls, ())


def size(scenario: Case) -> int:
    steps = max(map(len, scenario.setup.plans), default=0)
    return steps if steps > _MANY else 0


def resized(scenario: Case, steps: int) -> Case:
    """Steps are taken from the middle of the plan."""
    plans = tuple(
        (plan[0], *plan[len(plan) - steps + 1 :]) if len(plan) > steps else plan
        for plan in scenario.setup.plans
    )
    return replace(scenario, setup=replace(scenario.setup, plans=plans))
