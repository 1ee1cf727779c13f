"""Hypothesis machines, one in each part's module, to run under your own settings or steps.

They run in your own process, with no watchdog, and stop at the first violation.
"""

from harnesscheck.stateful._base import NotJudged, Violation

__all__ = ["NotJudged", "Violation"]
