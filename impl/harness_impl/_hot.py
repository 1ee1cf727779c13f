"""A contracted decision for the hot path: the same body, held to the same conditions.

icontract spends 6-10 us a call on matching arguments to conditions by name. Here they are matched
once. When a condition fails, icontract is asked after all, so the error is its own.
"""

import inspect
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TypeAlias, TypeVar, TypeVarTuple, cast

import icontract

_Args = TypeVarTuple("_Args")
_Result = TypeVar("_Result")
_Check: TypeAlias = tuple[Callable[..., object], Callable[[Sequence[object]], Sequence[object]]]


def hot(decision: Callable[[*_Args], _Result]) -> Callable[[*_Args], _Result]:
    """For a pure function under `require` and `ensure`, called with all arguments by position."""
    body = cast(Callable[[*_Args], _Result], inspect.unwrap(decision))
    names = [*inspect.signature(body).parameters, "result"]
    contracts = vars(decision)  # where icontract keeps them, and where CrossHair reads them too
    before = [_bind(c, names) for group in contracts["__preconditions__"] for c in group]
    after = [_bind(c, names) for c in contracts["__postconditions__"]]

    def checked(*args: *_Args) -> _Result:
        for condition, pick in before:
            if not condition(*pick(args)):
                return decision(*args)
        result = body(*args)
        values = (*args, result)
        for condition, pick in after:
            if not condition(*pick(values)):
                return decision(*args)
        return result

    return checked


def _bind(contract: icontract._types.Contract, names: Sequence[str]) -> _Check:
    first, *others = (names.index(name) for name in contract.condition_args)
    # With one index, itemgetter would give the bare value; a slice keeps it in a tuple.
    pick = itemgetter(first, *others) if others else itemgetter(slice(first, first + 1))
    return contract.condition, pick
