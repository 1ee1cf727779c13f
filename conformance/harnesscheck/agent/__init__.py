"""The agent port: what an adapter for a whole agent is handed, and what it returns."""

from harness_spec._internal.agent import Call, Limits, Result
from harnesscheck.agent._port import Adapter, Agent, Review, Setup, Tool

__all__ = ["Adapter", "Agent", "Call", "Limits", "Result", "Review", "Setup", "Tool"]
