"""The port for a dispatcher: what its adapter is handed, and what it hands back."""

from harnesscheck.dispatch._port import Adapter, Call, Dispatch, Envelope, Error, Ok, Setup, Tool

__all__ = ["Adapter", "Call", "Dispatch", "Envelope", "Error", "Ok", "Setup", "Tool"]
