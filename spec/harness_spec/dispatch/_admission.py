"""What becomes of a call on arrival. The checks run in the order: tool, schema, key, budget."""

from enum import StrEnum

from harness_spec._contracts import ensure, implies, require
from harness_spec.dispatch._keys import KeyState


class Admission(StrEnum):
    UNKNOWN_TOOL = "unknown_tool"
    BAD_ARGUMENTS = "bad_arguments"
    KEY_CONFLICT = "key_conflict"  # the key belongs to another tool or other arguments
    SHARE = "share"  # wait for the key's unfinished execution
    RECALL = "recall"  # answer with the key's stored outcome
    OVER_BUDGET = "over_budget"
    EXECUTE = "execute"  # the only admission that is charged, and that reaches a handler


@require(lambda used, budget: used >= 0 and budget >= 0)
@ensure(lambda used, budget, result: result == (used + 1 <= budget))
def within_budget(used: int, budget: int) -> bool:
    """Whether one more call may be charged."""
    return used < budget


@ensure(
    lambda known, valid, key, funded, result: (
        (result is Admission.EXECUTE) == (known and valid and key is KeyState.FREE and funded)
    )
)
@ensure(lambda known, result: (result is Admission.UNKNOWN_TOOL) == (not known))
@ensure(lambda known, valid, result: (result is Admission.BAD_ARGUMENTS) == (known and not valid))
@ensure(lambda key, result: implies(result is Admission.OVER_BUDGET, key is KeyState.FREE))
@ensure(
    lambda key, same_call, result: implies(
        result is Admission.SHARE, same_call and key is KeyState.EXECUTING
    )
)
@ensure(
    lambda key, same_call, result: implies(
        result is Admission.RECALL, same_call and key in (KeyState.LINGERING, KeyState.REMEMBERED)
    )
)
@ensure(
    lambda key, same_call, result: implies(
        result is Admission.KEY_CONFLICT, key is not KeyState.FREE and not same_call
    )
)
def admit(known: bool, valid: bool, key: KeyState, same_call: bool, funded: bool) -> Admission:
    """A call with no key counts as one whose key is FREE; `same_call` then says nothing."""
    if not known:
        return Admission.UNKNOWN_TOOL
    if not valid:
        return Admission.BAD_ARGUMENTS
    if key is KeyState.FREE:
        return Admission.EXECUTE if funded else Admission.OVER_BUDGET
    if not same_call:
        return Admission.KEY_CONFLICT
    return Admission.SHARE if key is KeyState.EXECUTING else Admission.RECALL
