"""A time limit that lets an answer through if it has already arrived."""

import asyncio
from collections.abc import Callable

_TURNS = 20  # of the event loop: enough for a reply to pass from its socket to its handler


class Limit:
    """While something holds the event loop, a handler's answer waits as well as this timer.

    The answer needs several turns of the loop to be noticed and the timer only one, so a payment
    that was made in time would be reported as a timeout. A timer that fires late therefore first
    gives way for some turns, while `awaited()` says that an answer may come.
    """

    __slots__ = ("_awaited", "_due", "_expire", "_handle", "_loop")

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        seconds: float,
        expire: Callable[[], object],
        awaited: Callable[[], bool],
    ) -> None:
        self._loop, self._expire, self._awaited = loop, expire, awaited
        self._due = loop.time() + seconds
        self._handle: asyncio.Handle = loop.call_at(self._due, self._fire, _TURNS)

    def cancel(self) -> None:
        self._handle.cancel()

    def _fire(self, turns: int) -> None:
        if turns and self._loop.time() > self._due + 1e-6 and self._awaited():
            self._handle = self._loop.call_soon(self._fire, turns - 1)
        else:
            self._expire()
