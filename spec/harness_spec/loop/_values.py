"""The loop's closed vocabularies, and its budget."""

from dataclasses import dataclass
from enum import StrEnum


class Reason(StrEnum):
    """Why control has come back to the caller."""

    TOOL_CALL = "tool_call"
    BUDGET_EXCEEDED = "budget_exceeded"
    REVIEW = "review"
    REFUSALS = "refusals"
    ERROR = "error"


class Topic(StrEnum):
    """The ten hooks."""

    BEFORE_PLAN = "before_plan"
    AFTER_PLAN = "after_plan"
    BEFORE_STEP = "before_step"
    AFTER_STEP = "after_step"
    BEFORE_TOOL_CALL = "before_tool_call"
    AFTER_TOOL_CALL = "after_tool_call"
    ON_ERROR = "on_error"
    ON_PAUSE = "on_pause"
    ON_BUDGET_EXCEEDED = "on_budget_exceeded"
    ON_COMPLETE = "on_complete"


class Choice(StrEnum):
    """What REFLECTING does after a step."""

    NEXT = "next"
    REPLAN = "replan"
    FINISH = "finish"


class Ending(StrEnum):
    """How a session came to be DONE."""

    GOAL_MET = "goal_met"
    FINISHED_WITH_ERRORS = "finished_with_errors"
    NO_PLAN = "no_plan"
    CLOSED = "closed"


class Input(StrEnum):
    """What a caller can do to a session."""

    RUN = "run"
    RESULT = "result"
    RESUME = "resume"
    CLOSE = "close"


class Work(StrEnum):
    """What the session budget pays for."""

    PLAN = "plan"
    STEP = "step"
    CALL = "call"


class Limit(StrEnum):
    TURNS = "turns"
    TOOL_CALLS = "tool_calls"
    TIME = "time"
    MODEL_REQUESTS = "model_requests"


@dataclass(frozen=True, slots=True)
class Usage:
    """What a session has spent."""

    turns: int = 0
    tool_calls: int = 0
    time_ms: int = 0
    model_requests: int = 0


@dataclass(frozen=True, slots=True)
class Budget:
    """A session's limits, null where there is none; or what to add to each, null for nothing."""

    turns: int | None = None
    tool_calls: int | None = None
    time_ms: int | None = None
    model_requests: int | None = None

    def __post_init__(self) -> None:
        for limit in (self.turns, self.tool_calls, self.time_ms, self.model_requests):
            if limit is not None and limit < 0:
                raise ValueError("a limit cannot be negative")


# Errors that say the plan itself is wrong, so that going on with it is pointless.
BAD_CALL = ("schema", "not_found")
