"""Where a world runs its target: an event loop, a clock, and the facts recorded so far."""

import asyncio
import inspect
import os
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack, suppress
from typing import Generic, TypeVar, cast

from harnesscheck._core import origins
from harnesscheck._core.errors import AbortedRun, AdapterError, Stalled
from harnesscheck._core.location import location_in
from harnesscheck._sim import clock
from harnesscheck._sim.threads import Abandoned, ExecutorJob
from harnesscheck._sim.virtual_loop import VirtualLoop

Fact = TypeVar("Fact")
_T = TypeVar("_T")

_SPIN_TURNS = 5000


class Runtime(ABC, Generic[Fact]):
    """The loop runs only inside `settle`, `advance` and `call`. Always `close` it."""

    patience_ms: int  # how long nothing may happen before that counts as a hang

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.closing = False  # tells stubborn handlers that it is time to give in
        self._facts: list[Fact] = []
        self._tasks: list[asyncio.Task[object]] = []
        self._exits = ExitStack()
        self._pid = os.getpid()
        origins.follow_tasks(loop)
        loop.set_exception_handler(lambda loop, context: None)

    @property
    @abstractmethod
    def now_ms(self) -> int: ...

    @abstractmethod
    def _run(self, ms: int, enough: Callable[[], bool]) -> None: ...

    @abstractmethod
    def latch(self) -> tuple[Callable[[], None], Callable[[], None]]:
        """For a blocking handler, in its own thread: `(wait, release)`. The world releases."""

    def record(self, fact: Fact) -> None:
        origins.note(fact)
        self._facts.append(fact)

    def take(self) -> list[Fact]:
        """The facts recorded since the last time."""
        taken = self._facts[:]
        del self._facts[: len(taken)]  # in place: a thread may be appending
        return taken

    def spawn(self, coroutine: Coroutine[object, object, _T]) -> asyncio.Task[_T]:
        task = self.loop.create_task(coroutine)
        self._tasks.append(task)
        return task

    def settle(self) -> None:
        """Run until nothing more happens without time passing."""
        self._run(0, bool)

    def hurry(self, turns: int) -> None:
        """Run at most this many turns of the loop, so that the next step lands mid-flight."""
        self.settle()

    def stall(self, ms: int) -> None:
        """Let `ms` pass with nothing running, so that what was ready meets what then falls due."""
        time.sleep(ms / 1000)

    @abstractmethod
    def start_at(self, ms: int) -> None:
        """Begin where another runtime's clock stands, to carry its scenario on."""

    def keep_silent(self, ms: int) -> None:
        """`advance` by hours or days. Most of it is skipped, or a target that polls would crawl."""
        self.advance(min(ms, self.patience_ms))
        if ms > self.patience_ms:
            self.stall(ms - self.patience_ms)
            self.settle()

    def step_wall_clock(self, ms: int) -> None:
        """Move `time.time` and `datetime.now` alone, as NTP does. The real clock stays put."""

    def advance(self, ms: int, *, until_fact: bool = False) -> None:
        """Let `ms` pass, or less if `until_fact` and something is recorded first."""
        seen = len(self._facts)
        self._run(ms, (lambda: len(self._facts) > seen) if until_fact else bool)

    def call(self, function: Callable[[], _T | Awaitable[_T]], jobs: int = 1) -> _T:
        """Run a sync or async function on the loop, letting time pass if it waits.

        Its exception is raised here. If it never returns, that is an AbortedRun. It is waited for
        as long as `jobs` separate calls would be.
        """
        task = self.spawn(resolve(function))
        self._run(self.patience_ms * jobs, task.done)
        if not task.done():
            raise AbortedRun("the target never returned, though it had nothing left to wait for")
        return task.result()

    def build(self, adapter: Callable[[], _T | Awaitable[_T]]) -> _T:
        """`call` an adapter. If it fails, that is the adapter's fault, and this is closed."""
        try:
            return self.call(adapter)
        except BaseException as error:
            self.close()
            if isinstance(error, Exception) and not isinstance(error, AbortedRun | AdapterError):
                raise AdapterError("the adapter raised while building its target") from error
            raise

    def close(self) -> None:
        if self.loop.is_closed():
            return
        self.closing = True
        with self._exits:
            try:
                self._wind_down()
            finally:
                self.loop.close()
                self._tasks.clear()  # or `all_tasks` would wade through them until a collection

    def _guarded(self, run_loop: Callable[[], object]) -> None:
        try:
            run_loop()
        except SystemExit as error:
            where = location_in(traceback.extract_tb(error.__traceback__))
            raise AbortedRun(f"the target called sys.exit({error.code!r}){where}") from None
        finally:
            if os.getpid() != self._pid:
                os._exit(0)  # a child that the target forked must not go on as a second suite

    def _wind_down(self) -> None:
        for _ in range(5):  # a task may take a cancel or two, and start others as it goes
            leftovers = asyncio.all_tasks(self.loop)
            if not leftovers:
                return
            for task in leftovers:
                with suppress(Exception):  # a future of the target's own may fail to cancel
                    task.cancel()
            try:
                self.settle()
            except AbortedRun:
                continue  # the scenario is over, and has been told already


