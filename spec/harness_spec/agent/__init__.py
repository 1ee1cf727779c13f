"""The agent part of the contract: the same promises, seen from outside."""

from harness_spec.agent._decisions import Ending, Rerun, Ruling, Standing, fits, rerun, standing

__all__ = ["Ending", "Rerun", "Ruling", "Standing", "fits", "rerun", "standing"]
