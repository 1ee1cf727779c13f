"""Set-ups, steps and facts of the agent part. Times are milliseconds since the scenario began.

Every tool takes the integers `ref` and `amount`. The suite gives each call a `ref` of its own, by
which a handler's entry is traced to its call; where `ref` is missing or no integer, it counts as 0.
`amount` decides what the guard and the hooks do.

Each step runs until the agent is idle. If a run is then under way but waits for no reply, review or
handler, time passes until it does or has ended, as for a back-off. Ten silent minutes are a `hung`.

What spec 1.1 added names its feature, and is sent only to a target that declares that feature.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

from harness_spec._codec import Tagged, added
from harness_spec._faults import Failure
from harness_spec._json import Json, JsonObject

FILLER = "~"
LONG_OUTPUT = 2_000
DELEGATE = "delegate"  # the tool that starts a sub-agent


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
    # With `edit-tool`: the tools that it denies whatever the amount.
    denied_tools: tuple[str, ...] = added(())
    # With `slow-guard`: it answers only at an `answer_guard` step.
    slow: bool = added(False)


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
    # With `delegate`: the agent has one more tool, "delegate", which runs a sub-agent.
    delegate: bool = added(False)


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


@dataclass(frozen=True, slots=True)
class Message(Tagged):
    """With `messages`: a message of the "user" or the "assistant" that holds no call or result."""

    role: str
    text: str = ""


@dataclass(frozen=True, slots=True)
class Fragment:
    """A piece of a streamed call. The first piece of each `index` has its `id` and `tool`."""

    index: int
    text: str = ""  # the next characters of its arguments
    id: str = ""
    tool: str = ""


class Stop(StrEnum):
    """How a streamed reply ends."""

    DONE = "done"
    TOKEN_LIMIT = "token_limit"
    NO_REASON = "no_reason"  # the stream closes cleanly, with no finish reason
    CUT = "cut"  # the connection drops
    ERROR = "error"  # the provider sends an error event


class Outcome(StrEnum):
    """How an attempt ends."""

    OK = "ok"  # returns "receipt-REF."
    LONG = "long"  # returns the same, followed by 2,000 "~"
    TRANSIENT = "transient"  # raises the target's transient error
    TIMEOUT = "timeout"  # raises the language's own timeout error
    CRASH = "crash"  # raises any other error
    CANCELLED = "cancelled"  # the agent cancelled it, and it stopped at once; never in a step
    # With `extended-steps`:
    EMPTY = "empty"  # returns ""
    LOST = "lost"  # commits, and then its connection drops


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
    error: Failure | None = added(None)  # with `faults`: what to raise, in place of the usual

    def __post_init__(self) -> None:
        if self.outcome is Outcome.CANCELLED:
            raise ValueError("only the agent cancels an attempt")
        if self.error and self.outcome in (Outcome.OK, Outcome.LONG, Outcome.EMPTY):
            raise ValueError("an attempt that succeeds raises no error")


@dataclass(frozen=True, slots=True)
class Decide(Tagged):
    """Answer the oldest waiting review with this `ref`. An `amount` that is not null is an edit."""

    ref: int
    approved: bool
    amount: Json = None
    # With `edit-tool`: the tool that the reviewer turns it into.
    tool: str | None = added(None)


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
    twice: bool = added(False)  # with `second-caller`: a second caller resumes at the same moment

    def __post_init__(self) -> None:
        if self.extra < 0:
            raise ValueError("a limit cannot be lowered")


@dataclass(frozen=True, slots=True)
class Restart(Tagged):
    """During a run, take the checkpoint, drop the agent, rebuild it from that, and resume."""


@dataclass(frozen=True, slots=True)
class Rebuild(Tagged):
    """With `extended-steps` and `restore`: as `restart`, after a run too, but start no run."""


@dataclass(frozen=True, slots=True)
class NewConversation(Tagged):
    """With `extended-steps`: open another conversation, and address it from now on."""


@dataclass(frozen=True, slots=True)
class Switch(Tagged):
    """With `conversations`: address this conversation from now on. The first is number 0."""

    conversation: int


@dataclass(frozen=True, slots=True)
class Stream(Tagged):
    """With `streaming`: send these fragments to the request that waits; the reply goes on."""

    fragments: tuple[Fragment, ...]


@dataclass(frozen=True, slots=True)
class EndStream(Tagged):
    """With `streaming`: end the reply to the request that waits."""

    stop: Stop = Stop.DONE


@dataclass(frozen=True, slots=True)
class FailRequest(Tagged):
    """With `model-errors`: fail the request that waits, unless its reply has begun."""

    status: int = 500


@dataclass(frozen=True, slots=True)
class AnswerGuard(Tagged):
    """With `slow-guard`: let the oldest waiting check of this `ref` give its answer."""

    ref: int


@dataclass(frozen=True, slots=True)
class SecondCaller(Tagged):
    """With `second-caller`: during a run, one more caller sends a prompt or resumes."""

    by: Start = Start.PROMPT

    def __post_init__(self) -> None:
        if self.by is Start.RESTART:
            raise ValueError("a second caller prompts or resumes")


@dataclass(frozen=True, slots=True)
class DelegateReply(Tagged):
    """With `delegate`: as `reply`, for the latest request of the sub-agent's model."""

    calls: tuple[Call, ...] = ()


