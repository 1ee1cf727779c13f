"""The agent part's machine, and the types of its set-up and steps."""

from harness_spec._internal.agent import (
    Advance,
    Call,
    Cancel,
    Decide,
    Finish,
    Guard,
    Limits,
    Outcome,
    Prompt,
    Reply,
    Restart,
    Resume,
    Rewrite,
    Setup,
    Step,
    Tool,
)
from harnesscheck.stateful._base import TargetMachine

__all__ = [
    "Advance",
    "Call",
    "Cancel",
    "Decide",
    "Finish",
    "Guard",
    "Limits",
    "Machine",
    "Outcome",
    "Prompt",
    "Reply",
    "Restart",
    "Resume",
    "Rewrite",
    "Setup",
    "Step",
    "Tool",
]


class Machine(TargetMachine[Setup, Step], part="agent"):
    """Subclass it, and set `target`."""
