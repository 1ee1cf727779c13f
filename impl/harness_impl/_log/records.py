"""The lines of a log, as values. `ToolCall` is the line with "type": "tool.call".

A field with a default may be left out of the line, except in a Budget. Every `int` is 0 or more.

A call's id is `plan.step.call`, and a step's `plan.step`, each counted from 1. `at_ms` is the
session's clock, which stands during a pause. A call's attempts are numbered from 1, each ends
before the next starts, and every call of a step is answered before its `step.end`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Literal, TypeAlias, dataclass_transform

from harness_spec import Json
from harness_spec.gate import GateDecision, Row
from harness_spec.loop import Budget, Choice, Ending, Limit

Positive: TypeAlias = Annotated[int, 1]  # the minimum


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Value:
    # Optional fields that are required when another field has a certain value.
    NEEDS: ClassVar[Mapping[tuple[str, str], tuple[str, ...]]] = {}

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)


class Gate(Value):
    name: str
    tools: tuple[str, ...] | None = None
    patterns: tuple[str, ...] = ()
    window: int | None = None
    refreshers: tuple[str, ...] = ()
    tokens: int | None = None
    shares: Mapping[str, int] | None = None
    NEEDS: ClassVar = {
        ("name", "whitelist"): ("tools",),
        ("name", "regex"): ("patterns",),
        ("name", "recency"): ("window",),
        ("name", "budget"): ("tokens",),
        ("name", "per-tool"): ("shares",),
    }


class Policy(Value):
    gates: tuple[Gate, ...]
    output_cap: int | None
    max_attempts: Positive
    concurrency: Positive | None
    max_refusals: Positive | None


class Tool(Value):
    idempotent: bool
    timeout_ms: Positive


class Call(Value):
    tool: str
    arguments: Json
    ref: str


class Step(Value):
    calls: tuple[Call, ...]
    note: str


class Decision(Value):
    call: str
    verdict: Literal["allow", "reject", "edit"]
    reason: str = ""
    arguments: Json = None
    by: str = ""  # who decided


class Record(Value):
    """One line."""


class Header(Record):
    """The first line, and only there."""

    format: Literal[1]
    session: str
    policy: Policy
    limits: Budget
    tools: Mapping[str, Tool]
    redacted: bool
    time: str = ""


class Event(Record):
    """One of the loop's own events. The loop's session is rebuilt from these alone."""

    seq: int
    at_ms: int
    # On the first event after they have changed: the hooks and keys that guard the calls, by name.
    safeguards: tuple[str, ...] | None = field(default=None, kw_only=True)


class SessionStart(Event):
    """It repeats the header's `limits`."""

    goal: Json
    limits: Budget
    format: Positive = 1


class PlanRequest(Event):
    plan: Positive


class PlanDraft(Event):
    plan: Positive
    steps: tuple[Step, ...]
    answer: Json


class PlanCommit(Event):
    """It has `steps` and `answer` if a hook may have changed them."""

    plan: Positive
    steps: tuple[Step, ...] | None = None
    answer: Json = None


class StepStart(Event):
    step: str


class StepContinue(Event):
    """Comes before the rest of a batch that a limit had split."""

    step: str


class ToolCall(Event):
    """The call as the hooks left it."""

    call: str
    tool: str
    arguments: Json
    rewritten: bool = False  # a hook changed it after a reviewer had edited it


class ToolResult(Event):
    """Ends a successful attempt.

    The success, the result and the ledger's row share one line, so that no cut can keep one and
    lose another. A `shared` answer needs no attempt of its own.
    """

    call: str
    value: Json
    attempts: int | None = None
    row: Row | None = None
    shared: bool = False  # the outcome is that of another call with its key


class ToolError(Event):
    """`error` is one of the planner's errors: see docs/reference/harness.md.

    For `aborted`, `blocked` and `rejected` there is no `tool.call`. For those and for `refused`,
    `value` is null.
    """

    call: str
    error: str
    message: str
    value: Json
    attempts: int | None = None
    row: Row | None = None
    shared: bool = False  # the outcome is that of another call with its key


class StepEnd(Event):
    step: str
    then: Choice


class SessionError(Event):
    """A hook or the planner raised."""

    message: str


class BudgetWarn(Event):
    limit: Limit


class SessionPause(Event):
    reason: Literal["budget_exceeded", "review", "refusals", "error"]
    message: str
    limit: Limit | None = None
    call: str = ""
    tool: str = ""
    arguments: Json = None
    NEEDS: ClassVar = {
        ("reason", "review"): ("call", "tool", "arguments"),
        ("reason", "budget_exceeded"): ("limit",),
    }


class SessionResume(Event):
    """The new limits, and the reviewer's decision if there was one."""

    limits: Budget
    decision: Decision | None


class SessionComplete(Event):
    ending: Ending


class SessionMessage(Event):
    """The user's next message, after a `session.complete` that was no `close`."""

    message: Json


class GateOutcome(Record):
    """After `tool.call`: each gate that was asked, in order. `turn` counts the steps started."""

    call: str
    turn: int
    decisions: tuple[GateDecision, ...]


class AttemptStart(Record):
    """Synced to disk before the handler is entered."""

    call: str
    attempt: Positive
    at_ms: int


class AttemptError(Record):
    call: str
    attempt: Positive
    at_ms: int
    error: Literal["timeout", "transient", "internal", "cancelled", "interrupted"]
    message: str


class Restored(Record):
    """A new process has taken over, so the attempts that were under way are over."""

    time: str = ""
    # After a deploy that changed either, both as they are from here on.
    policy: Policy | None = None
    tools: Mapping[str, Tool] | None = None


Answer: TypeAlias = ToolResult | ToolError
AboutACall: TypeAlias = ToolCall | GateOutcome | AttemptStart | AttemptError | Answer
