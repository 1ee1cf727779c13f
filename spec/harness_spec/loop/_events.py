"""What goes into the loop's step and what comes out. `_step.py` says what they mean together."""

from enum import IntEnum, StrEnum, auto
from typing import NamedTuple, TypeAlias

from harness_spec.loop._table import Trigger
from harness_spec.loop._values import Budget, Choice, Ending, Limit, Topic


class Mark(StrEnum):
    """The records of which the step needs only the type."""

    ASKED = "plan.request"
    DRAFTED = "plan.draft"
    CONTINUED = "step.continue"
    REQUESTED = "tool.call"
    CRASHED = "session.error"
    FOLLOWED_UP = "session.message"


class Result(IntEnum):
    """The record of how a call ended. The last three are also the loop's own ways to stop one."""

    VALUE = auto()
    DEFERRED = auto()  # the caller hands it back unrun, for lack of budget
    ERROR = auto()
    BAD_CALL = auto()
    REFUSED = auto()
    ABORTED = auto()
    BLOCKED = auto()
    REJECTED = auto()


class Cause(IntEnum):
    """Why a session pauses. Each is named as its `Reason` is."""

    BUDGET_EXCEEDED = auto()
    REVIEW = auto()
    REFUSALS = auto()
    ERROR = auto()


class Verdict(IntEnum):
    """A reviewer's."""

    ALLOW = auto()
    EDIT = auto()
    REJECT = auto()


class Started(NamedTuple):
    budget: Budget


class Committed(NamedTuple):
    steps: int
    answered: bool


class StepStarted(NamedTuple):
    calls: int


class StepEnded(NamedTuple):
    then: Choice


class Warned(NamedTuple):
    limit: Limit


class Paused(NamedTuple):
    cause: Cause
    limit: Limit | None = None


class Resumed(NamedTuple):
    budget: Budget
    verdict: Verdict | None = None


class Completed(NamedTuple):
    ending: Ending


# A line of the log, less the goal, arguments, results and messages, on which nothing depends.
Record: TypeAlias = (
    Mark | Result | Started | Committed | StepStarted | StepEnded | Warned | Paused | Resumed
) | Completed


class Do(StrEnum):
    """What the shell is to do, other than write a given record or run a topic's hooks."""

    RETURN = auto()  # the caller has control
    CALL_PLANNER = auto()
    REFLECT = auto()  # ask the caller's `reflect`
    COMMIT_PLAN = auto()  # write `Committed` for the draft
    START_STEP = auto()  # write `StepStarted` for the plan's next step
    REPORT_CRASH = auto()  # to the on_error hooks
    LOG_CRASH = auto()  # to Python's logging, since a pause is impossible or already due


class Tick(NamedTuple):
    """The shell has nothing left to do, and asks what comes next."""

    now_ms: int
    guarded: bool  # there is a before_tool_call hook
    max_refusals: int | None


class Finished(NamedTuple):
    """The planner, or the hooks that stand before a plan, a commit or a step, raised nothing."""

    effect: Topic | Do


class Raised(NamedTuple):
    """The user's code raised while the shell carried out this effect."""

    effect: Topic | Do


class Reflected(NamedTuple):
    wish: Choice | None


class Guards(IntEnum):
    """What the before_tool_call hooks made of a call."""

    PASSED = auto()
    REVIEW = auto()
    REVIEW_OF_CHANGE = auto()  # they want a review, and have changed the call too
    ABORTED = auto()
    RAISED = auto()


Event: TypeAlias = Record | Tick | Finished | Raised | Reflected | Guards
# A trigger is fired on the state machine, a topic's hooks are run, and a record is written.
Effect: TypeAlias = Trigger | Topic | Do | Record
Effects: TypeAlias = tuple[Effect, ...]
