"""Where jobs run: in watched worker processes, or here."""

import math
import threading
import time
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Protocol, Self, TypeVar, cast

from harnesscheck._core.errors import AdapterError
from harnesscheck._core.part import Offer
from harnesscheck._isolation.watchdog import OUT_OF_TIME, Died, Patience, Worker
from harnesscheck._isolation.worker import Job, Order, Source
from harnesscheck._search.run import Subject, SystemUnderTest
from harnesscheck._search.searcher import MAX_LOST
from harnesscheck._search.tally import Lost
from harnesscheck._search.units import Unit

_R = TypeVar("_R")

STEP_TIMEOUT = 20.0
_AFTER_A_HANG = 5.0  # seconds for a step, once the same job has hung for a whole step timeout
_OVERTIME = 1.5  # times a part's time limit: until then, what it has found may still be shrunk


class Runner(Protocol):
    @property
    def offers(self) -> Mapping[str, Offer]: ...

    def run(self, jobs: Sequence[Job[_R]]) -> Generator[_R | Lost, None, None]:
        """Each job's result, in order; or the scenario on which it kept dying."""

    def run_fresh(self, jobs: Sequence[Job[_R]]) -> Generator[_R | Lost, None, None]:
        """The same, but each in a process that has run nothing else."""


@dataclass(frozen=True)
class Here:
    """In this process, with no watchdog, and so with no fresh process either."""

    subject: Subject

    @property
    def offers(self) -> Mapping[str, Offer]:
        return self.subject.offers

    def run(self, jobs: Sequence[Job[_R]]) -> Generator[_R | Lost, None, None]:
        for job in jobs:
            yield job(SystemUnderTest.of(self.subject, job.part))

    def run_fresh(self, jobs: Sequence[Job[_R]]) -> Generator[_R | Lost, None, None]:
        return self.run(jobs)


class Pool:
    """Up to `size` workers, started as they are needed. Use it as a context manager."""

    def __init__(
        self,
        source: Source,
        size: int = 1,
        step_timeout: float = STEP_TIMEOUT,
        part_timeout: float = math.inf,
    ) -> None:
        self._source = replace(source, step_timeout=step_timeout)
        self._step_timeout, self._part_timeout = source.watched_for(step_timeout), part_timeout
        self._began: dict[str, float] = {}  # when each part's search did
        self._threads = ThreadPoolExecutor(size)
        self._lock = threading.Lock()
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []
        self._closed = False
        self.offers: Mapping[str, Offer] = {}

    def __enter__(self) -> Self:
        try:
            self._idle.append(self._start(self._source))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._closed = True
            for worker in self._workers:
                worker.kill()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def run(self, jobs: Sequence[Job[_R]]) -> Generator[_R | Lost, None, None]:
        yield from self._threads.map(self._see_through, jobs)

    def run_fresh(self, jobs: Sequence[Job[_R]]) -> Generator[_R | Lost, None, None]:
        yield from self._threads.map(self._in_a_new_worker, jobs)

    def _in_a_new_worker(self, job: Job[_R]) -> _R | Lost:
        worker = self._start(replace(self._source, known_offers=self.offers))
        try:
            return cast(_R, worker.ask(Order(job, ()), Patience(self._step_timeout)))
        except Died as death:
            return death.lost
        finally:
            self._bury(worker)

    def _see_through(self, job: Job[_R]) -> _R | Lost:
        """A job that kills its worker starts again in a new one, without the fatal scenario."""
        fatal: list[Lost] = []
        patience = Patience(self._step_timeout, self._deadline(job))
        # After MAX_LOST deaths a search gives up by itself, and hands in what it had found.
        while len(fatal) <= MAX_LOST:
            if time.monotonic() > patience.deadline:
                return Lost(None, OUT_OF_TIME)
            with self._lock:
                idle = self._idle.pop() if self._idle else None
            worker = idle or self._start(self._source)
            try:
                result = cast(_R, worker.ask(Order(job, tuple(fatal)), patience))
            except Died as death:
                self._bury(worker)
                if death.lost.scenario is None:
                    return Lost(None, _with_output(death))
                fatal.append(death.lost)
                if death.hung:
                    patience = Patience(min(patience.step, _AFTER_A_HANG), patience.deadline)
            else:
                self._idle.append(worker)
                return result
        return fatal[0]

    def _deadline(self, job: Job[object]) -> float:
        now = time.monotonic()
        if isinstance(job, Unit):
            return self._began.setdefault(job.part, now) + self._part_timeout
        return self._began.get(job.part, now) + self._part_timeout * _OVERTIME

    def _start(self, source: Source) -> Worker:
        with self._lock:
            if self._closed:
                raise RuntimeError("the pool is closed")
            worker = Worker(source)
            self._workers.add(worker)
        try:
            self.offers = cast(Mapping[str, Offer], worker.reply(Patience(self._step_timeout)))
        except Died as death:
            raise AdapterError(f"while it was being loaded, {_with_output(death)}") from None
        return worker

    def _bury(self, worker: Worker) -> None:
        with self._lock:
            self._workers.remove(worker)
        worker.close()


def _with_output(death: Died) -> str:
    return "\n".join([death.lost.reason, *death.output.splitlines()[-20:]])
