"""The agent port: what an adapter for a whole agent is handed, and what it returns."""

from harness_spec._internal.agent import Call, Fragment, Limits, Message, Result, Stop
from harnesscheck.agent._port import Adapter, Agent, ModelError, Review, Setup, Tool

__all__ = [
    "Adapter",
    "Agent",
    "Call",
    "Fragment",
    "Limits",
    "Message",
    "ModelError",
    "Result",
    "Review",
    "Setup",
    "Stop",
    "Tool",
]
