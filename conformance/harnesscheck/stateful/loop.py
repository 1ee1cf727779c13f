"""The loop part's machine, and the types of its set-up and steps."""

from harness_spec._internal.loop import (
    Act,
    Answer,
    Arm,
    Close,
    Decide,
    Rebuild,
    Repeat,
    Resume,
    Run,
    Scribble,
    Setup,
    Step,
    Wait,
)
from harness_spec.loop import Budget, Topic
from harnesscheck.stateful._base import TargetMachine

__all__ = [
    "Act",
    "Answer",
    "Arm",
    "Budget",
    "Close",
    "Decide",
    "Machine",
    "Rebuild",
    "Repeat",
    "Resume",
    "Run",
    "Scribble",
    "Setup",
    "Step",
    "Topic",
    "Wait",
]


class Machine(TargetMachine[Setup, Step], part="loop"):
    """Subclass it, and set `target`."""
