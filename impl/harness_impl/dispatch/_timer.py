"""Time limits that let an answer through if it has already arrived."""

import asyncio
import math
from collections.abc import Callable
from contextvars import copy_context

_TURNS = 20  # of the event loop: enough for a reply to pass from its socket to its handler


class TimeLimit:
    """While something holds the event loop, a handler's answer waits as well as the timer.

    The answer needs several turns of the loop to be noticed and the timer only one, so a payment
    that was made in time would be reported as a timeout. A limit whose timer fires late therefore
    first gives way for some turns, while `awaited()` says that an answer may come.
    """

    __slots__ = ("_among", "awaited", "context", "due", "expire", "turns")

    def __init__(
        self,
        limits: "TimeLimits",
        loop: asyncio.AbstractEventLoop,
        seconds: float,
        expire: Callable[[], object],
        awaited: Callable[[], bool],
    ) -> None:
        self.due, self.expire, self.awaited = loop.time() + seconds, expire, awaited
        self.context, self.turns, self._among = copy_context(), _TURNS, limits.pending
        limits.add(loop, self)

    def cancel(self) -> None:
        self._among.pop(self, None)


class TimeLimits:
    """A dispatcher's limits share one timer: most are cancelled long before they are due."""

    def __init__(self) -> None:
        self.pending: dict[TimeLimit, None] = {}
        self._loop: asyncio.AbstractEventLoop | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._next = math.inf

    def add(self, loop: asyncio.AbstractEventLoop, limit: TimeLimit) -> None:
        self.pending[limit] = None
        if limit.due < self._next or loop is not self._loop:
            self._wake_at(loop, limit.due)

    def _wake_at(self, loop: asyncio.AbstractEventLoop, due: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._loop, self._next, self._timer = loop, due, loop.call_at(due, self._fire, loop)

    def _fire(self, loop: asyncio.AbstractEventLoop) -> None:
        now = max(loop.time(), self._next)
        self._next, self._timer = math.inf, None
        try:
            for limit in sorted((x for x in self.pending if x.due <= now), key=lambda x: x.due):
                if limit.turns and now > limit.due + 1e-6 and limit.awaited():
                    limit.turns -= 1
                elif limit in self.pending:
                    del self.pending[limit]
                    limit.context.run(limit.expire)
        finally:
            if self.pending:
                self._wake_at(loop, min(limit.due for limit in self.pending))
