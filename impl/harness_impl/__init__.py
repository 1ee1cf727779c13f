"""The reference harness: the spec's decisions, with time, tasks and files added.

The names here are what a session needs. Each part can also be used alone, from its own package.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness_impl._harness import Harness, LogError, Policy, pending_review
    from harness_impl.dispatch import Tool, TransientError, current_attempt
    from harness_impl.loop import (
        Allow,
        Call,
        Edit,
        FinalResult,
        HookAbort,
        HookReview,
        IllegalInput,
        Limits,
        Plan,
        PlanRequest,
        PullRequest,
        Reject,
        Step,
    )
else:

    def __getattr__(name):
        """Loaded late, so that importing one part does not import the others."""
        if name in __all__:
            for part in ("loop", "dispatch", "_harness"):  # `Call` is the loop's
                module = import_module(f"harness_impl.{part}")
                if name in module.__all__:
                    return getattr(module, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Allow",
    "Call",
    "Edit",
    "FinalResult",
    "Harness",
    "HookAbort",
    "HookReview",
    "IllegalInput",
    "Limits",
    "LogError",
    "Plan",
    "PlanRequest",
    "Policy",
    "PullRequest",
    "Reject",
    "Step",
    "Tool",
    "TransientError",
    "current_attempt",
    "pending_review",
]
