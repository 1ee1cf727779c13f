"""One keyed call, and every short series of things that can befall it before it is repeated.

The enumerated schedules spread their few steps over many calls. These spend all on one key.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from harness_spec._internal.dispatch import (
    Advance,
    Cancel,
    Ending,
    Finish,
    Manner,
    Setup,
    Step,
    Submit,
)
from harnesscheck._core.part import Offer, Scenario
from harnesscheck.dispatch._setups import CHARGE, READ, plain_setup

_EVENTS, _MANY = 3, 3
_MANNERS = (Manner.COOPERATIVE, Manner.STUBBORN)
_RETRY = (Finish(None, Ending.TRANSIENT, newest=True), Advance(10_000, until_fact=True))


def interrupted(offer: Offer) -> Sequence[Scenario[Setup, Step]]:
    scenarios: list[Scenario[Setup, Step]] = []
    for tool, manner, attempts in product((CHARGE, READ), _MANNERS, (1, _MANY)):
        scenarios += _lives(replace(plain_setup(offer, manner), max_attempts=attempts), tool)
    ahead = Submit(_EVENTS + 3, READ, {"amount": 0})  # it holds the one slot, so the key queues
    return [*scenarios, *_lives(replace(plain_setup(offer), concurrency=1), CHARGE, ahead)]


def _lives(setup: Setup, tool: str, *before: Step) -> Iterator[Scenario[Setup, Step]]:
    call = Submit(1, tool, {"amount": 1}, "k")
    failures = _RETRY * setup.max_attempts if setup.max_attempts == _MANY else ()
    probe = (replace(call, call=_EVENTS + 2), *failures)  # what is left then succeeds
    for steps in _series(setup, call, [1], _EVENTS):
        yield Scenario(setup, (*before, call, *steps, *probe))


def _series(
    setup: Setup, call: Submit, waiting: Sequence[int], left: int
) -> Iterator[Sequence[Step]]:
    """`waiting` is a guess, which only keeps out events that could have no effect."""
    yield ()
    if left:
        for event, still in _events(setup, call, waiting, _EVENTS + 2 - left):
            for rest in _series(setup, call, still, left - 1):
                yield (*event, *rest)


def _events(
    setup: Setup, call: Submit, waiting: Sequence[int], number: int
) -> Iterator[tuple[Sequence[Step], Sequence[int]]]:
    """Each with the callers that still wait after it."""
    retries, stubborn = setup.max_attempts > 1, setup.tools[0].manner is Manner.STUBBORN
    yield (replace(call, call=number),), [*waiting, number]
    if waiting or stubborn:
        yield (Finish(None),), waiting if stubborn else []
    if not waiting:
        yield (Advance(setup.key_lifetime_ms * 5 // 2),), []
        return
    timeout = Advance(setup.timeout_ms + 2 * setup.slack_ms)
    yield (timeout,), waiting if retries and call.tool == READ else []
    if retries:
        yield _RETRY[:1], waiting
        yield _RETRY, waiting
    for caller in dict.fromkeys((waiting[0], waiting[-1])):
        yield (Cancel(caller),), [other for other in waiting if other != caller]
