"""The dispatch part of the contract: one tool call, from request to envelope."""

from harness_spec.dispatch._retry import backoff_ms, should_retry
from harness_spec.dispatch._values import CODES, Kind, TransientError

__all__ = ["CODES", "Kind", "TransientError", "backoff_ms", "should_retry"]
