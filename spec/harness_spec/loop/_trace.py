"""What the suite does to a loop, and what it sees. Times are milliseconds since it was built.

Steps are numbered from 1 across all plans. Step 3 is named "step3"; its calls are to the tools
"pay3", "pay3b", "pay3c" and so on, each with the arguments {"amount": 3, "to": {"name": "ann"}}.
From step 4 on they also have "shares": [0.25, 0.75]. A tool's name identifies a call.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeAlias

from harness_spec._codec import Tagged, added
from harness_spec._faults import PLAIN, Environment, Failure
from harness_spec._json import Json
from harness_spec.loop._table import State
from harness_spec.loop._values import Budget, Input, Reason, Topic

MAX_BATCH = 26


class Act(StrEnum):
    """What a hook or the planner does on one occasion."""

    NOTHING = "nothing"
    EDIT = "edit"  # before_tool_call: see `Edit`
    ABORT = "abort"  # before_tool_call, with the reason "not allowed"
    REVIEW = "review"  # before_tool_call
    CRASH = "crash"
    JAM = "jam"  # crash, now and on every occasion until the next input; recorded as CRASH
    STALL = "stall"  # the planner: take STALL_MS


class Edit(StrEnum):
    """What an edit does to the arguments, in place."""

    ZERO = "zero"  # set "amount" to 0
    NESTED = "nested"  # set the "name" in "to" to "bob"
    REMOVE = "remove"  # delete "to"
    ADD = "add"  # add "dry_run": false
    RETYPE = "retype"  # set "amount" to true, which Python takes to be equal to 1


ABORT_REASON = "not allowed"
STALL_MS = 20_000


@dataclass(frozen=True, slots=True)
class Setup:
    """The planner's plans (empty ones follow), each as the number of calls in each of its steps.

    With the feature `faults`: every call has the argument "memo", if that is given. With `tool`,
    the loop is told that name in place of "pay3", and finds "pay3" in the argument "ref". With
    `twins` too, a batch's calls share that name, and a step's only call has no "ref".
    """

    plans: tuple[tuple[int, ...], ...]
    budget: Budget = field(default_factory=Budget)
    subscribers: int = 1  # for each topic. With none, the event log is not read either.
    memo: Json = added(None)
    tool: str = added("")
    twins: bool = added(False)
    environment: Environment = added(PLAIN)  # feature `environment`

    def __post_init__(self) -> None:
        if any(not 0 <= calls <= MAX_BATCH for plan in self.plans for calls in plan):
            raise ValueError(f"a step has 0 to {MAX_BATCH} calls")
        if self.subscribers not in (0, 1, 2):
            raise ValueError("subscribers must be 0, 1 or 2")


@dataclass(frozen=True, slots=True)
class Run(Tagged):
    """Call `run`, whatever the state."""


@dataclass(frozen=True, slots=True)
class Answer(Tagged):
    """Answer the open calls: the first with `error` if it is set, the others with a value.

    With the feature `faults`: the last has the error if `last`, the value is `value` if that is
    given, and the results are handed over in reverse order if `reverse`. The other calls fail
    with `others` if that is given.
    """

    error: str | None = None
    last: bool = added(False)
    value: Json = added(None)
    reverse: bool = added(False)
    others: str | None = added(None)


@dataclass(frozen=True, slots=True)
class Repeat(Tagged):
    """Give the last answer again, or one for "pay1". With calls open: only again, with step-ids.

    With the feature `faults`, it may be the answer that was given `back` answers before the last.
    """

    back: int = added(0)

    def __post_init__(self) -> None:
        if self.back < 0:
            raise ValueError("back must be 0 or more")


@dataclass(frozen=True, slots=True)
class Resume(Tagged):
    """Resume a session that is done, or paused but not for review. Null is a bare `resume`."""

    extra: Budget | None = None


@dataclass(frozen=True, slots=True)
class Decide(Tagged):
    """Allow or reject the call under review."""

    allow: bool


@dataclass(frozen=True, slots=True)
class Close(Tagged):
    """Call `close`, whatever the state."""


@dataclass(frozen=True, slots=True)
class Arm(Tagged):
    """Queue an act for a topic's subscribers, or (null) for the planner.

    With the feature `faults`, a crash raises `error` if that is given, and `edit` may be another.
    """

    topic: Topic | None
    act: Act
    error: Failure | None = added(None)
    edit: Edit = added(Edit.ZERO)

    def __post_init__(self) -> None:
        general = self.act in (Act.NOTHING, Act.CRASH, Act.JAM)
        if not general and self.topic != (
            None if self.act is Act.STALL else Topic.BEFORE_TOOL_CALL
        ):
            raise ValueError(f"{self.topic or 'the planner'} cannot {self.act}")


@dataclass(frozen=True, slots=True)
class Wait(Tagged):
    """Let time pass."""

    ms: int

    def __post_init__(self) -> None:
        if self.ms < 0:
            raise ValueError("time cannot run backwards")


@dataclass(frozen=True, slots=True)
class Scribble(Tagged):
    """Add a key at each depth of the results given and of all copies of requested arguments."""


@dataclass(frozen=True, slots=True)
class Rebuild(Tagged):
    """Build a new session from the event log as last read, if it has events, and go on with it."""


Step: TypeAlias = Run | Answer | Repeat | Resume | Decide | Close | Arm | Wait | Scribble | Rebuild


@dataclass(frozen=True, slots=True)
class Call:
    """A call, by a name that no other call of the session has."""

    name: str
    arguments: Json = None


@dataclass(frozen=True, slots=True)
class PlannedStep:
    """A step, by a name that no other step of the session has."""

    name: str
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True, slots=True)
class Result:
    """A call's result or error. `budget_exceeded` hands the call back unrun."""

    call: str
    error: str | None = None
    value: Json = added(None)  # as in the step


