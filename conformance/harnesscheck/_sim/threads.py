"""Executor jobs under virtual time: real threads, of which one runs at a time.

The loop waits while a job runs, and goes on when the job has finished or parked. So a job takes
no virtual time, and a run with threads is as repeatable as one without.
"""

import asyncio
import threading
import traceback
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from harnesscheck._core.errors import AbortedRun
from harnesscheck._core.location import location_in
from harnesscheck._sim import clock

_PATIENCE = 5.0  # real seconds for which a job may run without finishing or parking
# The most threads that asyncio's default pool has on any machine, so what fails here fails on all.
DEFAULT_POOL = 32


class Abandoned(BaseException):
    """Ends a parked thread when its scenario is over."""


class ExecutorJob:
    """One executor thread. It is its own thread's clock, so that `time.sleep` parks it."""

    def __init__(
        self, pool: "LockStep", work: Callable[[], object], done: Callable[["ExecutorJob"], None]
    ):
        self.future: Future[object] = Future()
        self._pool, self._work, self._done = pool, work, done
        self._go, self._back = threading.Semaphore(0), threading.Semaphore(0)
        self._started = self._finished = self.abandoned = False
        self._hold_up_loop: Callable[[float], None] | None = None

    def start(self) -> None:
        if self._started:
            return
        self._started = True
        if not self.future.set_running_or_notify_cancel():
            self._done(self)
            return
        self._pool.running.append(self)
        clock.start_thread(threading.Thread(target=self._main, daemon=True))
        self.resume()

    def resume(self) -> None:
        """From the loop: let the job run until it finishes or parks again."""
        if self._finished:
            return
        self._go.release()
        if not self._back.acquire(timeout=_PATIENCE):
            self._finished = True
            self._pool.spoil(AbortedRun("an executor thread blocked where the suite cannot see it"))
        if self._finished:
            self._pool.running.remove(self)
            self._done(self)

    def join(self, hold_up_loop: Callable[[float], None]) -> None:
        """From the loop: run the job to its end. From now on its sleeps block the loop."""
        self._hold_up_loop = hold_up_loop
        if self._started:
            self.resume()
        else:
            self.start()

    def park(self) -> None:
        """From the job: hand control back to the loop until `resume`."""
        if not self.abandoned and self._hold_up_loop is None:
            self._back.release()
            self._go.acquire()
        if self.abandoned:
            raise Abandoned

    def time(self) -> float:
        return self._pool.loop.time()

    def sleep(self, seconds: float) -> None:
        wake = self.time() + seconds
        if self._hold_up_loop is None:
            self._pool.loop.call_later(seconds, self.resume)
            self.park()
        if self._hold_up_loop is not None:
            self._hold_up_loop(max(wake - self.time(), 0))

    def cannot_follow(self, what: str) -> None:
        self._pool.spoil(needs_real_clock(what))

    def shut_down(self, executor: object, wait: bool, cancel_queued: bool) -> None:
        """A job that waits for a pool holds up only itself."""

    def _main(self) -> None:
        self._go.acquire()
        clock.current.clock = self
        try:
            self.future.set_result(self._work())
        except BaseException as error:
            self.future.set_exception(error)
        finally:
            self._finished = True
            self._back.release()


class LockStep:
    """Stands in for every executor. An executor's `max_workers` still queues its jobs."""

    def __init__(
        self, loop: asyncio.AbstractEventLoop, spoil: Callable[[AbortedRun], None]
    ) -> None:
        self.loop, self.spoil = loop, spoil
        self.running: list[ExecutorJob] = []
        self._busy: defaultdict[object, list[ExecutorJob]] = defaultdict(list)
        self._queued: defaultdict[object, deque[ExecutorJob]] = defaultdict(deque)

    def submit(self, executor: object, work: Callable[[], object]) -> asyncio.Future[object]:
        job = ExecutorJob(self, work, partial(self._release, executor))
        self._queued[executor].append(job)
        self._start_next(executor)
        return asyncio.wrap_future(job.future, loop=self.loop)

    def abandon(self) -> None:
        self._queued.clear()
        for job in list(self.running):
            job.abandoned = True
            job.resume()

    def cancel_queued(self, executor: object) -> None:
        for job in self._queued[executor]:
            job.future.cancel()

    def join(self, executor: object, hold_up_loop: Callable[[float], None]) -> None:
        while self._busy[executor]:
            self._busy[executor][0].join(hold_up_loop)

    def _release(self, executor: object, job: ExecutorJob) -> None:
        self._busy[executor].remove(job)
        self._start_next(executor)

    def _start_next(self, executor: object) -> None:
        workers = DEFAULT_POOL if executor is None else getattr(executor, "_max_workers", None)
        if self._queued[executor] and (workers is None or len(self._busy[executor]) < workers):
            job = self._queued[executor].popleft()
            self._busy[executor].append(job)
            self.loop.call_soon(job.start)


def needs_real_clock(what: str) -> AbortedRun:
    return AbortedRun(
        f"the target {what}{location_in(traceback.extract_stack())}, which virtual time "
        'cannot follow; declare Target(..., clock="real")'
    )
