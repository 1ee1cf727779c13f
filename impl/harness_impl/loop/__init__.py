"""The reference loop: one session's state machine, with hooks, events and a budget."""

from harness_impl.loop._engine import Planner
from harness_impl.loop._hooks import HookAbort, HookReview, Occasion
from harness_impl.loop._loop import Loop
from harness_impl.loop._scripted import ScriptedPlanner
from harness_impl.loop._values import (
    Allow,
    Call,
    Edit,
    FinalResult,
    IllegalInput,
    Limits,
    Outcome,
    Plan,
    PlanRequest,
    PullRequest,
    Reject,
    Round,
    Step,
)

__all__ = [
    "Allow",
    "Call",
    "Edit",
    "FinalResult",
    "HookAbort",
    "HookReview",
    "IllegalInput",
    "Limits",
    "Loop",
    "Occasion",
    "Outcome",
    "Plan",
    "PlanRequest",
    "Planner",
    "PullRequest",
    "Reject",
    "Round",
    "ScriptedPlanner",
    "Step",
]
