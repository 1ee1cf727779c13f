"""The loop, the gates and the dispatcher, joined. `harness_impl` exports these names."""

from harness_impl._harness._harness import Harness
from harness_impl._harness._pending import pending_review
from harness_impl._harness._policy import Policy
from harness_impl._log import LogError

__all__ = ["Harness", "LogError", "Policy", "pending_review"]
