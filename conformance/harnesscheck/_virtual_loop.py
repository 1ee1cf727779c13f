"""An asyncio event loop whose clock moves only when nothing can run, and only as far as told."""

import asyncio
import math
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar, TypeVarTuple, cast

from harnesscheck import _clock
from harnesscheck._errors import Mishap
from harnesscheck._threads import LockStep, stray_thread

_T = TypeVar("_T")
_Ts = TypeVarTuple("_Ts")


class VirtualLoop(asyncio.BaseEventLoop):
    """It has no sockets. Time moves in whole milliseconds, and a timer never fires early."""

    def __init__(self, origin: float, moved: Callable[[float], None]) -> None:
        super().__init__()
        self.set_debug(False)
        self.now_ms = 0
        self.spoiled: Mishap | None = None
        self.threads = LockStep(self, self._spoil)
        self._origin = self._now = origin
        self._moved = moved
        self._limit_ms = 0
        self._enough: Callable[[], bool] = bool
        self._selector = self  # the base class asks it to wait; see `select`

    def run_until_idle(self, ms: int = 0, enough: Callable[[], bool] = bool) -> None:
        """Let up to `ms` pass, stopping at the first idle moment at which `enough()` is true."""
        self._limit_ms, self._enough = self.now_ms + ms, enough
        outer, _clock.current.clock = _clock.current.clock, self
        try:
            self.run_forever()
        finally:
            _clock.current.clock = outer

    def select(self, timeout: float | None) -> tuple[()]:
        if timeout == 0:
            return ()
        if self.now_ms >= self._limit_ms or self._enough():
            self.stop()
        elif timeout is None or self._tick_of(self._now + timeout) > self._limit_ms:
            self._move(self._limit_ms)
        else:
            due = self._now + timeout
            self._move(self._tick_of(due), at_least=due)
        return ()

    def time(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        """`time.sleep` on the loop's thread: as in life, time passes and nothing else runs."""
        self._move(self._tick_of(self._now + seconds), at_least=self._now + seconds)

    def saw_thread(self, thread: threading.Thread) -> None:
        self._spoil(stray_thread(thread))

    def run_in_executor(
        self, executor: Executor | None, func: Callable[[*_Ts], _T], *args: *_Ts
    ) -> asyncio.Future[_T]:
        return cast(asyncio.Future[_T], self.threads.submit(executor, lambda: func(*args)))

    def _tick_of(self, when: float) -> int:
        return math.ceil((when - self._origin) * 1000 - 1e-4)

    def _move(self, tick: int, at_least: float = 0.0) -> None:
        self.now_ms = max(tick, self.now_ms)
        self._now = max(self._origin + self.now_ms / 1000, at_least, self._now)
        self._moved(self._now)

    def _spoil(self, mishap: Mishap) -> None:
        self.spoiled = self.spoiled or mishap

    def _process_events(self, events: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass
