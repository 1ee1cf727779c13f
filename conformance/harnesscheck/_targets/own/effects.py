"""Replaces the user's effectful functions with stand-ins, for the rest of this process.

It swaps a function's code, not its name. So a reference taken earlier, as by a tool object, cannot
reach the real effect, and a decorator that retries stays in place to be judged. The code is never
put back: a thread that outlives its scenario might still call it.
"""

import inspect
import pkgutil
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from types import FunctionType
from typing import Protocol

from harnesscheck._core.errors import AdapterError


class Receiver(Protocol):
    def wait(self, function: FunctionType, given: Mapping[str, object]) -> Awaitable[object]: ...

    def block(self, function: FunctionType, given: Mapping[str, object]) -> object: ...


_receiver: ContextVar[Receiver] = ContextVar("harnesscheck.effects")
_latest: list[Receiver] = []  # for a thread that has not inherited its conversation's context
_replaced: set[FunctionType] = set()


def receive_with(receiver: Receiver) -> None:
    """From now on, in this task and in those that it starts."""
    _receiver.set(receiver)
    _latest[:] = [receiver]


def function_of(effect: str | Callable[..., object]) -> FunctionType:
    """The function beneath its decorators."""
    try:
        found = pkgutil.resolve_name(effect) if isinstance(effect, str) else effect
    except (ImportError, AttributeError, ValueError) as error:
        raise AdapterError(f"cannot patch {effect}: {error}") from None
    found = inspect.unwrap(getattr(found, "__func__", found)) if callable(found) else found
    found = getattr(found, "__func__", found)
    if not isinstance(found, FunctionType):
        raise AdapterError(f"cannot patch {effect!s:.80}: it is not a Python function")
    if inspect.isgeneratorfunction(found) or inspect.isasyncgenfunction(found):
        raise AdapterError(f"cannot patch {found.__qualname__}, which yields: name what it calls")
    return found


def stand_in_for(function: FunctionType) -> None:
    if function in _replaced:
        return
    signature = vars(function)["__signature__"] = inspect.signature(function)
    waits = inspect.iscoroutinefunction(function)

    def report(args: tuple[object, ...], kwargs: Mapping[str, object]) -> object:
        given: dict[str, object] = {}
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            if signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD:
                given |= value
            elif name not in ("self", "cls"):
                given[name] = value
        receiver = _receiver.get(None) or _latest[0]
        return (receiver.wait if waits else receiver.block)(function, given)

    # New code must have as many free variables as the function's closure has cells.
    cells = [f"cell{n}" for n in range(len(function.__closure__ or ()))]
    source = f"""def outer({", ".join(cells)}):
    {"async " * waits}def stand_in(*args, _harnesscheck, **kwargs):
        [{", ".join(cells)}] if args is None else None
        return {"await " * waits}_harnesscheck(args, kwargs)
    return stand_in.__code__"""
    made: dict[str, FunctionType] = {}
    exec(source, {}, made)
    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_harnesscheck": report}
    function.__code__ = made["outer"](*cells)
    _replaced.add(function)
