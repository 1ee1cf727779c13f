"""A contracted decision for the hot path: the same body, held to the same conditions.

icontract spends 6-10 us a call on matching arguments to conditions by name. Here they are matched
once. When a condition fails, icontract is asked after all, so the error is its own.
"""

import inspect
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple, cast

from harness_spec._contracts import conditions

_Args = TypeVarTuple("_Args")
_Result = TypeVar("_Result")


def hot(decision: Callable[[*_Args], _Result]) -> Callable[[*_Args], _Result]:
    """For a pure function under `require` and `ensure`, called with all arguments by position."""
    body = cast(Callable[[*_Args], _Result], inspect.unwrap(decision))
    before, after = conditions(decision)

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
