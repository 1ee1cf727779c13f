"""The slots that bound concurrency: a count of the busy ones, and a count of those who wait."""

from harness_spec._contracts import ensure, implies, require


def slots_are_sound(busy: int, waiting: int, limit: int) -> bool:
    """The invariant: the limit holds, and nobody waits beside a free slot."""
    return limit >= 1 and 0 <= busy <= limit and waiting >= 0 and (waiting == 0 or busy == limit)


@require(lambda busy, limit: limit >= 1 and 0 <= busy <= limit)
@ensure(lambda busy, limit, result: busy <= result <= limit and result <= busy + 1)
@ensure(lambda busy, limit, result: implies(result == busy, busy == limit))
def busy_after_request(busy: int, limit: int) -> int:
    """The busy slots once an attempt has asked for one. If the count stands still, it waits."""
    return min(busy + 1, limit)


@require(lambda busy: busy >= 1)
@ensure(lambda busy, result: 0 <= result <= busy <= result + 1)
@ensure(lambda busy, anyone_waits, result: (result == busy) == anyone_waits)
def busy_after_release(busy: int, anyone_waits: bool) -> int:
    """The busy slots once a handler has exited. If the count stands still, a waiter has it."""
    return busy if anyone_waits else busy - 1
