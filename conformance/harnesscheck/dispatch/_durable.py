"""The feature `durable-keys`: two dispatchers on one store, in a process that can die."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from harness_spec._internal.dispatch import (
    Advance,
    Cancel,
    Ending,
    Fact,
    Finish,
    Restart,
    Setup,
    Step,
    Submit,
    trace,
)
from harnesscheck._core.part import Binding, Offer, Scenario
from harnesscheck.dispatch._setups import CHARGE, plain_setup
from harnesscheck.dispatch._world import World


class DurableWorld:
    """A process dies by never being run again, so no `finally` of its can tidy the store.

    The dead ones are closed with the scenario, newest first, as each has patched the clocks.
    """

    def __init__(self, target: Binding, setup: Setup, seed: int) -> None:
        self._target, self._setup, self._seed = target, setup, seed
        with ExitStack() as exits:
            folder = tempfile.TemporaryDirectory(prefix="keys-", ignore_cleanup_errors=True)
            self._store = Path(exits.enter_context(folder))
            self._process = World(target, setup, seed, self._store)
            exits.callback(self._process.close)
            self._exits = exits.pop_all()

    def step(self, step: Step) -> Sequence[Fact]:
        if not isinstance(step, Restart):
            return self._process.step(step)
        died = trace.Restarted(self._process.now_ms)
        self._seed += 1  # a new process draws other random numbers, such as an owner's id
        self._process = World(self._target, self._setup, self._seed, self._store, self._process)
        self._exits.callback(self._process.close)
        return [died, *self._process.step(Advance(0))]

    def close(self) -> None:
        self._exits.close()


def open_world(target: Binding, setup: Setup, seed: int) -> World | DurableWorld:
    return (DurableWorld if setup.durable else World)(target, setup, seed)


def durable_cases(offer: Offer) -> Mapping[str, Scenario[Setup, Step]]:
    """Each way in which a charge can stand, met by each way in which its key can come again."""
    setup = replace(plain_setup(offer), durable=True)
    first = Submit(1, CHARGE, {"amount": 1}, "k")
    again, elsewhere = replace(first, call=2), replace(first, call=2, second=True)
    started = Advance(setup.timeout_ms // 4, until_fact=True)  # a store may take its time
    states: Mapping[str, Sequence[Step]] = {
        "is running": (),
        "has returned": (Finish(1), started),
        "has returned nothing": (Finish(1, Ending.RETURNS_NULL), started),
        "has just returned": (Finish(1, turns=1),),
        "has crashed": (Finish(1, Ending.CRASHES), started),
        "has timed out": (Advance(setup.timeout_ms + 2 * setup.slack_ms),),
        "was cancelled": (Cancel(1), started),
        "is backing off": (Finish(1, Ending.TRANSIENT),),
    }
    repeats: Mapping[str, Sequence[Step]] = {
        "at another dispatcher": (elsewhere,),
        "after a restart": (Restart(), again),
        # Long enough for a lease to run out, and well within the key's lifetime.
        "long after a restart": (Restart(), Advance(setup.key_lifetime_ms // 2), again),
        "at both dispatchers after a restart": (
            *(Restart(), replace(again, turns=0)),
            replace(elsewhere, call=3),
        ),
    }
    cases = {
        f"a charge {state}, and is repeated {repeat}": (first, started, *before, *after)
        for state, before in states.items()
        for repeat, after in repeats.items()
    }
    for turns in () if offer.real_clock else range(6):
        racing = replace(first, turns=turns)
        cases[f"one key reaches two dispatchers {turns} turns apart"] = (racing, elsewhere)
        cases[f"a restart comes {turns} turns into a charge"] = (racing, Restart(), again)
    return {name: Scenario(setup, steps) for name, steps in cases.items()}