def value_for(call: str) -> Json:
    """A fresh copy of the value with which a call succeeds."""
    return {"paid": [call]}


@dataclass(frozen=True, slots=True)
class Event:
    """A logged event, without its timestamps."""

    type: str
    data: Json = None


@dataclass(frozen=True, slots=True)
class Gave(Tagged):
    """The caller is about to give this input. A review's decision is a `resume` with `allow`."""

    at_ms: int
    input: Input
    results: tuple[Result, ...] = ()
    extra: Budget | None = None
    allow: bool | None = None


@dataclass(frozen=True, slots=True)
class Planned(Tagged):
    """The planner is about to return these steps, or (null) to raise."""

    at_ms: int
    state: State
    steps: tuple[PlannedStep, ...] | None
    error: Failure | None = added(None)  # as in the step


@dataclass(frozen=True, slots=True)
class Hooked(Tagged):
    """A subscriber, counted from 0, ran for the step or call `name`. An edit has `arguments`."""

    state: State
    topic: Topic
    subscriber: int = 0
    name: str = ""
    act: Act = Act.NOTHING
    arguments: Json = None
    message: str = ""  # what on_error was told
    value: Json = None  # what after_tool_call was told
    error: Failure | None = added(None)  # as in the step


@dataclass(frozen=True, slots=True)
class Moved(Tagged):
    """The loop reported its state (feature `every-state`)."""

    state: State


@dataclass(frozen=True, slots=True)
class Returned(Tagged):
    """The input was taken, and gave a pull request or (null reason) the final result."""

    at_ms: int
    state: State
    reason: Reason | None
    calls: tuple[Call, ...] = ()


@dataclass(frozen=True, slots=True)
class Raised(Tagged):
    """The input gave an exception."""

    at_ms: int
    state: State
    message: str


@dataclass(frozen=True, slots=True)
class Logged(Tagged):
    """After an input, scribble or rebuild: the log is `kept` events as last read, then these."""

    kept: int
    events: tuple[Event, ...]


@dataclass(frozen=True, slots=True)
class Scribbled(Tagged):
    """The caller and the hooks have edited values of their own."""


@dataclass(frozen=True, slots=True)
class Rebuilding(Tagged):
    """A new session is about to be built from the event log."""

    at_ms: int


@dataclass(frozen=True, slots=True)
class Rebuilt(Tagged):
    """The new session's state, or (null) the error that building it gave."""

    state: State | None
    message: str = ""


Fact: TypeAlias = (
    Gave | Planned | Hooked | Moved | Returned | Raised | Logged | Scribbled | Rebuilding | Rebuilt
)
