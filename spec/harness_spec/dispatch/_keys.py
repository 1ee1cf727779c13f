"""The life of an idempotency key.

    FREE -> EXECUTING -> LINGERING -> REMEMBERED -> FREE
                `-> FREE, after a failure that is safe to repeat

An execution starts only from FREE, so a key has at most one. The key's lifetime runs only in
REMEMBERED, which comes after the last handler has exited, so no key expires in mid-run.
"""

from enum import StrEnum

from harness_spec._contracts import ensure, implies
from harness_spec.dispatch._values import Kind


class KeyState(StrEnum):
    FREE = "free"
    EXECUTING = "executing"  # queued, running or backing off
    LINGERING = "lingering"  # the outcome is stored, and a handler may still be running
    REMEMBERED = "remembered"  # the outcome is stored, and the lifetime is running


class KeyEvent(StrEnum):
    RESERVED = "reserved"
    OUTCOME_KEPT = "outcome_kept"
    OUTCOME_DROPPED = "outcome_dropped"
    HANDLERS_EXITED = "handlers_exited"
    LIFETIME_OVER = "lifetime_over"


@ensure(lambda kind, result: implies(kind in (Kind.TIMEOUT, Kind.INTERNAL), result))
@ensure(
    lambda kind, result: implies(
        kind in (Kind.TRANSIENT, Kind.NOT_FOUND, Kind.SCHEMA, Kind.BUDGET_EXCEEDED), not result
    )
)
def may_have_committed(kind: Kind) -> bool:
    """Whether a failure of this kind leaves it unknown what the tool did."""
    return kind is Kind.TIMEOUT or kind is Kind.INTERNAL


@ensure(lambda succeeded, result: implies(succeeded, result))
@ensure(lambda unknown, idempotent, result: implies(not result, idempotent or not unknown))
@ensure(lambda succeeded, idempotent, result: implies(result and idempotent, succeeded))
@ensure(lambda succeeded, unknown, result: implies(result, succeeded or unknown))
def keeps_outcome(succeeded: bool, unknown: bool, idempotent: bool) -> bool:
    """Whether a finished execution's outcome answers the repeats of its key."""
    return succeeded or (unknown and not idempotent)


@ensure(
    lambda state, event, result: implies(
        result is KeyState.EXECUTING and state is not KeyState.EXECUTING,
        state is KeyState.FREE and event is KeyEvent.RESERVED,
    )
)
@ensure(
    lambda state, event, result: (
        (result is KeyState.FREE and state is not KeyState.FREE)
        == (
            (state is KeyState.EXECUTING and event is KeyEvent.OUTCOME_DROPPED)
            or (state is KeyState.REMEMBERED and event is KeyEvent.LIFETIME_OVER)
        )
    )
)
@ensure(
    lambda state, event, result: implies(
        result is KeyState.REMEMBERED and state is not KeyState.REMEMBERED,
        state is KeyState.LINGERING and event is KeyEvent.HANDLERS_EXITED,
    )
)
@ensure(lambda event, result: implies(event is KeyEvent.RESERVED, result is not KeyState.FREE))
def next_key_state(state: KeyState, event: KeyEvent) -> KeyState:
    """An event that has no meaning in a state leaves the key as it is."""
    if state is KeyState.FREE and event is KeyEvent.RESERVED:
        return KeyState.EXECUTING
    if state is KeyState.EXECUTING and event is KeyEvent.OUTCOME_KEPT:
        return KeyState.LINGERING
    if state is KeyState.EXECUTING and event is KeyEvent.OUTCOME_DROPPED:
        return KeyState.FREE
    if state is KeyState.LINGERING and event is KeyEvent.HANDLERS_EXITED:
        return KeyState.REMEMBERED
    if state is KeyState.REMEMBERED and event is KeyEvent.LIFETIME_OVER:
        return KeyState.FREE
    return state
