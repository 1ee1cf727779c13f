"""The loop port."""

from harnesscheck.loop._port import (
    Adapter,
    Call,
    Event,
    Extension,
    FinalResult,
    Hook,
    HookAbort,
    HookReview,
    Limits,
    PullRequest,
    Result,
    Session,
    Setup,
    Step,
)

__all__ = [
    "Adapter",
    "Call",
    "Event",
    "Extension",
    "FinalResult",
    "Hook",
    "HookAbort",
    "HookReview",
    "Limits",
    "PullRequest",
    "Result",
    "Session",
    "Setup",
    "Step",
]
