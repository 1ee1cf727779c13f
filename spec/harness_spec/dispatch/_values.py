"""How a call ends."""

from collections.abc import Mapping
from enum import StrEnum
from types import MappingProxyType


class Kind(StrEnum):
    """The closed set of ways in which a call fails."""

    NOT_FOUND = "not_found"
    SCHEMA = "schema"
    TIMEOUT = "timeout"
    TRANSIENT = "transient"
    INTERNAL = "internal"
    BUDGET_EXCEEDED = "budget_exceeded"


CODES: Mapping[Kind, int] = MappingProxyType(
    {**dict.fromkeys(Kind, -32603), Kind.NOT_FOUND: -32601, Kind.SCHEMA: -32602}
)


class TransientError(Exception):
    """Raised by a handler to say: nothing was committed, try again."""
