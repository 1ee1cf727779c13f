"""What an audit keeps of a call, and what it reports."""

import re
from dataclasses import dataclass

from harness_impl._log import records
from harness_impl._log.progress import CallProgress
from harness_spec import Json, Rule
from harness_spec._internal import Finding, Judgement


@dataclass(slots=True)
class AuditedCall(CallProgress):
    """One call. The judges know it by `line`, the number of the line that requested it."""

    line: int
    id: str
    tool: str
    arguments: Json
    verdict: str = "undecided"  # allowed, refused; or aborted, blocked, rejected before the gates
    reason: str = ""
    ending: str = "unfinished"  # ok, or the error
    review: str = ""  # what a reviewer decided, and who
    edited: bool = False  # it was requested otherwise than it was planned


class Breaches(Judgement):
    """Charges each fault to its own rule, at the line being read.

    A search may put a fault down to the crash or the cancel before it, because it can try again
    without them. An audit cannot, and its reader wants to know what went wrong.
    """

    line = 0

    def check(self, rule: Rule, holds: bool, fact: int, message: str, **_: object) -> bool:
        return self.demand(rule, holds, message)

    def demand(self, rule: Rule, holds: bool, message: str) -> bool:
        if not holds:
            self.findings.append(Finding(rule.id, self.line, message))
        return holds


def shows_a_run(answer: records.Answer) -> bool:
    """Whether an answer holds something that only a handler could have left."""
    return bool(answer.attempts) or answer.value is not None


def drained(judgement: Judgement) -> list[Finding]:
    """Take the findings out, so that they do not pile up. Their `fact` is a line number."""
    found, judgement.findings = judgement.findings, []
    return [
        Finding(f.rule, f.fact, re.sub(r"call #(\d+)", r"the call on line \1", f.message))
        for f in found
    ]
