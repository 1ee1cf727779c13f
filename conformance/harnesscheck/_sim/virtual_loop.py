"""An asyncio event loop whose clock moves only when nothing can run, and only as far as told."""

import asyncio
import math
import re
from collections.abc import Callable
from concurrent.futures import Executor
from typing import NoReturn, TypeVar, TypeVarTuple, cast

from harnesscheck._core import origins
from harnesscheck._core.errors import AbortedRun
from harnesscheck._sim import clock
from harnesscheck._sim.threads import LockStep, needs_real_clock

_T = TypeVar("_T")
_Ts = TypeVarTuple("_Ts")

_STILL_SPINNING = 40  # turns, once a loop is known to spin


class VirtualLoop(asyncio.BaseEventLoop):
    """It has no sockets. Time moves in whole milliseconds, and a timer never fires early."""

    def __init__(self, origin: float, moved: Callable[[float], None], spin_turns: int) -> None:
        super().__init__()
        self.set_debug(False)
        self.now_ms = 0
        self._spin_turns = spin_turns  # this many turns without `progress` are a busy wait
        self.spoiled: AbortedRun | None = None
        self.threads = LockStep(self, self._spoil)
        self._origin = self._now = origin
        self._moved = moved
        self._wall_offset = 0.0
        self._limit_ms = self._busy_turns = 0
        self._turns_left: int | None = None
        self._spinning = False
        self._enough: Callable[[], bool] = bool
        self._selector = self  # the base class asks it to wait; see `select`

    def run_until_idle(self, ms: int, enough: Callable[[], bool], turns: int | None) -> None:
        """Let up to `ms` pass, stopping at the first idle moment at which `enough()` is true.

        With `turns`, stop after that many turns of the loop, idle or not.
        """
        self._limit_ms, self._enough, self._turns_left = self.now_ms + ms, enough, turns
        outer, clock.current.clock = clock.current.clock, self
        try:
            self.run_forever()
        finally:
            clock.current.clock = outer

    def progress(self) -> None:
        self._busy_turns = 0

    def select(self, timeout: float | None) -> tuple[()]:
        """Called on each turn, with 0 if something can run, else the time to the next timer."""
        if self._turns_left is not None:
            self._turns_left -= 1
            if self._turns_left == 0:
                self.stop()
        if timeout != 0:
            self._spinning = False
            self._idle(None if timeout is None else self._now + timeout)
        elif self._busy_turns < (_STILL_SPINNING if self._spinning else self._spin_turns):
            self._busy_turns += 1
        else:  # Polling with sleep(0), or anyio cancelling again and again: time passes meanwhile.
            self._spinning = True
            timers: list[asyncio.TimerHandle] = vars(self)["_scheduled"]
            self._idle(timers[0].when() if timers else None)
        return ()

    def _idle(self, next_timer: float | None) -> None:
        self._busy_turns = 0
        if self.now_ms >= self._limit_ms or self._enough():
            self.stop()
        elif next_timer is None or self._tick_of(next_timer) > self._limit_ms:
            self._move(self._limit_ms)
        else:
            self._move(self._tick_of(next_timer), at_least=next_timer)

    def time(self) -> float:
        return self._now

    def sleep(self, seconds: float) -> None:
        """`time.sleep` on the loop's thread: as in life, time passes and nothing else runs."""
        self._move(self._tick_of(self._now + seconds), at_least=self._now + seconds)

    def step_wall_clock(self, seconds: float) -> None:
        self._wall_offset += seconds
        self._move(self.now_ms)

    def cannot_follow(self, what: str) -> None:
        self._spoil(needs_real_clock(what))

    def shut_down(self, executor: object, wait: bool, cancel_queued: bool) -> None:
        if cancel_queued:
            self.threads.cancel_queued(executor)
        if wait:
            self.threads.join(executor, self.sleep)

    def run_in_executor(
        self, executor: Executor | None, func: Callable[[*_Ts], _T], *args: *_Ts
    ) -> asyncio.Future[_T]:
        executor = executor or vars(self)["_default_executor"]
        work = origins.carried(lambda: func(*args))
        return cast(asyncio.Future[_T], self.threads.submit(executor, work))

    def _tick_of(self, when: float) -> int:
        return math.ceil((when - self._origin) * 1000 - 1e-4)

    def _move(self, tick: int, at_least: float = 0.0) -> None:
        self.now_ms = max(tick, self.now_ms)
        self._now = max(self._origin + self.now_ms / 1000, at_least, self._now)
        self._moved(self._now + self._wall_offset)

    def _spoil(self, aborted: AbortedRun) -> None:
        self.spoiled = self.spoiled or aborted

    def _process_events(self, events: object) -> None:
        pass

    def _write_to_self(self) -> None:
        pass


def _refusing(what: str) -> Callable[..., NoReturn]:
    def method(loop: VirtualLoop, /, *arguments: object, **options: object) -> NoReturn:
        # The scenario is lost even if the target catches this, and reports it as a tool's error.
        loop.cannot_follow(what)
        raise NotImplementedError(f"the target {what} on the virtual clock")

    return method


# The loop's methods for real I/O. Without these, the base class fails with a bare error.
for _name in dir(asyncio.AbstractEventLoop):
    if _name.startswith("subprocess_"):
        setattr(VirtualLoop, _name, _refusing("started a subprocess"))
    elif re.match(
        r"sock_|connect_|add_(reader|writer)|create_.*(connection|server|endpoint)", _name
    ):
        setattr(VirtualLoop, _name, _refusing("waited on a socket or a pipe"))
