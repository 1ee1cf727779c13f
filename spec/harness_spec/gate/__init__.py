"""The gate part of the contract: may this call run, and what may the model see?"""

from harness_spec.gate._decisions import (
    allowance,
    book,
    consults_next,
    is_spent,
    is_stale,
    may_precede,
)
from harness_spec.gate._values import (
    ORDER,
    Books,
    BuiltIn,
    Call,
    ChainOutcome,
    Ending,
    GateDecision,
    Row,
    Totals,
)

__all__ = [
    "ORDER",
    "Books",
    "BuiltIn",
    "Call",
    "ChainOutcome",
    "Ending",
    "GateDecision",
    "Row",
    "Totals",
    "allowance",
    "book",
    "consults_next",
    "is_spent",
    "is_stale",
    "may_precede",
]
