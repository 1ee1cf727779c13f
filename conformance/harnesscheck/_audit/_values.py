"""What an audit keeps of a call, and what it reports."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from harness_spec import Json, Rule
from harness_spec._judgement import Finding, Judgement

# A line that has passed the schema of its type, which says what each field holds.
Record: TypeAlias = Mapping[str, Any]


@dataclass(slots=True)
class Entry:
    """One call. The judges know it by `line`, the number of the line that requested it."""

    line: int
    id: str
    tool: str
    arguments: Json
    verdict: str = "undecided"  # allowed, refused; or aborted, blocked, rejected before the gates
    reason: str = ""
    ending: str = "unfinished"  # ok, or the error
    attempts: int = 0
    live: bool = False
    edited: bool = False  # it was requested otherwise than it was planned
    history: list[tuple[int, Record]] = field(default_factory=list)  # its attempts and its answer


@dataclass(frozen=True, slots=True)
class Breach:
    rule: str
    line: int
    message: str


class Breaches(Judgement):
    """Charges each fault to its own rule, at the line being read.

    A search may put a fault down to the crash or the cancel before it, because it can try again
    without them. An audit cannot, and its reader wants to know what went wrong.
    """

    line = 0

    def check(
        self,
        rule: Rule,
        holds: bool,
        fact: int,
        message: str,
        *,
        within: Sequence[Rule] = (),
        unless: Sequence[Rule] = (),
    ) -> bool:
        return self.demand(rule, holds, message)

    def demand(self, rule: Rule, holds: bool, message: str) -> bool:
        if not holds:
            self.findings.append(Finding(rule.id, self.line, message))
        return holds


def shows_a_run(error: Record) -> bool:
    """Whether a `tool.error` line holds something that only a handler could have left."""
    return bool(error.get("attempts")) or error["value"] is not None


def drained(judgement: Judgement) -> list[Breach]:
    """Take the findings out, so that they do not pile up."""
    found, judgement.findings = judgement.findings, []
    return [
        Breach(f.rule, f.fact, re.sub(r"call #(\d+)", r"the call on line \1", f.message))
        for f in found
    ]