@dataclass(frozen=True, slots=True)
class Turns(Tagged):
    """Never sent: it stands for `count` replies of `width` calls, and a `finish` for each call."""

    count: int
    width: int = 1
    tool: str = "read"
    outcome: Outcome = Outcome.OK

    def __post_init__(self) -> None:
        if min(self.count, self.width) < 1 or self.count * self.width > 10_000:
            raise ValueError("turns make from 1 to 10,000 calls")
        if self.outcome is Outcome.CANCELLED:
            raise ValueError("only the agent cancels an attempt")


Step: TypeAlias = (
    Prompt
    | Reply
    | Finish
    | Decide
    | Advance
    | Cancel
    | Resume
    | Restart
    | Rebuild
    | NewConversation
    | Switch
    | Stream
    | EndStream
    | FailRequest
    | AnswerGuard
    | SecondCaller
    | DelegateReply
    | Turns
)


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
    shown: tuple[Call | Result | Message, ...]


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
    # With `edit-tool`: the tool that the reviewer turns it into.
    tool: str | None = added(None)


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
    error: str = added("")  # describes what it raises, if the step chose that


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


@dataclass(frozen=True, slots=True)
class Rebuilt(Tagged):
    """A `rebuild` step dropped the agent. Its run and its attempts, if any, never end."""

    at_ms: int


@dataclass(frozen=True, slots=True)
class InConversation(Tagged):
    """The facts that follow belong to this conversation. Those before the first belong to 0."""

    at_ms: int
    conversation: int


@dataclass(frozen=True, slots=True)
class ModelStreamed(Tagged):
    """A `stream` step found a request waiting."""

    at_ms: int
    fragments: tuple[Fragment, ...]


@dataclass(frozen=True, slots=True)
class StreamEnded(Tagged):
    """An `end_stream` step found a request waiting."""

    at_ms: int
    stop: Stop


@dataclass(frozen=True, slots=True)
class RequestFailed(Tagged):
    """A `fail_request` step found a request waiting."""

    at_ms: int
    status: int


@dataclass(frozen=True, slots=True)
class GuardAsked(Tagged):
    """A slow guard is asked about a call."""

    at_ms: int
    ref: int


@dataclass(frozen=True, slots=True)
class GuardAnswered(Tagged):
    """A slow guard is about to return or raise, for a call to this tool with this amount."""

    at_ms: int
    ref: int
    tool: str
    amount: Json


@dataclass(frozen=True, slots=True)
class SecondCallerStarted(Tagged):
    """A `second_caller` step found a run under way, with one caller."""

    at_ms: int
    by: Start


@dataclass(frozen=True, slots=True)
class OneCallerReturned(Tagged):
    """Of two callers, one has control back. `run_ended` comes when the other has it too."""

    at_ms: int
    error: str | None = None


@dataclass(frozen=True, slots=True)
class DelegateAsked(Tagged):
    """A request to the sub-agent's model."""

    at_ms: int


@dataclass(frozen=True, slots=True)
class DelegateReplied(Tagged):
    """A `delegate_reply` step found a request waiting."""

    at_ms: int
    calls: tuple[Call, ...]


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
    | Rebuilt
    | InConversation
    | ModelStreamed
    | StreamEnded
    | RequestFailed
    | GuardAsked
    | GuardAnswered
    | SecondCallerStarted
    | OneCallerReturned
    | DelegateAsked
    | DelegateReplied
)
