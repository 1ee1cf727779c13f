"""The loop, the gates and the dispatcher, joined. `harness_impl` exports these names too."""

from harness_impl._log import LogError
from harness_impl.harness._harness import Harness
from harness_impl.harness._policy import Policy

__all__ = ["Harness", "LogError", "Policy"]
