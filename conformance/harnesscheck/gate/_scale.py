"""Scenarios that fill what a chain keeps: its ledger, and its record of refusals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from harness_spec._internal.gate import Ask, Setup, Step
from harnesscheck._core.part import Offer, Scenario
from harnesscheck.gate._setups import ALLOWED

Case: TypeAlias = Scenario[Setup, Step]


def at_scale(offer: Offer, size: int) -> Sequence[Case]:
    """The budget is reached by the last of the many calls, and only if all of them count."""
    spent = (Ask(1, "read", times=size), Ask(size + 1, "read"))
    refused = (Ask(1, "read"), Ask(2, "pay", times=size), Ask(size + 2, "read"))
    return Scenario(Setup(budget=size), spent), Scenario(Setup(ALLOWED, window=size), refused)


def size(scenario: Case) -> int:
    return max((step.times for step in scenario.steps if step.times > 1), default=0)


def resized(scenario: Case, times: int) -> Case:
    """The limits and the later turns move with it."""
    setup, less = scenario.setup, size(scenario) - times

    def lower(limit: int | None) -> int | None:
        return limit and max(limit - less, 1)

    steps = (
        replace(s, times=min(s.times, times), turn=s.turn - less * (s.turn > size(scenario)))
        for s in scenario.steps
    )
    setup = replace(setup, budget=lower(setup.budget), window=lower(setup.window))
    return Scenario(setup, tuple(steps))
