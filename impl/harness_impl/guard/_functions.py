"""The guard around a plain function, under a key that its arguments give."""

import dataclasses
import inspect
import json
from collections.abc import Awaitable, Callable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import wraps
from pathlib import PurePath
from typing import ParamSpec, TypeVar, cast
from uuid import UUID

from harness_impl.guard._once import NotRun, Once, Recalled
from harness_spec import JsonObject

_P = ParamSpec("_P")
_T = TypeVar("_T")


def guarded(
    once: Once, function: Callable[_P, _T], key: Callable[..., object], name: str | None
) -> Callable[_P, _T]:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function!r} yields, so its work is not over when it returns")
    signature, tool = inspect.signature(function), name or function.__name__
    wanted = list(inspect.signature(key).parameters)
    if strangers := [parameter for parameter in wanted if parameter not in signature.parameters]:
        raise TypeError(
            f"the key of {tool} takes {strangers[0]!r}, but {tool} has no such parameter"
        )

    def call(*args: _P.args, **kwargs: _P.kwargs) -> tuple[str, JsonObject, str]:
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        value = key(**{parameter: bound.arguments[parameter] for parameter in wanted})
        if isinstance(value, bool) or not isinstance(value, str | int | UUID) or value == "":
            raise NotRun(f"the key of {tool} must be text, a whole number or a UUID, not {value!r}")
        return tool, json.loads(json.dumps(bound.arguments, default=_plain)), f"{tool}:{value}"

    def result_of(outcome: object) -> _T:
        return cast(_T, outcome.value if isinstance(outcome, Recalled) else outcome)

    @wraps(function)
    async def awaiting(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        def work() -> Awaitable[object]:
            return cast(Awaitable[object], function(*args, **kwargs))

        return result_of(await once.run(*call(*args, **kwargs), work))

    @wraps(function)
    def blocking(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        def work() -> _T:
            result = function(*args, **kwargs)
            if inspect.iscoroutine(result):
                result.close()
                raise TypeError(f"{tool} returns a coroutine: define it with `async def`")
            return result

        return result_of(once.run_blocking(*call(*args, **kwargs), work))

    return cast(Callable[_P, _T], awaiting if inspect.iscoroutinefunction(function) else blocking)


def _plain(value: object) -> object:
    """Data counts towards "the same call". A client, `self` or a run's context does not."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, Decimal | UUID | date | time | timedelta | PurePath | bytes):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    if not type(value).__module__.startswith(_FRAMEWORKS):
        if callable(dump := getattr(value, "model_dump", None)):
            return dump()
        if dataclasses.is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return f"<{type(value).__name__}>"


# Their contexts are dataclasses that differ from one call to the next.
_FRAMEWORKS = ("agents.", "langchain.", "langchain_core.", "langgraph.", "pydantic_ai.")
