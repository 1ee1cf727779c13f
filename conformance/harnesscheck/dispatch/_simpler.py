"""Plainer variants of a dispatch scenario, for the shrinker to try."""

from collections.abc import Iterator
from dataclasses import replace

from harness_spec._internal.dispatch import Advance, Ending, Finish, Manner, Setup, Step, Submit
from harnesscheck._core.part import Scenario
from harnesscheck.dispatch._setups import TRANSFER


def simpler(scenario: Scenario[Setup, Step]) -> Iterator[Scenario[Setup, Step]]:
    for setup in _simpler_setups(scenario):
        yield replace(scenario, setup=setup)
    steps = scenario.steps
    for index, step in enumerate(steps):
        for plainer in _simpler_steps(step):
            yield replace(scenario, steps=(*steps[:index], plainer, *steps[index + 1 :]))
    yield replace(scenario, steps=_renumbered(steps))


def _simpler_setups(scenario: Scenario[Setup, Step]) -> Iterator[Setup]:
    setup = scenario.setup
    yield replace(setup, deadline_ms=None)
    yield replace(setup, call_budget=None)
    yield replace(setup, concurrency=None)
    if not any(isinstance(step, Submit) and step.tool == TRANSFER for step in scenario.steps):
        yield replace(setup, tools=tuple(tool for tool in setup.tools if tool.name != TRANSFER))
    yield setup.with_manner(Manner.COOPERATIVE)
    if setup.concurrency is not None and setup.concurrency > 1:
        yield replace(setup, concurrency=setup.concurrency - 1)
    if setup.call_budget:
        yield replace(setup, call_budget=setup.call_budget - 1)
    if setup.max_attempts > 2:
        yield replace(setup, max_attempts=setup.max_attempts - 1)


def _simpler_steps(step: Step) -> Iterator[Step]:
    if not isinstance(step, Advance):
        yield replace(step, turns=None)
    if isinstance(step, Submit):
        yield replace(step, key=None)
    if isinstance(step, Finish):
        yield replace(step, ending=Ending.RETURNS)
        yield replace(step, newest=False)


def _renumbered(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    calls = dict.fromkeys(step.call for step in steps if isinstance(step, Submit))
    numbers: dict[int | None, int] = {call: number for number, call in enumerate(calls, 1)}
    return tuple(
        replace(step, call=numbers[step.call])
        if not isinstance(step, Advance) and step.call in numbers
        else step
        for step in steps
    )
