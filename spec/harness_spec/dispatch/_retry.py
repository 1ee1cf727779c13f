"""Decisions after a failed attempt: whether to try again, and when."""

from harness_spec._contracts import ensure, implies, require
from harness_spec.dispatch._values import Kind

FIRST_BACKOFF_MS = 100
MAX_BACKOFF_MS = 30_000


# `==` and not `is`: a caller may well give a kind as its text. Other text is an error.
@require(lambda kind: kind in tuple(Kind))
@ensure(lambda kind, result: implies(result, kind in (Kind.TRANSIENT, Kind.TIMEOUT)))
@ensure(lambda kind, idempotent, result: implies(kind == Kind.TIMEOUT, result == idempotent))
@ensure(lambda kind, result: implies(kind == Kind.TRANSIENT, result))
def is_retryable(kind: Kind, idempotent: bool) -> bool:
    return kind == Kind.TRANSIENT or (kind == Kind.TIMEOUT and idempotent)


@require(lambda attempts, max_attempts: attempts >= 1 and max_attempts >= 1)
@ensure(lambda kind, idempotent, result: not (result and kind == Kind.TIMEOUT and not idempotent))
@ensure(lambda attempts, max_attempts, result: implies(result, attempts + 1 <= max_attempts))
def should_retry(kind: Kind, idempotent: bool, attempts: int, max_attempts: int) -> bool:
    """Whether a call that has made `attempts` attempts, the last ending in `kind`, goes on."""
    return is_retryable(kind, idempotent) and attempts < max_attempts


@require(lambda retry, jitter_permille: retry >= 1 and 0 <= jitter_permille < 500)
@ensure(lambda result: FIRST_BACKOFF_MS <= result <= MAX_BACKOFF_MS)
def backoff_ms(retry: int, jitter_permille: int) -> int:
    """The reference's wait before retry number `retry`: fourfold each time, plus jitter."""
    wait = FIRST_BACKOFF_MS
    for earlier in range(1, 6):  # five steps pass the cap, so a huge `retry` costs nothing
        if earlier < retry:
            wait *= 4
    return min(wait * (1000 + jitter_permille) // 1000, MAX_BACKOFF_MS)
