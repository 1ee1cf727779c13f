"""Running a user's handler, async or blocking, and taking its result or its failure."""

import asyncio
import contextvars
import copy
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeGuard

from harness_impl.dispatch._values import Attempt, Handler
from harness_spec import Json
from harness_spec.dispatch import Kind, TransientError

ATTEMPT: contextvars.ContextVar[Attempt] = contextvars.ContextVar("attempt")
_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


def current_attempt() -> Attempt:
    """Inside a handler: its tool, key and attempt number, to pass on to a payment API, say."""
    try:
        return ATTEMPT.get()
    except LookupError:
        raise RuntimeError("current_attempt() works only inside a tool's handler") from None


def awaitable(handler: Handler) -> Callable[[Json], Awaitable[object]]:
    return handler if _is_async(handler) else partial(_in_thread, handler)


def _is_async(handler: Handler) -> TypeGuard[Callable[[Json], Awaitable[object]]]:
    return any(map(inspect.iscoroutinefunction, (handler, type(handler).__call__)))


def kind_of(error: BaseException) -> Kind:
    if isinstance(error, TransientError):
        return Kind.TRANSIENT
    return Kind.TIMEOUT if isinstance(error, TimeoutError) else Kind.INTERNAL


def describe(error: BaseException) -> str:
    try:
        text = str.__str__(str(error))  # a subclass of str could still raise when it is formatted
    except BaseException:  # even a __str__ that exits must not cost the caller its envelope
        text = ""
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


async def _in_thread(handler: Handler, arguments: Json) -> object:
    """Returns only when the thread has, cancelled or not, so that the handler keeps its slot."""
    # A thread of its own: in a shared pool the attempt could queue while its timeout ran.
    pool = ThreadPoolExecutor(1, thread_name_prefix="tool")
    work = partial(contextvars.copy_context().run, _caught, handler, arguments)
    finished = asyncio.get_running_loop().run_in_executor(pool, work)
    pool.shutdown(wait=False)
    cancelled = False
    while not finished.done():
        try:
            await asyncio.wait([finished])
        except asyncio.CancelledError:
            cancelled = True
    result, error = finished.result()
    if error is not None:
        raise error
    if not inspect.isawaitable(result):
        return result
    # A plain function that returns a coroutine, such as a lambda: the work has yet to start.
    if not cancelled:
        return await result
    if inspect.iscoroutine(result):
        result.close()
    raise asyncio.CancelledError


def _caught(handler: Handler, arguments: Json) -> tuple[object, BaseException | None]:
    """A future cannot carry every exception: StopIteration would leave it pending for ever."""
    try:
        return handler(arguments), None
    except BaseException as error:
        return None, error


def copy_result(result: object) -> object:
    if type(result) in _IMMUTABLE:
        return result
    if type(result) is dict and _IMMUTABLE.issuperset(map(type, result.values())):
        return result.copy()
    try:
        return copy.deepcopy(result)
    except BaseException:  # an open file, say: to share it is better than to lose a finished call
        return result
