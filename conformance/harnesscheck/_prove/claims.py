"""What the five parts state: theorems, explorations, and claims on single decisions (lemmas).

A part has them in its `_theorems`, `_exploration` and `_claims`. Each decision with a contract also
gets the claim that it meets it.

A claim that says "by induction" shows three things: the invariant holds at the start, any one
step from any state that has it keeps it, and it implies what is promised.
"""

import importlib.util
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import TypeVar

from harness_spec import PARTS
from harnesscheck._core.claim import Broken, Claim, assume
from harnesscheck._core.exploration import Exploration
from harnesscheck._core.theorem import Theorem
from harnesscheck._prove.decisions import SpecDecision, decisions

_T = TypeVar("_T")


def _stated(module: str, kind: type[_T]) -> tuple[_T, ...]:
    names = [f"harnesscheck.{part}.{module}" for part in PARTS]
    modules = [importlib.import_module(name) for name in names if importlib.util.find_spec(name)]
    listed = [vars(each).get("THEOREMS") or vars(each).values() for each in modules]
    return tuple(value for values in listed for value in values if isinstance(value, kind))


THEOREMS = _stated("_theorems", Theorem)
EXPLORATIONS = _stated("_exploration", Exploration)
STATED = _stated("_claims", Claim)


def all_claims() -> list[Claim]:
    return [*STATED, *(meets_contract(found) for found in decisions().values() if found.ensures)]


def meets_contract(decision: SpecDecision) -> Claim:
    def holds(*arguments: object) -> bool:
        assume(decision.admits(arguments))
        values = (*arguments, decision.body(*arguments))
        for test, pick in decision.ensures:
            if not test(*pick(values)):
                raise Broken(f"the postcondition at line {test.__code__.co_firstlineno} is false")
        return True

    rules = [rule for stated in STATED if calls(stated, decision) for rule in stated.rules]
    return Claim(
        f"{decision.name}-meets-its-contract",
        "Within its precondition it raises nothing, and meets every postcondition.",
        tuple(dict.fromkeys(rules)),
        decision.parameters,
        holds,
    )


def calls(claim: Claim, decision: SpecDecision) -> bool:
    """Whether the claim, or a helper beside it, names the decision."""
    return any(value is decision.function for value in _named_by(claim.holds))


def _named_by(function: Callable[..., object]) -> Iterator[object]:
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        yield value
        if isinstance(value, FunctionType) and value.__module__ == function.__module__:
            yield from _named_by(value)
