"""The gate port: what an adapter for a gate chain is handed, and what it returns."""

from harness_spec.gate import Call, GateDecision, Row
from harnesscheck.gate._port import (
    Adapter,
    CustomGate,
    EachCall,
    Outcome,
    Report,
    Result,
    Setup,
    WholeList,
)

__all__ = [
    "Adapter",
    "Call",
    "CustomGate",
    "EachCall",
    "GateDecision",
    "Outcome",
    "Report",
    "Result",
    "Row",
    "Setup",
    "WholeList",
]
