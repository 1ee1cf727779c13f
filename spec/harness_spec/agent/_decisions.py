"""Whether a call may run, whether it may run again, and whether a limit has room."""

from enum import StrEnum

from harness_spec._contracts import ensure, implies, require


class Ruling(StrEnum):
    """What the guard makes of a call."""

    ALLOWS = "allows"
    DENIES = "denies"
    CRASHES = "crashes"


class Standing(StrEnum):
    """Whether a call may run, or the first reason why not."""

    ALLOWED = "allowed"
    BAD = "bad"
    DENIED = "denied"
    GUARD_CRASHED = "guard_crashed"
    REJECTED = "rejected"


class Ending(StrEnum):
    """What became of a call's last attempt."""

    SUCCEEDED = "succeeded"
    TRANSIENT = "transient"
    TIMED_OUT = "timed_out"
    CRASHED = "crashed"
    CUT_OFF = "cut_off"  # cancelled or abandoned for a reason that is not its own


class Rerun(StrEnum):
    """What one more attempt would be."""

    LEGAL = "legal"
    REPEATS_SUCCESS = "repeats_success"
    UNSAFE_TIMEOUT = "unsafe_timeout"
    UNSAFE_ERROR = "unsafe_error"
    TOO_MANY = "too_many"


@ensure(
    lambda valid, ruling, needs_approval, approved, result: (
        (result is Standing.ALLOWED)
        == (valid and ruling is Ruling.ALLOWS and implies(needs_approval, approved))
    )
)
@ensure(lambda valid, result: (result is Standing.BAD) == (not valid))
def standing(valid: bool, ruling: Ruling, needs_approval: bool, approved: bool) -> Standing:
    if not valid:
        return Standing.BAD
    if ruling is Ruling.DENIES:
        return Standing.DENIED
    if ruling is Ruling.CRASHES:
        return Standing.GUARD_CRASHED
    return Standing.REJECTED if needs_approval and not approved else Standing.ALLOWED


@require(lambda attempts: attempts >= 1)
@ensure(lambda last, result: (result is Rerun.REPEATS_SUCCESS) == (last is Ending.SUCCEEDED))
@ensure(
    lambda last, idempotent, result: implies(
        result is Rerun.LEGAL, last is Ending.TRANSIENT or (idempotent and last != Ending.CRASHED)
    )
)
@ensure(
    lambda attempts, max_attempts, result: implies(
        result is Rerun.LEGAL, max_attempts is None or attempts + 1 <= max_attempts
    )
)
def rerun(last: Ending, idempotent: bool, attempts: int, max_attempts: int | None) -> Rerun:
    """Judge one more attempt of a call that has made `attempts`, the last ending in `last`."""
    if last is Ending.SUCCEEDED:
        return Rerun.REPEATS_SUCCESS
    if last is Ending.TIMED_OUT and not idempotent:
        return Rerun.UNSAFE_TIMEOUT
    if last is Ending.CRASHED or (last is Ending.CUT_OFF and not idempotent):
        return Rerun.UNSAFE_ERROR
    return Rerun.LEGAL if fits(attempts + 1, max_attempts) else Rerun.TOO_MANY


@require(lambda count: count >= 0)
@ensure(lambda count, limit, result: (not result) == (limit is not None and count > limit))
def fits(count: int, limit: int | None) -> bool:
    """Whether `count` of something, in all, is within a limit. None is no limit."""
    return limit is None or count <= limit
