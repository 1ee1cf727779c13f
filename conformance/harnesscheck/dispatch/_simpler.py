"""Plainer variants of a dispatch scenario, for the shrinker to try."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from harness_spec._internal import Environment
from harness_spec._internal.dispatch import (
    Advance,
    Cancel,
    Ending,
    Finish,
    Manner,
    Restart,
    Setup,
    Step,
    Submit,
)
from harnesscheck._core.part import Scenario
from harnesscheck._inputs import plainer_failures
from harnesscheck.dispatch._setups import CHARGE, PLAIN_TIMEOUT_MS, READ


def simpler(scenario: Scenario[Setup, Step]) -> Iterator[Scenario[Setup, Step]]:
    for setup in _simpler_setups(scenario):
        yield replace(scenario, setup=setup)
    steps = scenario.steps
    for index, step in enumerate(steps):
        for plainer in _simpler_steps(step):
            yield replace(scenario, steps=(*steps[:index], plainer, *steps[index + 1 :]))
    yield from (replace(scenario, steps=plainer) for plainer in _tidier_calls(steps))
    if not any(isinstance(step, Submit) and step.times > 1 for step in steps):
        yield replace(scenario, steps=_renumbered(steps))


def _tidier_calls(steps: tuple[Step, ...]) -> Iterator[tuple[Step, ...]]:
    """An odd key, tool or argument is tidied in all calls at once, as repeats must stay alike."""

    def each(edit: Callable[[Submit], Submit]) -> tuple[Step, ...]:
        return tuple(edit(s) if isinstance(s, Submit) and s.valid else s for s in steps)

    calls = [step for step in steps if isinstance(step, Submit)]
    for name in sorted({name for call in calls for name in call.arguments} - {"amount"}):
        yield each(partial(_without, name))
    for call in calls:
        if call.key is not None and not re.fullmatch(r"k\d*", call.key):
            yield each(partial(_rekeyed, call.key, f"k{call.call}"))


def _without(name: str, call: Submit) -> Submit:
    return replace(call, arguments={k: v for k, v in call.arguments.items() if k != name})


def _rekeyed(old: str, new: str, call: Submit) -> Submit:
    return replace(call, key=new) if call.key == old else call


def _simpler_setups(scenario: Scenario[Setup, Step]) -> Iterator[Setup]:
    setup = scenario.setup
    yield replace(setup, environment=Environment())
    if not any(isinstance(s, Restart) or getattr(s, "second", False) for s in scenario.steps):
        yield replace(setup, durable=False)
    yield replace(setup, deadline_ms=None)
    yield replace(setup, call_budget=None)
    yield replace(setup, concurrency=None)
    used = {CHARGE, READ, *(step.tool for step in scenario.steps if isinstance(step, Submit))}
    yield replace(setup, tools=tuple(tool for tool in setup.tools if tool.name in used))
    if setup.slack_ms < PLAIN_TIMEOUT_MS // 10:  # as on the virtual clock
        yield replace(setup, timeout_ms=PLAIN_TIMEOUT_MS)
    yield setup.with_manner(Manner.COOPERATIVE)
    if setup.concurrency is not None and setup.concurrency > 1:
        yield replace(setup, concurrency=setup.concurrency - 1)
    if setup.call_budget:
        yield replace(setup, call_budget=setup.call_budget - 1)
    if setup.max_attempts > 2:
        yield replace(setup, max_attempts=setup.max_attempts - 1)


def _simpler_steps(step: Step) -> Iterator[Step]:
    if isinstance(step, Submit | Finish | Cancel):
        yield replace(step, turns=None)
    if isinstance(step, Advance):
        yield replace(step, stall=False)
    if isinstance(step, Submit):
        yield replace(step, key=None)
        yield replace(step, second=False)
    if isinstance(step, Finish):
        yield replace(step, ending=Ending.RETURNS, error=None)
        yield replace(step, value=None)
        yield from (replace(step, error=error) for error in plainer_failures(step.error))
        yield replace(step, newest=False)


def _renumbered(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    calls = dict.fromkeys(step.call for step in steps if isinstance(step, Submit))
    numbers: dict[int | None, int] = {call: number for number, call in enumerate(calls, 1)}
    return tuple(
        replace(step, call=numbers[step.call])
        if isinstance(step, Submit | Finish | Cancel) and step.call in numbers
        else step
        for step in steps
    )
