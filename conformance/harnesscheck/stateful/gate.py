"""The gate part's machine, and the types of its set-up and steps."""

from harness_spec._internal import Chain, Environment, Failure
from harness_spec._internal.gate import Ask, Reply, Setup, Step, UserGate
from harnesscheck.stateful._base import TargetMachine

__all__ = [
    "Ask",
    "Chain",
    "Environment",
    "Failure",
    "Machine",
    "Reply",
    "Setup",
    "Step",
    "UserGate",
]


class Machine(TargetMachine[Setup, Step], part="gate"):
    """Subclass it, and set `target`."""
