"""What can go wrong besides a violation, by whose fault it is."""

import importlib
import os

SUITE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class UsageError(Exception):
    """The suite was called wrongly. Exit status 2."""


class AdapterError(Exception):
    """The adapter is broken, so nothing can be said of what stands behind it. Exit status 2."""


class AbortedRun(Exception):
    """One scenario could not be run to its end, or not fairly. It is evidence of nothing."""


class Stalled(AbortedRun):
    """Real time was not kept well enough to judge by. Another try may do."""


def explain(error: Exception) -> str:
    """The message, and the traceback of its cause from where the user's own code begins."""
    import traceback

    from harnesscheck._core.text import printable

    text = f"the adapter is at fault: {error}" if isinstance(error, AdapterError) else str(error)
    if error.__cause__ is not None:
        report = traceback.TracebackException.from_exception(error.__cause__)
        ours = (SUITE_FOLDER, "<frozen", os.path.dirname(importlib.__file__))
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(ours)]
        text += "\n" + "".join(report.format()).rstrip()
    return "\n".join(printable(line) for line in text.split("\n"))
