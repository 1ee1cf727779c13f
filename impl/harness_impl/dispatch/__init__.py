"""The reference dispatcher: one tool call, from request to envelope."""

from harness_impl.dispatch._dispatcher import Dispatcher
from harness_impl.dispatch._handlers import current_attempt
from harness_impl.dispatch._values import Attempt, Call, Envelope, Error, Load, Observer, Ok, Tool
from harness_spec.dispatch import Kind, TransientError

__all__ = [
    "Attempt",
    "Call",
    "Dispatcher",
    "Envelope",
    "Error",
    "Kind",
    "Load",
    "Observer",
    "Ok",
    "Tool",
    "TransientError",
    "current_attempt",
]
