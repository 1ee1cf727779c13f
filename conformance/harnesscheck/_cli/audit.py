"""`harnesscheck audit LOG`: list a session's calls, and hold its log against the rules."""

import argparse
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO

from harness_impl._log import LogError, Reader
from harness_impl._log.records import Header
from harness_spec import RULES
from harness_spec._internal import Finding
from harnesscheck._audit import Auditor, Entry
from harnesscheck._core.errors import UsageError
from harnesscheck._core.text import brief, plural, printable
from harnesscheck._reporting.terminal import paint, wants_colour

_MAX_BREACHES_SHOWN = 100
_MAX_REASON = 200


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a session's JSONL log, or - for standard input")


def run(args: argparse.Namespace) -> int:
    report = _Report()
    try:
        with _opened(args.log) as file:
            _audit(Reader(file, args.log), report)
    except LogError as damage:
        if not report.breach_count:
            raise UsageError(printable(str(damage))) from None
        report.notes.append(f"the audit stopped at {damage}")
    report.conclude()
    return 1 if report.breach_count else 0


def _opened(path: str) -> AbstractContextManager[BinaryIO]:
    try:
        return nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb")
    except OSError as error:
        raise UsageError(f"cannot read the log {path}: {error.strerror}") from None


def _audit(reader: Reader, report: "_Report") -> None:
    records = iter(reader)
    header = next(records, None)
    if not isinstance(header, Header):
        raise LogError(f"{reader.name} is {'cut short in its header' if reader.torn else 'empty'}")
    try:
        auditor = Auditor(header, report.list)
    except ValueError as error:  # a policy that makes no sense, such as a bad pattern
        raise reader.error(str(error)) from None
    report.begin(header)
    try:
        for record in records:
            report.add(auditor.see(reader.line, record))
    except RecursionError:
        raise reader.error("nested too deep") from None
    finally:
        report.add(auditor.finish())
    if reader.torn and auditor.ended:
        raise reader.error("not JSON, and the session had already ended")
    if reader.torn:
        report.notes.append(f"line {reader.line} is cut short, as after a crash, and was left out")
    if not auditor.ended:
        report.notes.append("the log stops before the session's end")
    if header.redacted:
        report.notes.append("the log is redacted; patterns were not tried on what is hidden")


class _Report:
    """Calls are printed as they end. Only counts, and the first breaches, are kept."""

    def __init__(self) -> None:
        self.breach_count = 0
        self.notes: list[str] = []
        self._breaches: list[Finding] = []
        self._verdicts: Counter[str] = Counter()
        self._colour = wants_colour()

    def begin(self, header: Header) -> None:
        print(printable(f"session {header.session} {header.time}".rstrip()))
        print(_row("line", "call", "verdict", "attempts", "result", "tool"))

    def list(self, entry: Entry) -> None:
        self._verdicts[entry.verdict] += 1
        ending = "unknown" if entry.ending == "unfinished" and entry.attempts else entry.ending
        what = f"{entry.tool:.60} {brief(entry.arguments, 60)}"
        if entry.edited:
            what += " (edited)"
        if entry.reason:
            what += f"  <- {entry.reason:.{_MAX_REASON}}"
        print(printable(_row(entry.line, entry.id, entry.verdict, entry.attempts, ending, what)))

    def add(self, breaches: Iterable[Finding]) -> None:
        for breach in breaches:
            self.breach_count += 1
            if self.breach_count <= _MAX_BREACHES_SHOWN:
                self._breaches.append(breach)

    def conclude(self) -> None:
        print()
        for breach in self._breaches:
            word = paint("violated", "red", self._colour)
            print(f"{word}  {breach.rule} ({RULES[breach.rule].level})")
            print(printable(f"    line {breach.fact}: {breach.message}"))
        if self.breach_count > len(self._breaches):
            print(f"and {self.breach_count - len(self._breaches):,} more")
        for note in self.notes:
            print(printable(f"note: {note}"))
        counts = ", ".join(f"{n:,} {verdict}" for verdict, n in sorted(self._verdicts.items()))
        print(f"{plural(self._verdicts.total(), 'call')}{counts and ': '}{counts}")
        if self.breach_count:
            print(f"failed: {plural(self.breach_count, 'violation')}")
        else:
            print("passed: by this log, no refused call ran, and no rule is broken")


def _row(line: object, call: str, verdict: str, attempts: object, result: str, what: str) -> str:
    return f"{line:>6}  {call:<8} {verdict:<9} {attempts:>8}  {result:<11} {what}"
