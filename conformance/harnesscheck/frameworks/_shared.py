"""What the framework adapters have in common."""

import json
from collections.abc import Collection

from harness_spec import JsonObject
from harnesscheck._targets.target import Target, check_features
from harnesscheck.agent import Adapter

DENIED = "The policy does not allow this call."
FINAL_ANSWER = "Done."


def agent_target(adapter: Adapter, own: Collection[str], users: Collection[str]) -> Target:
    """`own` are the features that the adapter provides for any agent."""
    check_features(users)
    # A refused connection has certainly committed nothing, and stock retry policies know it.
    return Target(agent=adapter, features={*own, *users}, transient=ConnectionRefusedError)


def as_object(arguments: str | None) -> JsonObject | None:
    try:
        value = json.loads(arguments or "")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
