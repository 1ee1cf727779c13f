"""The loop part of the contract: the session's state machine."""

from harness_spec.loop._decisions import accepts, ending, forbidding, reflect
from harness_spec.loop._table import TABLE, State, Trigger, next_state
from harness_spec.loop._values import (
    Budget,
    Choice,
    Ending,
    Input,
    Limit,
    Reason,
    Topic,
    Usage,
    Work,
)

__all__ = [
    "TABLE",
    "Budget",
    "Choice",
    "Ending",
    "Input",
    "Limit",
    "Reason",
    "State",
    "Topic",
    "Trigger",
    "Usage",
    "Work",
    "accepts",
    "ending",
    "forbidding",
    "next_state",
    "reflect",
]
