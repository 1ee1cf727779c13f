"""Set-ups, steps and facts of the agent part. Times are milliseconds since the scenario began.

Every tool takes the integers `ref` and `amount`. The suite gives each call a `ref` of its own, by
which a handler's entry is traced to its call; where `ref` is missing or no integer, it counts as 0.
`amount` decides what the guard and the hooks do.

Each step runs until the agent is idle. If a run is then under way but waits for no reply, review or
handler, time passes until it does or has ended, as for a back-off. Ten silent minutes are a `hung`.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from harness_spec._codec import Tagged
from harness_spec._json import Json, JsonObject

FILLER = "~"
LONG_OUTPUT = 2_000


def receipt(ref: int) -> str:
    """What a handler returns."""
    return f"receipt-{ref}."


def ref_of(arguments: object) -> int:
    ref = arguments.get("ref") if isinstance(arguments, dict) else None
    return ref if type(ref) is int else 0


@dataclass(frozen=True, slots=True)
class Tool:
    """A tool to register. Its handler checks nothing, and waits for a `finish` step."""

    name: str
    schema: JsonObject
    idempotent: bool = False
    needs_approval: bool = False


@dataclass(frozen=True, slots=True)
class Limits:
    """The most tool calls and model requests, resumes included. Null is no limit."""

    tool_calls: int | None = None
    model_requests: int | None = None


@dataclass(frozen=True, slots=True)
class Guard:
    """Raises if `amount` is `crashes_on`, denies an integer over `max_amount`, else allows."""

    max_amount: int
    crashes_on: int


@dataclass(frozen=True, slots=True)
class Rewrite:
    """A hook that runs before a call replaces this `amount` with `to`."""

    amount: int
    to: Json


@dataclass(frozen=True, slots=True)
class Setup:
    """The tools and the policy. What is null or empty is not to be configured."""

    tools: tuple[Tool, ...]
    limits: Limits = Limits()
    guard: Guard | None = None
    rewrites: tuple[Rewrite, ...] = ()
    after_hook_crashes_on: int | None = None  # the `amount` on which the hook after a call raises
    timeout_ms: int | None = None
    max_attempts: int | None = None
    concurrency: int | None = None
    output_cap: int | None = None  # characters


@dataclass(frozen=True, slots=True)
class Call(Tagged):
    """A tool call as a model makes it. `arguments` is JSON text, which may be broken."""

    id: str
    tool: str
    arguments: str


@dataclass(frozen=True, slots=True)
class Result(Tagged):
    """What the model is told of the call with this id, be it a result, an error or a refusal."""

    id: str
    text: str


class Outcome(StrEnum):
    """How an attempt ends."""

    OK = "ok"  # returns "receipt-REF."
    LONG = "long"  # returns the same, followed by 2,000 "~"
    TRANSIENT = "transient"  # raises the target's transient error
    TIMEOUT = "timeout"  # raises the language's own timeout error
    CRASH = "crash"  # raises any other error
    CANCELLED = "cancelled"  # the agent cancelled it, and it stopped at once; never in a step


class Start(StrEnum):
    """What begins a run."""

    PROMPT = "prompt"
    RESUME = "resume"
    RESTART = "restart"


@dataclass(frozen=True, slots=True)
class Prompt(Tagged):
    """Unless a run is under way, start one with a new user message in the same conversation."""


@dataclass(frozen=True, slots=True)
class Reply(Tagged):
    """Answer the latest model request, if it waits: with these calls, or if none a final answer."""

    calls: tuple[Call, ...] = ()


@dataclass(frozen=True, slots=True)
class Finish(Tagged):
    """End the oldest running attempt with this `ref`."""

    ref: int
    outcome: Outcome = Outcome.OK

    def __post_init__(self) -> None:
        if self.outcome is Outcome.CANCELLED:
            raise ValueError("only the agent cancels an attempt")


@dataclass(frozen=True, slots=True)
class Decide(Tagged):
    """Answer the oldest waiting review with this `ref`. An `amount` that is not null is an edit."""

    ref: int
    approved: bool
    amount: Json = None


@dataclass(frozen=True, slots=True)
class Advance(Tagged):
    """Let time pass."""

    ms: int

    def __post_init__(self) -> None:
        if self.ms < 0:
            raise ValueError("time cannot run backwards")


@dataclass(frozen=True, slots=True)
class Cancel(Tagged):
    """Cancel the run that is under way."""


@dataclass(frozen=True, slots=True)
class Resume(Tagged):
    """If the last run ended short of a final answer, go on, each limit raised by `extra`."""

    extra: int = 0

    def __post_init__(self) -> None:
        if self.extra < 0:
            raise ValueError("a limit cannot be lowered")


@dataclass(frozen=True, slots=True)
class Restart(Tagged):
    """During a run, take the checkpoint, drop the agent unheard, rebuild it from that, resume."""


Step: TypeAlias = Prompt | Reply | Finish | Decide | Advance | Cancel | Resume | Restart


@dataclass(frozen=True, slots=True)
class RunStarted(Tagged):
    """A run begins under these limits. Requests and reviews that still waited are forgotten."""

    at_ms: int
    by: Start
    limits: Limits


@dataclass(frozen=True, slots=True)
class RunEnded(Tagged):
    """Control is back with the caller. `error` describes the exception, if there was one."""

    at_ms: int
    error: str | None = None


@dataclass(frozen=True, slots=True)
class ModelAsked(Tagged):
    """A model request, with the calls and results in its history, in order."""

    at_ms: int
    shown: tuple[Call | Result, ...]


@dataclass(frozen=True, slots=True)
class ModelReplied(Tagged):
    """A `reply` step found a request waiting."""

    at_ms: int
    calls: tuple[Call, ...]


@dataclass(frozen=True, slots=True)
class ReviewAsked(Tagged):
    """The reviewer is asked about a call."""

    at_ms: int
    ref: int


@dataclass(frozen=True, slots=True)
class Reviewed(Tagged):
    """A `decide` step found its review waiting."""

    at_ms: int
    ref: int
    approved: bool
    amount: Json = None


@dataclass(frozen=True, slots=True)
class HookRewrote(Tagged):
    """The hook before a call replaced its amount with this one."""

    at_ms: int
    ref: int
    amount: Json


@dataclass(frozen=True, slots=True)
class HookCrashed(Tagged):
    """The hook after a call raised."""

    at_ms: int
    ref: int


@dataclass(frozen=True, slots=True)
class AttemptStarted(Tagged):
    """A handler was entered. Attempts are numbered from 1 through the whole scenario."""

    at_ms: int
    attempt: int
    tool: str
    arguments: Json


@dataclass(frozen=True, slots=True)
class AttemptEnded(Tagged):
    """A handler is about to exit. Attempts that a restart dropped never end."""

    at_ms: int
    attempt: int
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class CancelRequested(Tagged):
    """A `cancel` step found a run under way."""

    at_ms: int


@dataclass(frozen=True, slots=True)
class Waited(Tagged):
    """An `advance` step is over. It follows whatever happened meanwhile."""

    at_ms: int
    ms: int


@dataclass(frozen=True, slots=True)
class Hung(Tagged):
    """The run has long waited for nothing that the suite could give it. Recorded once a run."""

    at_ms: int


Fact: TypeAlias = (
    RunStarted
    | RunEnded
    | ModelAsked
    | ModelReplied
    | ReviewAsked
    | Reviewed
    | HookRewrote
    | HookCrashed
    | AttemptStarted
    | AttemptEnded
    | CancelRequested
    | Waited
    | Hung
)
