"""The reference gate chain: may this call run, and what may the model see?"""

from harness_impl.gate._chain import GateChain, Observation
from harness_impl.gate._gates import (
    Budget,
    CustomGate,
    Gate,
    PerToolBudget,
    Recency,
    Regex,
    Whitelist,
)
from harness_impl.gate._ledger import Ledger
from harness_impl.gate._tokens import estimate_tokens
from harness_spec.gate import Call, ChainOutcome, GateDecision, Row

__all__ = [
    "Budget",
    "Call",
    "ChainOutcome",
    "CustomGate",
    "Gate",
    "GateChain",
    "GateDecision",
    "Ledger",
    "Observation",
    "PerToolBudget",
    "Recency",
    "Regex",
    "Row",
    "Whitelist",
    "estimate_tokens",
]
