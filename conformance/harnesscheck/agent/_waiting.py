"""What one conversation waits for: requests, handlers, reviews and checks that a step answers."""

import asyncio
from collections.abc import Sequence
from typing import Generic, TypeVar

from harness_spec._internal.agent import Call, Decide, Finish, Fragment, Stop
from harnesscheck.agent._port import ModelError

_T = TypeVar("_T")


class Waiting(Generic[_T]):
    """Callers that wait for a step to answer them, oldest first."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._queue: list[tuple[int, asyncio.Future[_T]]] = []

    def __bool__(self) -> bool:
        self._queue = [waiter for waiter in self._queue if not waiter[1].done()]
        return bool(self._queue)

    def join(self, ref: int = 0) -> asyncio.Future[_T]:
        self._queue.append((ref, self._loop.create_future()))
        return self._queue[-1][1]

    def answer(self, value: _T, ref: int = 0) -> bool:
        for waiter, future in self._queue:
            if waiter == ref and not future.done():
                future.set_result(value)
                return True
        return False

    def forget(self) -> None:
        self._queue.clear()


class Request:
    """A model request. It is open until its reply has ended, or the agent has withdrawn it."""

    def __init__(self, streaming: bool) -> None:
        self.streaming, self.open, self.begun = streaming, True, False
        self.inbox: asyncio.Queue[Sequence[Call] | Fragment | Stop | ModelError] = asyncio.Queue()

    def send(self, fragments: Sequence[Fragment]) -> None:
        self.begun = True
        for fragment in fragments:
            self.inbox.put_nowait(fragment)

    def end(self, last: Sequence[Call] | Stop | ModelError) -> None:
        self.open = False
        self.inbox.put_nowait(last)


class Channel:
    """One conversation's line to the suite."""

    def __init__(self, number: int, loop: asyncio.AbstractEventLoop) -> None:
        self.number = number
        self.host: Channel | None = None  # whose callbacks it uses, if it shares that one's agent
        self.overlapped = False  # a second caller has joined this run
        self.reviews: Waiting[Decide] = Waiting(loop)
        self.handlers: Waiting[Finish] = Waiting(loop)
        self.guards: Waiting[None] = Waiting(loop)
        self.delegates: Waiting[tuple[Call, ...]] = Waiting(loop)
        self._requests: list[Request] = []

    @property
    def request(self) -> Request | None:
        """The one that the next reply goes to."""
        return next((request for request in self._requests if request.open), None)

    @property
    def waits(self) -> bool:
        return any((self.request, self.reviews, self.handlers, self.guards, self.delegates))

    def ask(self, streaming: bool) -> Request:
        """With one caller a new request replaces the last. With two, each may have one."""
        self._requests = [*(self._requests if self.overlapped else ()), Request(streaming)]
        return self._requests[-1]

    def start_run(self) -> None:
        self._requests, self.overlapped = [], False
        self.reviews.forget()
        self.delegates.forget()
