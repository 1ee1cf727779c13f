"""What a loop's adapter is handed, and what it gives back."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from harness_spec import Json


class HookAbort(Exception):
    """Raised by a `before_tool_call` hook, with a reason. Raise your loop's own in its place."""


class HookReview(Exception):
    """Raised by a `before_tool_call` hook that wants the call reviewed (feature `review`)."""


@dataclass(frozen=True, slots=True)
class Call:
    tool: str
    arguments: Json
    id: str = ""  # in a pull request, your loop's own id for it; it comes back with the result


@dataclass(frozen=True, slots=True)
class Step:
    name: str
    calls: Sequence[Call]  # at most one, unless you declare `batches`


@dataclass(frozen=True, slots=True)
class Result:
    call: Call
    value: Json = None
    error: str | None = None  # "internal", "schema" or "not_found"


@dataclass(frozen=True, slots=True)
class Limits:
    """None stands for no limit; in an extension, for nothing added."""

    turns: int | None = None
    tool_calls: int | None = None
    seconds: float | None = None


@dataclass(frozen=True, slots=True)
class Extension:
    """The same extension in two forms. Use the one that your loop takes."""

    added: Limits
    total: Limits


@dataclass(frozen=True, slots=True)
class Event:
    type: str
    data: Json = None  # the payload as it is now, without timestamps
    when: Json = None  # the timestamps, which are never compared


@dataclass(frozen=True, slots=True)
class PullRequest:
    reason: str  # "tool_call", "budget_exceeded", "review", "refusals" or "error"
    calls: Sequence[Call] = ()


@dataclass(frozen=True, slots=True)
class FinalResult:
    """The final result."""


class Hook(Protocol):
    def __call__(
        self, name: str = "", arguments: Json = None, message: str = "", value: Json = None
    ) -> None:
        """`name` is the step's, or for a call the tool's. `message` is what `on_error` is told.

        `value` is the result that `after_tool_call` is told (feature `result-values`).

        `before_tool_call` takes the call's arguments, and may edit them in place. Let any
        exception but `HookAbort` and `HookReview` through to your loop.
        """


@dataclass(frozen=True, slots=True)
class Setup:
    planner: Callable[[], Sequence[Step]]
    hooks: Sequence[tuple[str, Hook]]  # topic and subscriber; register them in this order
    limits: Limits
    moved: Callable[[], None]  # feature `every-state`: call it between any two changes of state
    log: Sequence[Event] | None  # feature `replay`: if it is given, rebuild the session from it


Reply: TypeAlias = PullRequest | FinalResult | Awaitable[PullRequest | FinalResult]


@dataclass(frozen=True, slots=True, kw_only=True)
class Session:
    """One session of your loop. Pass every input on, legal or not; raising is rejecting."""

    state: Callable[[], str]
    events: Callable[[], Iterable[Event]]  # the whole log
    run: Callable[[str], Reply]
    answer: Callable[[Sequence[Result]], Reply]  # one result for each call of the pull request
    resume: Callable[[Extension | None], Reply]
    decide: Callable[[Sequence[Call], bool], Reply] | None = None  # feature `review`
    close: Callable[[], object] | None = None  # feature `close`


Adapter: TypeAlias = Callable[[Setup], Session | Awaitable[Session]]