class VirtualRuntime(Runtime[Fact]):
    patience_ms = 600_000

    def __init__(self, seed: int, spin_turns: int = _SPIN_TURNS) -> None:
        origin = 1000.0 + seed % 1000 * 7
        with ExitStack() as exits:
            exits.enter_context(clock.shims())
            exits.enter_context(clock.seeded_random(seed))
            moved = exits.enter_context(clock.wall_clock(origin))
            self._virtual = VirtualLoop(origin, moved, spin_turns)
            super().__init__(self._virtual)
            self._exits = exits.pop_all()

    @property
    def now_ms(self) -> int:
        return self._virtual.now_ms

    def record(self, fact: Fact) -> None:
        origins.note(fact)
        self._facts.append(fact)
        self._virtual.progress()

    def hurry(self, turns: int) -> None:
        if turns:
            self._run(0, bool, turns)

    def stall(self, ms: int) -> None:
        self._virtual.sleep(ms / 1000)

    def start_at(self, ms: int) -> None:
        self.stall(ms)

    def step_wall_clock(self, ms: int) -> None:
        if ms:
            self._virtual.step_wall_clock(ms / 1000)

    def _run(self, ms: int, enough: Callable[[], bool], turns: int | None = None) -> None:
        self._guarded(lambda: self._virtual.run_until_idle(ms, enough, turns))
        if self._virtual.spoiled is not None:
            raise self._virtual.spoiled

    def latch(self) -> tuple[Callable[[], None], Callable[[], None]]:
        job = clock.current.clock
        if not isinstance(job, ExecutorJob):
            raise_here = AdapterError if job is self._virtual else AbortedRun
            raise raise_here("a blocking handler was called outside the loop's executors")

        def release() -> None:
            self.loop.call_soon(job.resume)

        return job.park, release

    def _wind_down(self) -> None:
        self._virtual.threads.abandon()
        super()._wind_down()


class RealRuntime(Runtime[Fact]):
    """For targets with threads of their own. "Idle" is a guess here: a spell without facts."""

    patience_ms = 15_000
    _QUIET = 0.03
    _STALL = 0.05  # a hiccup this long could pass for an early or late timeout

    def __init__(self, seed: int) -> None:
        super().__init__(asyncio.new_event_loop())
        self._exits.enter_context(clock.seeded_random(seed))
        self._origin = time.monotonic()
        self._latches: list[threading.Event] = []

    @property
    def now_ms(self) -> int:
        return int((time.monotonic() - self._origin) * 1000)

    def start_at(self, ms: int) -> None:
        self._origin -= ms / 1000

    def _run(self, ms: int, enough: Callable[[], bool]) -> None:
        until = time.monotonic() + ms / 1000
        self._guarded(lambda: self.loop.run_until_complete(self._watch(until, enough)))

    async def _watch(self, until: float, enough: Callable[[], bool]) -> None:
        seen, last_fact = len(self._facts), time.monotonic()
        while True:
            before = time.monotonic()
            await asyncio.sleep(0.003)
            now = time.monotonic()
            if now - before > self._STALL:
                raise Stalled("the machine or the target's event loop stalled on the real clock")
            if len(self._facts) != seen:
                seen, last_fact = len(self._facts), now
            if now - last_fact >= self._QUIET and (now >= until or enough()):
                return

    def latch(self) -> tuple[Callable[[], None], Callable[[], None]]:
        event = threading.Event()
        self._latches.append(event)

        def wait() -> None:
            if not self.closing:
                event.wait()
            if self.closing:
                raise Abandoned

        return wait, event.set

    def _wind_down(self) -> None:
        for event in self._latches:
            event.set()
        super()._wind_down()


def open_runtime(kind: str, seed: int, spin_turns: int = _SPIN_TURNS) -> Runtime[Fact]:
    """After `spin_turns` turns of a virtual loop without a fact, the target counts as idle."""
    return RealRuntime(seed) if kind == "real" else VirtualRuntime(seed, spin_turns)


async def resolve(function: Callable[[], _T | Awaitable[_T]]) -> _T:
    """The result of a function that may be sync or async."""
    result = function()
    return cast(_T, await result if inspect.isawaitable(result) else result)
