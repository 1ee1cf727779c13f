"""An adapter builds an agent from the suite's model, tools and policy."""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ParamSpec, Protocol, TypeAlias, TypeVar

from harness_spec import JsonObject
from harness_spec._internal.agent import Call, Fragment, Limits, Message, Result, Stop

_T = TypeVar("_T")
_P = ParamSpec("_P")

History: TypeAlias = Sequence[Call | Result | Message]


class ModelError(Exception):
    """A model request failed. `status` is the HTTP status, or None if the reply had begun."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class _Blocking(Protocol):
    def __call__(self, function: Callable[_P, Awaitable[_T]], /) -> Callable[_P, _T]: ...


def _no_scenario(function: Callable[_P, Awaitable[_T]], /) -> Callable[_P, _T]:
    raise RuntimeError("only a Setup that the suite has made can block")


def _no_folder() -> Path:
    raise RuntimeError("only a Setup that the suite has made has a folder")


@dataclass(frozen=True, kw_only=True)
class Tool:
    """Register either `handler` with `schema`, or `function`. Neither validates anything."""

    name: str
    description: str
    schema: JsonObject
    handler: Callable[[JsonObject], Coroutine[object, object, str]]
    # The same handler as a named, annotated function, for frameworks that read signatures.
    function: Callable[..., Coroutine[object, object, str]]
    idempotent: bool
    needs_approval: bool


@dataclass(frozen=True)
class Review:
    """The reviewer's answer. `arguments` and `tool` are set only where they were edited."""

    approved: bool
    arguments: JsonObject | None = None
    tool: str | None = None


@dataclass(frozen=True, kw_only=True)
class Setup:
    """One scenario's model, tools and policy. A setting is None unless you declared its feature."""

    # Give it the calls and results in the request's history. No calls back is a final answer.
    model: Callable[[History], Awaitable[Sequence[Call]]]
    tools: Sequence[Tool]
    transient: type[Exception]  # what handlers raise for "nothing was committed, try again"
    # The reviewer, the guard and the hooks take a tool's name and a call's arguments.
    review: Callable[[str, JsonObject], Awaitable[Review]]
    guard: Callable[[str, JsonObject], bool] | None  # True allows; it may raise
    before_call: Callable[[str, JsonObject], JsonObject] | None  # returns the arguments to use
    after_call: Callable[[str, JsonObject], None] | None  # after a success; it may raise
    limits: Limits
    timeout: float | None  # seconds for each attempt
    max_attempts: int | None  # the first included
    concurrency: int | None
    output_cap: int | None  # characters
    checkpoint: object  # after a restart, what `Agent.checkpoint` returned; else None
    # In place of `model`: fragments, then `Stop.DONE` or `Stop.TOKEN_LIMIT` unless it is cut short.
    stream: Callable[[History], AsyncIterator[Fragment | Stop]] | None = None
    async_guard: Callable[[str, JsonObject], Awaitable[bool]] | None = None  # in place of `guard`
    # If set, add a tool "delegate" that runs a sub-agent with this model and the same tools.
    delegate_model: Callable[[History], Awaitable[Sequence[Call]]] | None = None
    # Turns one of the async functions above into one that a synchronous agent's thread can call.
    blocking: _Blocking = _no_scenario
    # Gives an empty folder for this conversation. What is written there survives a restart.
    folder: Callable[[], Path] = _no_folder

    @property
    def idempotent(self) -> list[str]:
        """The names of the tools that are safe to repeat."""
        return [tool.name for tool in self.tools if tool.idempotent]

    @property
    def needs_approval(self) -> list[str]:
        """The names of the tools that may run only once `review` has approved."""
        return [tool.name for tool in self.tools if tool.needs_approval]


@dataclass(frozen=True, kw_only=True)
class Agent:
    """One conversation with an agent. Let its exceptions through: ending a run may be legal."""

    # Send a user message, and return when the agent is done. A cancel cancels this coroutine.
    run: Callable[[str], Awaitable[object]]
    # Go on with no new message, under these limits. For `resume`, `recover` and `restore`.
    resume: Callable[[Limits], Awaitable[object]] | None = None
    # A copy of what would survive if the process died now. For `restore`.
    checkpoint: Callable[[], object] | None = None
    # Free files and connections. It is called last, when every task has been cancelled.
    close: Callable[[], object] | None = None
    # Another conversation with this same agent. Without it, the adapter is called again.
    new_conversation: "Callable[[], Agent | Awaitable[Agent]] | None" = None


Adapter: TypeAlias = Callable[[Setup], Agent | Awaitable[Agent]]
