"""icontract's decorators, kept on under `python -O`; and all that reads icontract's internals.

Put them on synchronous pure functions only: icontract skips its checks on overlapping async
calls and on recursive ones.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import icontract._checkers

require = partial(icontract.require, enabled=True)
ensure = partial(icontract.ensure, enabled=True)


def implies(premise: bool, conclusion: bool) -> bool:
    return not premise or conclusion


class Condition(NamedTuple):
    test: Callable[..., object]
    pick: Callable[[Sequence[object]], Sequence[object]]  # its arguments, from (*arguments, result)


def conditions(function: Callable[..., object]) -> tuple[list[Condition], list[Condition]]:
    """A function's preconditions and its postconditions."""
    names = [*inspect.signature(function).parameters, "result"]

    def bound(contract: icontract._types.Contract) -> Condition:
        first, *others = map(names.index, contract.condition_args)
        # With one index, itemgetter would give the bare value; a slice keeps it in a tuple.
        pick = itemgetter(first, *others) if others else itemgetter(slice(first, first + 1))
        return Condition(contract.condition, pick)

    # icontract keeps alternatives for inherited methods. A function has one group at most.
    (required,) = getattr(function, "__preconditions__", None) or [[]]
    return [*map(bound, required)], [*map(bound, getattr(function, "__postconditions__", []))]


# Importing CrossHair switches icontract off for the whole process. This undoes that.
switch_on = partial(vars(icontract._checkers).update, dict(vars(icontract._checkers)))
