"""Looks into a log without taking its session over."""

import os

from harness_impl._log import LogError, Reader, records
from harness_impl.loop import Loop, PullRequest, ScriptedPlanner
from harness_spec.loop import Reason


def pending_review(log: str | os.PathLike[str]) -> PullRequest | None:
    """The review for which the log's session is paused, if it is. It neither locks nor writes."""
    loop = Loop(ScriptedPlanner())
    try:
        with open(log, "rb") as file:
            reader = Reader(file, os.fspath(log))
            try:
                loop.replay(reader.json for line in reader if isinstance(line, records.Event))
            except ValueError as error:
                raise reader.error(str(error)) from None
    except OSError as error:
        raise LogError(f"cannot read the log {os.fspath(log)}: {error.strerror}") from error
    stop = loop.pending
    return stop if isinstance(stop, PullRequest) and stop.reason is Reason.REVIEW else None
