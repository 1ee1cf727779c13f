"""The dispatch part's machine, and the types of its set-up and steps."""

from harness_spec._internal import Chain, Environment, Failure
from harness_spec._internal.dispatch import (
    Advance,
    Cancel,
    Ending,
    Finish,
    Manner,
    Restart,
    Setup,
    Step,
    Submit,
    ToolSpec,
)
from harnesscheck.dispatch._machine import DispatchRules
from harnesscheck.stateful._base import TargetMachine

__all__ = [
    "Advance",
    "Cancel",
    "Chain",
    "Ending",
    "Environment",
    "Failure",
    "Finish",
    "Machine",
    "Manner",
    "Restart",
    "Setup",
    "Step",
    "Submit",
    "ToolSpec",
]


class Machine(TargetMachine[Setup, Step], DispatchRules, part="dispatch"):
    """Subclass it, and set `target`."""
