"""From where in a target's own code a fact came about, such as the start of a second attempt.

A handler mostly runs in a task or a thread of its own, whose stack shows nothing of who started
it. So each task inherits the stack of its creation. That is slow, and done only for the last run
of a counterexample.
"""

import asyncio
import contextvars
import linecache
import sys
import threading
import traceback
from collections.abc import Callable, Coroutine, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from harnesscheck._core.own_code import OwnCode

_T = TypeVar("_T")

_MOST_PLACES = 3


@dataclass(frozen=True, slots=True, order=True)
class Place:
    file: str
    line: int
    function: str
    text: str

    @classmethod
    def at(cls, file: str, line: int, function: str) -> Self:
        """The file is named from the working directory, if it lies there."""
        path, here = Path(file), Path.cwd()
        name = (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()
        return cls(name, line, function, linecache.getline(file, line).strip())

    def __str__(self) -> str:
        return f"{self.file}:{self.line} in {self.function}: {self.text}"


@dataclass
class Origins:
    own: OwnCode | None
    _places: dict[int, tuple[object, tuple[Place, ...]]] = field(default_factory=dict)

    def of(self, fact: object) -> tuple[Place, ...]:
        """The innermost first."""
        return self._places.get(id(fact), (None, ()))[1]

    def note(self, fact: object) -> None:
        self._places[id(fact)] = fact, self.here()  # holding the fact keeps its id unique

    def here(self) -> tuple[Place, ...]:
        places = []
        for frame, line in traceback.walk_stack(sys._getframe()):
            code = frame.f_code
            if code is asyncio.Handle._run.__code__:
                break  # further out is the event loop, and whoever called the suite
            if self.own is not None and self.own.includes(file := code.co_filename):
                places.append(Place.at(file, line, code.co_name))
        else:
            places = places if _in_a_thread() else []
        return (*places, *_inherited.get(()))[:_MOST_PLACES]


_inherited = contextvars.ContextVar[tuple[Place, ...]]("inherited")
_active: list[Origins] = []


@contextmanager
def locating(own: OwnCode | None) -> Iterator[Origins]:
    """Without any own code, nothing is noted."""
    if own is None:
        yield Origins(None)
        return
    _active.append(origins := Origins(own))
    try:
        yield origins
    finally:
        _active.pop()


def note(fact: object) -> None:
    if _active:
        _active[-1].note(fact)


def follow_tasks(loop: asyncio.AbstractEventLoop) -> None:
    if _active:
        loop.set_task_factory(_make_task)


def carried(work: Callable[[], _T]) -> Callable[[], _T]:
    """`work`, for another thread to run."""
    return partial(_marked(contextvars.Context()).run, work) if _active else work


def _marked(context: contextvars.Context) -> contextvars.Context:
    if _active:
        context.run(_inherited.set, _active[-1].here())
    return context


def _make_task(
    loop: asyncio.AbstractEventLoop,
    coroutine: Coroutine[object, object, _T] | Generator[object, None, _T],
    /,
    context: contextvars.Context | None = None,
    **options: object,
) -> asyncio.Task[_T]:
    make: Callable[..., asyncio.Task[_T]] = asyncio.Task
    context = context if context is not None else _marked(contextvars.copy_context())
    return make(coroutine, loop=loop, context=context, **options)


def _in_a_thread() -> bool:
    """In the suite's own thread, what is recorded outside the loop is a step's doing."""
    return threading.current_thread() is not threading.main_thread()
