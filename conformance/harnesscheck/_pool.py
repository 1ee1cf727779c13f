"""Where jobs run: in watched worker processes, or here."""

import threading
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar, cast

from harnesscheck._errors import AdapterError
from harnesscheck._part import Offer
from harnesscheck._run import Bench
from harnesscheck._subject import Subject
from harnesscheck._tally import Lost
from harnesscheck._watchdog import Died, Worker
from harnesscheck._worker import Job, Order, Source

_R = TypeVar("_R")

STEP_TIMEOUT = 20.0
_DEATHS_PER_JOB = 2


class Runner(Protocol):
    @property
    def offers(self) -> Mapping[str, Offer]: ...

    def run(self, jobs: Sequence[Job[_R]]) -> Generator[_R | Lost, None, None]:
        """Each job's result, in order; or the scenario on which it kept dying."""


@dataclass(frozen=True)
class Here:
    """In this process, with no watchdog."""

    subject: Subject

    @property
    def offers(self) -> Mapping[str, Offer]:
        return self.subject.offers

    def run(self, jobs: Sequence[Job[_R]]) -> Generator[_R | Lost, None, None]:
        for job in jobs:
            yield job(Bench.of(self.subject, job.part))


class Pool:
    """Up to `size` workers, started as they are needed. Use it as a context manager."""

    def __init__(self, source: Source, size: int = 1, step_timeout: float = STEP_TIMEOUT) -> None:
        self._source, self._step_timeout = source, step_timeout
        self._threads = ThreadPoolExecutor(size)
        self._lock = threading.Lock()
        self._workers: set[Worker] = set()
        self._idle: list[Worker] = []
        self._closed = False
        self.offers: Mapping[str, Offer] = {}

    def __enter__(self) -> Self:
        try:
            self._idle.append(self._start())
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

    def _see_through(self, job: Job[_R]) -> _R | Lost:
        """A job that kills its worker starts again in a new one, without the fatal scenario."""
        fatal: list[Lost] = []
        while len(fatal) < _DEATHS_PER_JOB:
            with self._lock:
                idle = self._idle.pop() if self._idle else None
            worker = idle or self._start()
            try:
                result = cast(_R, worker.ask(Order(job, tuple(fatal))))
            except Died as death:
                self._bury(worker)
                if death.lost.scenario is None:
                    return Lost(None, _with_output(death))
                fatal.append(death.lost)
            else:
                self._idle.append(worker)
                return result
        return fatal[0]

    def _start(self) -> Worker:
        with self._lock:
            if self._closed:
                raise RuntimeError("the pool is closed")
            worker = Worker(self._source, self._step_timeout)
            self._workers.add(worker)
        try:
            self.offers = cast(Mapping[str, Offer], worker.reply())
        except Died as death:
            raise AdapterError(f"while it was being loaded, {_with_output(death)}") from None
        return worker

    def _bury(self, worker: Worker) -> None:
        with self._lock:
            self._workers.remove(worker)
        worker.close()


def _with_output(death: Died) -> str:
    return "\n".join([death.lost.reason, *death.output.splitlines()[-20:]])
