"""The task part's machine, and the types of its set-up and steps."""

from harness_spec._internal.task import Bytes, Process, Read, Render, Setup, Step
from harness_spec.task import PostProcess
from harnesscheck.stateful._base import TargetMachine

__all__ = ["Bytes", "Machine", "PostProcess", "Process", "Read", "Render", "Setup", "Step"]


class Machine(TargetMachine[Setup, Step], part="task"):
    """Subclass it, and set `target`."""
