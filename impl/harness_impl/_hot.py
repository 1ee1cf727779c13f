"""A contracted decision for the hot path: the same body, held to the same conditions.

icontract spends 6-10 us a call on matching arguments to conditions by name. Here they are matched
once, into a function that is written out as `dataclasses` writes its methods: a loop over the
conditions would cost more than they do. When one fails, icontract is asked after all, so the error
is its own.
"""

import inspect
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple, cast

from harness_spec._contracts import Condition, conditions

_Args = TypeVarTuple("_Args")
_Result = TypeVar("_Result")

_CHECKED = """
def checked({arguments}):
    if {preconditions}:
        result = body({arguments})
        if {postconditions}:
            return result
    return decision({arguments})
"""


def hot(decision: Callable[[*_Args], _Result]) -> Callable[[*_Args], _Result]:
    """For a pure function under `require` and `ensure`, called with all arguments by position."""
    arguments = [f"a{place}" for place, _ in enumerate(inspect.signature(decision).parameters)]
    names: dict[str, object] = {"body": inspect.unwrap(decision), "decision": decision}

    def call(condition: Condition) -> str:
        name = f"condition{len(names)}"
        names[name] = condition.test
        return f"{name}({', '.join(map(str, condition.pick([*arguments, 'result'])))})"

    before, after = (" and ".join(map(call, each)) or "True" for each in conditions(decision))
    source = _CHECKED.format(
        arguments=", ".join(arguments), preconditions=before, postconditions=after
    )
    exec(source, names)
    return cast(Callable[[*_Args], _Result], names["checked"])
