"""The loop part's machine, and the types of its set-up and steps."""

from harness_spec._internal import Chain, Environment, Failure
from harness_spec._internal.loop import (
    Act,
    Answer,
    Arm,
    Close,
    Decide,
    Edit,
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
    "Chain",
    "Close",
    "Decide",
    "Edit",
    "Environment",
    "Failure",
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
