"""What goes into the dispatcher, and what comes out."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from inspect import isasyncgenfunction, iscoroutinefunction, isgeneratorfunction
from typing import Any, NamedTuple, Protocol, TypeAlias

from harness_impl.dispatch._settings import check_count, check_seconds
from harness_spec import Json, JsonObject
from harness_spec.dispatch import CODES, Kind

# The schema, not the type checker, vouches for the arguments: a handler may name any type for them.
Handler: TypeAlias = Callable[[Any], object]
KeyOf: TypeAlias = Callable[[Any], str | None]

UNKNOWN = "the outcome is unknown"


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool. Its handler takes one argument: its own copy of the call's arguments.

    A handler that is not `async def` runs in a thread of its own, and a coroutine that it returns
    is awaited. It raises `TransientError` to ask for a retry. Its result may be any value.

    The arguments must be JSON, nested at most 100 deep. `schema` is checked at registration. It is
    Draft 2020-12 unless its `$schema` names an earlier draft. `format` is not enforced, and a
    `$ref` to a file or a URL is refused without being read.

    `key` takes the validated arguments and returns the text that identifies the action. The call's
    key is then `TOOL:TEXT`, or stays its own if the function returns None. If the function raises,
    or the key is in use with other arguments, the call gets a `schema` error and does not run.
    """

    name: str
    handler: Handler
    schema: JsonObject | bool = field(default_factory=lambda: {"type": "object"})
    _: KW_ONLY
    idempotent: bool = False
    timeout: float | None = None  # seconds for each attempt; None takes the dispatcher's
    description: str = ""
    key: KeyOf | None = None  # from valid arguments to the key that stands in for the call's own

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ValueError(f"a tool's name must be text that is not empty, not {self.name!r}")
        if not callable(self.handler):
            raise TypeError(f"the handler of {self.name!r} must be callable, not {self.handler!r}")
        if isgeneratorfunction(self.handler) or isasyncgenfunction(self.handler):
            raise TypeError(f"the handler of {self.name!r} yields, so its body would never run")
        if not isinstance(self.idempotent, bool):  # "false" is truthy, and would allow retries
            raise TypeError(
                f"idempotent of {self.name!r} must be True or False, not {self.idempotent!r}"
            )
        if self.timeout is not None:
            check_seconds(f"the timeout of {self.name!r}", self.timeout)
        if self.key is not None and (not callable(self.key) or iscoroutinefunction(self.key)):
            raise TypeError(f"the key of {self.name!r} must be a plain function of its arguments")


@dataclass(frozen=True, slots=True)
class Call:
    """A request for `submit` or `gather`. See `Dispatcher.dispatch` for what the fields mean."""

    tool: str
    arguments: Json
    _: KW_ONLY
    key: str | None = None
    timeout: float | None = None
    deadline: float | None = None
    attempts_made: int = 0  # by an earlier process, whose retries this call takes up

    def __post_init__(self) -> None:
        check_options(self.key, self.timeout, self.deadline)
        if self.attempts_made != 0:
            check_count("attempts_made", self.attempts_made, least=0)


def check_options(key: object, timeout: object, deadline: object) -> None:
    if key is not None and not isinstance(key, str):
        raise TypeError(f"a key must be text, not {key!r}")
    if timeout is not None:
        check_seconds("timeout", timeout)
    if deadline is not None:
        check_seconds("deadline", deadline)


@dataclass(frozen=True, slots=True)
class Ok:
    result: object
    attempts: int


@dataclass(frozen=True, slots=True)
class Error:
    kind: Kind
    message: str
    attempts: int = 0
    outcome_unknown: bool = False  # a handler was entered, and may have committed

    @property
    def code(self) -> int:
        """The JSON-RPC error code."""
        return CODES[self.kind]


Envelope: TypeAlias = Ok | Error


class Failure(NamedTuple):
    """Why something failed. With the call's count of attempts and its doubt, it makes an Error."""

    kind: Kind
    message: str
    name: str = ""  # what a session calls it, if not by its kind


Cause: TypeAlias = Ok | Failure
KEY_CONFLICT = Failure(Kind.SCHEMA, "the key is in use for another tool or other arguments")


class Attempt(NamedTuple):
    """One entry into a handler. `number` counts from 1."""

    tool: str
    key: str | None
    number: int


class Load(NamedTuple):
    """Slots in use, attempts that wait for one, and keys held."""

    running: int
    queued: int
    keys: int


class Observer(Protocol):
    """Told of every attempt, on the event loop's thread."""

    def attempt_started(self, attempt: Attempt, /) -> None:
        """Called before the handler is entered. If this raises, the handler is not entered."""

    def attempt_ended(self, attempt: Attempt, outcome: Envelope, /) -> None:
        """Called once for each attempt that started: when it exits, times out or is abandoned."""
