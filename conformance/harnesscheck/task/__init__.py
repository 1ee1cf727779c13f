"""The task port. Hypothesis strategies for records are in `harnesscheck.task.strategies`."""

from harnesscheck.task._port import Adapter, Reading, Toolkit

__all__ = ["Adapter", "Reading", "Toolkit"]
