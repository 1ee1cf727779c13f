"""What goes into a loop and what comes out. The loop keeps its own copy of each."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_spec import Json
from harness_spec.loop import Budget, Ending, Limit, Reason, Usage


class IllegalInput(Exception):
    """The session cannot take this input now. Nothing has changed."""


@dataclass(frozen=True, slots=True)
class Call:
    tool: str
    arguments: Json = field(default_factory=dict)
    ref: str = ""  # the planner's own name for the call, such as a model's call id; never read
    id: str = ""  # "plan.step.call", each counted from 1; the loop fills it in


@dataclass(frozen=True, slots=True)
class Step:
    """One turn: no call, one call or a batch."""

    calls: Sequence[Call] = ()
    note: str = ""


@dataclass(frozen=True, slots=True)
class Plan:
    """A plan with no steps ends the session."""

    steps: Sequence[Step] = ()
    answer: Json = None  # what the planner said besides; the last one is the session's answer


@dataclass(frozen=True, slots=True)
class Outcome:
    """The one result of a call: a value, or the kind of error and a message.

    `error` is any kind that you like, but some are special. `schema` and `not_found` lead to a new
    plan, `refused` counts towards `max_refusals`, and `budget_exceeded` hands the call back unrun
    and uncounted, and pauses. The loop's own kinds are `aborted`, `blocked` (a hook raised),
    `rejected` and `skipped` (its plan was dropped).
    """

    call: Call
    value: Json = None
    error: str | None = None
    message: str = ""


@dataclass(frozen=True, slots=True)
class Round:
    """An earlier plan, with one outcome for each of its calls, in the plan's order."""

    plan: Plan
    outcomes: tuple[Outcome, ...]
    follow_up: Json = None  # the user's next message, if one came after this plan


@dataclass(frozen=True, slots=True)
class PlanRequest:
    goal: Json
    history: Sequence[Round]  # oldest first; a round is copied only when it is read


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """The session budget, None for no limit. As an extension: what to add to each limit.

    Each is checked just before the work that it pays for, and a call counts when it is requested. A
    batch that does not fit is requested as far as it fits, and the rest follows the extension. The
    clock is monotonic, and stands while the session is paused, or replayed and not yet resumed.
    """

    turns: int | None = None
    tool_calls: int | None = None
    seconds: float | None = None
    model_requests: int | None = None

    def __post_init__(self) -> None:
        for name in ("turns", "tool_calls", "model_requests"):
            count = getattr(self, name)
            if count is not None and (type(count) is not int or count < 0):
                raise ValueError(f"{name} must be a whole number, 0 or more, not {count!r}")
        seconds = self.seconds
        if seconds is not None and not (type(seconds) in (int, float) and 0 <= seconds < math.inf):
            raise ValueError(f"seconds must be a finite number, 0 or more, not {seconds!r}")


def budget_of(limits: Limits) -> Budget:
    time_ms = None if limits.seconds is None else round(limits.seconds * 1000)
    return Budget(limits.turns, limits.tool_calls, time_ms, limits.model_requests)


def limits_of(budget: Budget) -> Limits:
    return Limits(
        turns=budget.turns,
        tool_calls=budget.tool_calls,
        seconds=None if budget.time_ms is None else budget.time_ms / 1000,
        model_requests=budget.model_requests,
    )


@dataclass(frozen=True, slots=True)
class PullRequest:
    """The loop needs its caller."""

    reason: Reason
    calls: tuple[Call, ...] = ()  # the calls to run, or the one to review
    message: str = ""
    limit: Limit | None = None  # the one that is spent


@dataclass(frozen=True, slots=True)
class FinalResult:
    """How a session ended.

    `ending` is `goal_met`, `finished_with_errors` (some call failed or was stopped), `no_plan` or
    `closed`. `answer` is the last plan's.
    """

    ending: Ending
    answer: Json
    used: Usage
    errors: int  # calls that failed or were stopped
    unanswered: tuple[Call, ...] = ()  # requested, then closed: these may have run


@dataclass(frozen=True, slots=True)
class Allow:
    """A reviewer's decision. Each names its call, so that a repeat cannot approve the next one."""

    call_id: str
    by: str = field(default="", kw_only=True)  # who decided, for the log


@dataclass(frozen=True, slots=True)
class Reject:
    call_id: str
    reason: str = "rejected in review"
    by: str = field(default="", kw_only=True)


@dataclass(frozen=True, slots=True)
class Edit:
    """Allow the call with other arguments. The `before_tool_call` hooks see it again."""

    call_id: str
    arguments: Json
    by: str = field(default="", kw_only=True)
