"""Reads one log to its end."""

from collections.abc import Callable, Collection, Iterable
from typing import BinaryIO

from harness_impl._log import LogError, Reader
from harness_impl._log.records import Header
from harness_spec._internal import Finding
from harnesscheck._audit.log.auditor import Auditor
from harnesscheck._audit.log.suspects import Suspects
from harnesscheck._audit.log.values import AuditedCall
from harnesscheck._audit.results import InputPlace, Results


def audit_log(
    file: BinaryIO,
    name: str,
    found: Results,
    *,
    idempotent: Collection[str] = (),
    began: Callable[[Header], object],
    listed: Callable[[AuditedCall], object],
) -> None:
    """`began` is told of the header, and `listed` of each call once it is over."""
    try:
        _audit(Reader(file, name), found, idempotent, began, listed)
    except LogError as damage:
        found.unread.add(InputPlace("", 0), str(damage))


def _audit(
    reader: Reader,
    found: Results,
    idempotent: Collection[str],
    began: Callable[[Header], object],
    listed: Callable[[AuditedCall], object],
) -> None:
    records = iter(reader)
    header = next(records, None)
    if not isinstance(header, Header):
        raise LogError(f"{reader.name} is cut short in its header")
    suspects = Suspects(header, idempotent)

    def report(breaches: Iterable[Finding]) -> None:
        # A judge and a monitor may both see one fault.
        for breach in {(breach.rule, breach.fact): breach for breach in breaches}.values():
            place = InputPlace(reader.name, breach.fact, header.session)
            found.violations.add(place, breach.message, breach.rule)

    def close(entry: AuditedCall) -> None:
        found.verdicts[entry.verdict] += 1
        if why := suspects.see(entry, reader.line):
            found.suspects.add(InputPlace(reader.name, entry.line, header.session), why)
        listed(entry)

    try:
        auditor = Auditor(header, close)
    except ValueError as error:  # a policy that makes no sense, such as a bad pattern
        raise reader.error(str(error)) from None
    found.counts["log"] += 1
    began(header)
    try:
        for record in records:
            report(auditor.see(reader.line, record))
    except RecursionError:
        raise reader.error("nested too deep") from None
    finally:
        report(auditor.finish())
    if reader.torn and auditor.ended:
        raise reader.error("not JSON, and the session had already ended")
    notes = {
        f"line {reader.line} is cut short, as after a crash, and was left out": reader.torn,
        "the log stops before the session's end": not auditor.ended,
        "the log is redacted; patterns were not tried on what is hidden": header.redacted,
    }
    for note in filter(notes.get, notes):
        found.notes.add(InputPlace(reader.name, 0), note)
