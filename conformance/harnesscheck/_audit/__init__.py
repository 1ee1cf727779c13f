"""Holds a session's log against the loop, gate and dispatch judges, one line at a time."""

from harnesscheck._audit._auditor import Auditor
from harnesscheck._audit._values import Entry

__all__ = ["Auditor", "Entry"]
