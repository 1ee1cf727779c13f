"""Makes a tool that you already have run at most once, across retries, restarts and processes."""

from harness_impl.guard._guard import Guard
from harness_impl.guard._once import NotRun, OutcomeUnknown

__all__ = ["Guard", "NotRun", "OutcomeUnknown"]
