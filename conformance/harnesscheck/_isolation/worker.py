"""The child process that loads a target and runs jobs against it. `watchdog` supervises it."""

import faulthandler
import gc
import math
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import BinaryIO, Protocol, TypeVar

from harnesscheck._core.errors import AdapterError, UsageError, explain
from harnesscheck._core.part import Offer
from harnesscheck._isolation.journal import Journal
from harnesscheck._search.run import Subject, SystemUnderTest
from harnesscheck._search.tally import Lost
from harnesscheck._sim import clock
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.loader import load_target
from harnesscheck._targets.program.settings import Program
from harnesscheck._targets.wire.remote import TIME_TO_START, Remote, blaming_the_facts

_Result_co = TypeVar("_Result_co", covariant=True)


class Job(Protocol[_Result_co]):
    @property
    def part(self) -> str: ...

    def __call__(self, sut: SystemUnderTest) -> _Result_co: ...


@dataclass(frozen=True)
class Source:
    """Where a target comes from."""

    name: str  # a TARGET, or with `command` a shell command that speaks the wire protocol
    command: bool = False
    trace: bool = False  # print the command's traffic
    step_timeout: float = math.inf  # for a command; the pool sets it
    # Given only to confirm one violation. A program then needs no first run, and starts cold.
    known_offers: Mapping[str, Offer] | None = None
    program: Program | None = None  # if the name is an agent.toml, a preset, or that of --run
    flags: tuple[str, ...] = ()  # --run and --resume-run, with their values

    @property
    def words(self) -> list[str]:
        """How to name it on a command line."""
        return list(self.flags) or (["--cmd", self.name] if self.command else [self.name])

    def load(self) -> Subject:
        if self.program is not None:
            from harnesscheck._targets.program.subject import ProgramSubject  # aiohttp loads late

            return ProgramSubject(self.program, self.step_timeout, self.known_offers)
        if self.command:
            return Remote(self.name, self.step_timeout, self.trace)
        return InProcess(load_target(self.name))

    def watched_for(self, step_timeout: float) -> float:
        """A worker times a command's steps itself, and says more of a stall than the pool can."""
        if self.program is not None:  # it is timed by its idleness, so this is only a last resort
            return 30 * step_timeout + (self.program.tool_timeout or 0)
        return 3 * step_timeout + 2 * TIME_TO_START if self.command else step_timeout


@dataclass(frozen=True)
class Hello:
    source: Source
    journal: str
    path: tuple[str, ...]


@dataclass(frozen=True)
class Order:
    job: Job[object]
    fatal: tuple[Lost, ...]


def main() -> None:
    # The pipes become ours alone: the target reads nothing, and what it prints goes to stderr.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable()
    if sys.platform != "win32":
        faulthandler.register(signal.SIGUSR1, all_threads=False)
    hello: Hello = pickle.load(requests)
    sys.path += [entry for entry in hello.path if entry not in sys.path]
    orders: queue.SimpleQueue[Order] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, orders), daemon=True).start()
    journal = Journal(hello.journal)
    subjects: list[Subject] = []

    def load() -> object:
        subjects.append(hello.source.load())
        gc.freeze()  # what has been imported stays, so no collection need look at it again
        return dict(subjects[0].offers)

    def work() -> object:
        order = orders.get()
        journal.fatal = order.fatal
        with blaming_the_facts() if hello.source.command else nullcontext():
            return order.job(SystemUnderTest.of(subjects[0], order.job.part, journal))

    with clock.shims():
        _reply(replies, load)
        while True:
            _reply(replies, work)


def _reply(replies: BinaryIO, compute: Callable[[], object]) -> None:
    try:
        result = compute()
    except (UsageError, AdapterError) as error:
        result = UsageError(explain(error))  # a traceback does not travel, so it goes as text
    replies.write(pickle.dumps(result))
    replies.flush()


def _listen(requests: BinaryIO, orders: "queue.SimpleQueue[Order]") -> None:
    try:
        while True:
            orders.put(pickle.load(requests))
    finally:  # The parent has gone. Go too, with any children, even if the target is spinning.
        if sys.platform != "win32" and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)
        os._exit(1)
