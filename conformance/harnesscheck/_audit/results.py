"""What an audit finds, in the same terms for a log, a trace and a transcript."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_KEPT = 10_000  # of each kind of finding; further ones are only counted


class InputPlace(NamedTuple):
    file: str
    line: int  # where the JSON value begins; 0 for the file as a whole
    conversation: str = ""
    trace: str = ""
    span: str = ""
    message: int | None = None  # an index into a list of messages


class AuditFinding(NamedTuple):
    place: InputPlace
    text: str
    rule: str = ""  # of a violation


@dataclass(slots=True)
class Findings:
    kept: list[AuditFinding] = field(default_factory=list)
    count: int = 0

    def add(self, place: InputPlace, text: str, rule: str = "") -> None:
        self.count += 1
        if self.count <= MAX_KEPT:
            self.kept.append(AuditFinding(place, text, rule))

    def extend(self, more: "Findings") -> None:
        self.kept += more.kept[: MAX_KEPT - len(self.kept)]
        self.count += more.count


@dataclass(slots=True)
class Results:
    violations: Findings = field(default_factory=Findings)
    suspects: Findings = field(default_factory=Findings)  # these do not fail the run
    unread: Findings = field(default_factory=Findings)  # damaged lines, and files of another kind
    notes: Findings = field(default_factory=Findings)
    verdicts: Counter[str] = field(default_factory=Counter)  # of the calls in logs
    counts: Counter[str] = field(default_factory=Counter)  # of what was read, by singular noun
    checked: Counter[str] = field(default_factory=Counter)  # calls that a rule was checked on
    gaps: Counter[str] = field(default_factory=Counter)  # missing evidence, by what is missing

    @property
    def status(self) -> int:
        return 1 if self.violations.count else 2 if self.unread.count else 0
