"""A dispatch scenario's set-up, its steps, and the facts that they give rise to."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import TypeAlias

from harness_spec._codec import Tagged, added
from harness_spec._faults import MAX_TIMES, PLAIN, Environment, Failure
from harness_spec._json import Json, JsonObject


class Manner(StrEnum):
    """How a handler takes a cancel."""

    COOPERATIVE = "cooperative"  # it exits at once
    STUBBORN = "stubborn"  # it notices, and runs on
    BLOCKING = "blocking"  # it blocks a thread, and never notices


class Ending(StrEnum):
    """How a handler exits."""

    RETURNS = "returns"  # {"attempt": its number}
    RETURNS_LIST = "returns_list"  # [{"attempt": its number}]
    RETURNS_NULL = "returns_null"
    TRANSIENT = "transient"
    CRASHES = "crashes"  # with an error that is neither transient nor a timeout
    OWN_TIMEOUT = "own_timeout"  # with the language's timeout error
    CANCELLED = "cancelled"


def result_of(ending: Ending, attempt: int, value: Json = None) -> Json:
    """What a handler that ends so returns. A `value` stands in for the attempt's mark."""
    mark: Json = {"attempt": attempt} if value is None else value
    return mark if ending is Ending.RETURNS else [mark] if ending is Ending.RETURNS_LIST else None


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool to register. Its handler runs until a `finish` step or a cancel ends it."""

    name: str
    schema: JsonObject
    idempotent: bool = False
    manner: Manner = Manner.COOPERATIVE


@dataclass(frozen=True, slots=True)
class Setup:
    """The dispatcher's settings. A limit that is null is not set."""

    tools: tuple[ToolSpec, ...]
    max_attempts: int
    timeout_ms: int
    key_lifetime_ms: int
    slack_ms: int  # for the judge: how far off a timer may be
    concurrency: int | None = None
    call_budget: int | None = None
    deadline_ms: int | None = None
    environment: Environment = added(PLAIN)  # feature `environment`
    durable: bool = added(False)  # feature `durable-keys`: two dispatchers share one store

    def __post_init__(self) -> None:
        for name in ("max_attempts", "timeout_ms", "key_lifetime_ms", "concurrency", "deadline_ms"):
            if getattr(self, name) is not None and getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1")
        if min(self.slack_ms, self.call_budget or 0) < 0:
            raise ValueError("slack_ms and call_budget must not be negative")
        if len({tool.name for tool in self.tools}) < len(self.tools):
            raise ValueError("two tools have the same name")

    def with_manner(self, manner: Manner) -> "Setup":
        return replace(self, tools=tuple(replace(tool, manner=manner) for tool in self.tools))


@dataclass(frozen=True, slots=True)
class Submit(Tagged):
    """Start a call, unless its number is taken. `valid`: the arguments fit the tool's schema.

    With `turns`, here and in the next two steps, only that many turns of the event loop pass
    before the next step, and no `idle` is recorded.

    `times` and `together` stand only in saved scenarios: the suite sends that many plain steps.
    """

    call: int
    tool: str
    arguments: JsonObject
    key: str | None = None
    valid: bool = True
    turns: int | None = None
    times: int = added(1)  # calls, whose numbers, amounts and keys count up
    together: bool = added(False)  # otherwise each has returned before the next is made
    second: bool = added(False)  # in a durable set-up: it goes to the second dispatcher

    def __post_init__(self) -> None:
        if not 1 <= self.times <= MAX_TIMES:
            raise ValueError(f"times must be from 1 to {MAX_TIMES}")


@dataclass(frozen=True, slots=True)
class Finish(Tagged):
    """End a running handler: the oldest, or newest, with this call's tool and arguments.

    If `call` is null, any handler will do. One that was told to finish no longer counts. With the
    feature `faults`, it returns `value` or raises `error` if that is given.
    """

    call: int | None
    ending: Ending = Ending.RETURNS
    newest: bool = False
    turns: int | None = None
    value: Json = added(None)
    error: Failure | None = added(None)

    def __post_init__(self) -> None:
        if self.ending is Ending.CANCELLED:
            raise ValueError("a handler cannot be told to end as cancelled")


@dataclass(frozen=True, slots=True)
class Cancel(Tagged):
    """The caller cancels, if it is still waiting."""

    call: int
    turns: int | None = None


@dataclass(frozen=True, slots=True)
class Advance(Tagged):
    """Let `ms` pass. With `until_fact`, stop at the first instant at which something happens.

    With `stall` (feature `environment`), nothing runs until the time has passed.
    """

    ms: int
    until_fact: bool = False
    stall: bool = added(False)

    def __post_init__(self) -> None:
        if self.ms < 0:
            raise ValueError("time cannot run backwards")


@dataclass(frozen=True, slots=True)
class Restart(Tagged):
    """In a durable set-up: the process dies, with no clean-up, and both dispatchers are rebuilt."""


@dataclass(frozen=True, slots=True)
class Submitted(Tagged):
    """A `submit` step took effect. `at` is in milliseconds since the scenario began."""

    at: int
    call: int
    tool: str
    arguments: JsonObject
    key: str | None
    valid: bool


@dataclass(frozen=True, slots=True)
class Started(Tagged):
    """A handler was entered. Attempts are numbered from 1, across all calls."""

    at: int
    attempt: int
    tool: str
    arguments: Json


@dataclass(frozen=True, slots=True)
class Interrupted(Tagged):
    """A cancel reached a running handler, for the first time."""

    at: int
    attempt: int


@dataclass(frozen=True, slots=True)
class Exited(Tagged):
    """A handler returned or raised."""

    at: int
    attempt: int
    ending: Ending
    value: Json = added(None)  # these two as in the `finish` step
    error: Failure | None = added(None)


@dataclass(frozen=True, slots=True)
class Cancelled(Tagged):
    """A `cancel` step took effect. How that call then ends is not recorded."""

    at: int
    call: int


@dataclass(frozen=True, slots=True)
class Answered(Tagged):
    """A call got its envelope. `kind` is null for a success, and `attempts` if none are counted."""

    at: int
    call: int
    kind: str | None
    attempts: int | None
    result: Json = None
    code: int | None = None


@dataclass(frozen=True, slots=True)
class Raised(Tagged):
    """A call ended in an exception instead of an envelope."""

    at: int
    call: int
    error: str


@dataclass(frozen=True, slots=True)
class Restarted(Tagged):
    """A `restart` step took effect. Nothing more is recorded of any earlier call or attempt."""

    at: int


@dataclass(frozen=True, slots=True)
class Idle(Tagged):
    """The last fact of a step: nothing more happens until the next step, or until time passes."""

    at: int


Step: TypeAlias = Submit | Finish | Cancel | Advance | Restart
Fact: TypeAlias = (
    Submitted | Started | Interrupted | Exited | Cancelled | Answered | Raised | Restarted | Idle
)
