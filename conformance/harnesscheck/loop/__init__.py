"""The loop port."""

from harnesscheck.loop._port import (
    Abort,
    Adapter,
    Call,
    Done,
    Event,
    Extension,
    Hook,
    Limits,
    Pull,
    Result,
    Review,
    Session,
    Setup,
    Step,
)

__all__ = [
    "Abort",
    "Adapter",
    "Call",
    "Done",
    "Event",
    "Extension",
    "Hook",
    "Limits",
    "Pull",
    "Result",
    "Review",
    "Session",
    "Setup",
    "Step",
]
