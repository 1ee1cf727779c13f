"""Finds the spec's decisions, and takes their contracts apart from their bodies."""

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import get_type_hints

import harness_spec
from harness_spec._internal import Condition, conditions
from harnesscheck._core.claim import Broken, parameters_of
from harnesscheck._prove.domain import is_provable

Function = Callable[..., object]

# Every other function of the spec that has a contract, or that maps integers and enums to the
# like, is a decision and needs a claim. tests/prove/test_catalogue.py holds that line.
NOT_PROVED = {
    "agent.overdue": "It decides nothing: it is the tolerance by which timers are judged.",
    "task.render": "It joins any number of strings of any length, so its paths never run out.",
    "task.post_process": "It strips, slices and matches strings of any length.",
    "dispatch.slots_are_sound": "It decides nothing: it is the invariant in the claims on slots.",
}


@dataclass(frozen=True, slots=True)
class SpecDecision:
    name: str
    function: Function  # as the spec exports it, checking its contract at every call
    body: Function
    parameters: Mapping[str, object]
    returns: object
    requires: Sequence[Condition]
    ensures: Sequence[Condition]

    def admits(self, arguments: Sequence[object]) -> bool:
        for test, pick in self.requires:  # noqa: SIM110 - `all` is slow under the tracer
            if not test(*pick(arguments)):
                return False
        return True


def decision_of(function: Function, name: str) -> SpecDecision:
    body = inspect.unwrap(function)
    returns = get_type_hints(body).get("return")
    return SpecDecision(name, function, body, parameters_of(body), returns, *conditions(function))


@cache
def candidates() -> tuple[SpecDecision, ...]:
    """The functions of the five parts that have a contract, or are public and could be proved."""
    found = []
    for part in harness_spec.PARTS:
        package = importlib.import_module(f"harness_spec.{part}")
        for info in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            for name, value in vars(importlib.import_module(info.name)).items():
                if inspect.isfunction(value) and value.__module__ == info.name and _decides(value):
                    found.append(decision_of(value, f"{part}.{name}"))
    return tuple(found)


def _decides(function: Function) -> bool:
    if any(conditions(function)):
        return True
    if function.__name__.startswith("_"):
        return False
    hints = get_type_hints(function)
    return len(hints) > 1 and all(map(is_provable, hints.values()))


def decisions() -> dict[str, SpecDecision]:
    """Those that lemmas speak of, and that a user's function can be held against."""
    return {
        found.name: found
        for found in candidates()
        if found.name not in NOT_PROVED and not is_of_a_step(found)
    }


def is_of_a_step(decision: SpecDecision) -> bool:
    """A part's `_step.py` is the subject of its theorems, and has no lemmas."""
    return decision.body.__module__.endswith("._step")


@contextmanager
def inlined() -> Iterator[None]:
    """Make each call of a decision check its precondition and then run its body.

    Its postconditions are neither assumed nor checked. So no claim rests on a contract, and a
    claim that a bug refutes has caught that bug itself.
    """
    with rebound([(found.function, _guarded(found)) for found in candidates()]):
        yield


def _guarded(decision: SpecDecision) -> Function:
    signature = inspect.signature(decision.body)

    def call(*arguments: object, **named: object) -> object:
        if named:
            arguments = signature.bind(*arguments, **named).args
        if not decision.admits(arguments):
            raise Broken(f"{decision.name} is called outside its precondition")
        return decision.body(*arguments)

    return call


@contextmanager
def rebound(pairs: Sequence[tuple[object, object]]) -> Iterator[None]:
    """Wherever the spec or the proofs have a name for the first of a pair, give it the second."""
    new = {id(old): replacement for old, replacement in pairs}
    sites = [
        (vars(module), name, value)
        for title, module in list(sys.modules.items())
        if title.startswith(("harness_spec.", "harnesscheck."))
        for name, value in vars(module).items()
        if id(value) in new
    ]
    try:
        for namespace, name, value in sites:
            namespace[name] = new[id(value)]
        yield
    finally:
        for namespace, name, value in sites:
            namespace[name] = value
