"""An adapter builds an agent from the suite's model, tools and policy."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from harness_spec import JsonObject
from harness_spec._internal.agent import Call, Limits, Result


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
    """The reviewer's answer. `arguments` is set only where the reviewer has edited the call."""

    approved: bool
    arguments: JsonObject | None = None


@dataclass(frozen=True, kw_only=True)
class Setup:
    """One scenario's model, tools and policy. A setting is None unless you declared its feature."""

    # Give it the calls and results in the request's history. No calls back is a final answer.
    model: Callable[[Sequence[Call | Result]], Awaitable[Sequence[Call]]]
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


Adapter: TypeAlias = Callable[[Setup], Agent | Awaitable[Agent]]
