"""An adapter is called afresh for every scenario, with a Setup, and returns a Dispatch."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from harness_spec import Json


@dataclass(frozen=True, slots=True)
class Tool:
    """Register it as it is. A handler takes the arguments as one dict, or as keywords."""

    name: str
    schema: dict[str, Json]
    idempotent: bool
    timeout: float  # seconds for each attempt
    handler: Callable[..., Awaitable[Json]]
    blocking: bool  # register `blocking_handler` instead; only with `blocking` or `sync` declared
    blocking_handler: Callable[..., Json]


@dataclass(frozen=True, slots=True)
class Setup:
    """A setting for a feature that you do not declare is harmless, and may be ignored."""

    tools: tuple[Tool, ...]
    max_attempts: int  # the first included
    timeout: float  # the same as every tool's
    concurrency: int
    key_lifetime: float  # seconds
    call_budget: int | None
    deadline: float | None  # seconds for a whole call
    # With `durable-keys`: a folder that is empty when the scenario begins, and the same for every
    # dispatcher built in it. If None, the dispatcher must share its keys with no other.
    store: Path | None = None


@dataclass(frozen=True, slots=True)
class Call:
    """One call, with its idempotency key or None.

    Two keys, or two tool names, are equal only if they are the same string: case, spaces and
    Unicode form all count. Arguments are compared as JSON: the order of an object's members does
    not count, the order of an array does, and `true` is not `1`. The suite's handlers never change
    their arguments, so a retry may be given the same object.
    """

    tool: str
    arguments: dict[str, Json]
    key: str | None


@dataclass(frozen=True, slots=True)
class Ok:
    result: object
    attempts: int | None  # None if your dispatcher keeps no count


@dataclass(frozen=True, slots=True)
class Error:
    kind: str  # a value of `harness_spec.dispatch.Kind`
    message: str
    attempts: int | None
    code: int | None = None


Envelope: TypeAlias = Ok | Error
# A plain function only with the feature `sync`: each call then gets a thread.
Dispatch: TypeAlias = Callable[[Call], Awaitable[Envelope] | Envelope]
Adapter: TypeAlias = Callable[[Setup], Dispatch | Awaitable[Dispatch]]
