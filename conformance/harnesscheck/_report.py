"""The verdicts of a run, and the exit status that follows from them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from harness_spec import RULES, Level, Rule
from harnesscheck._part import Effort, Offer
from harnesscheck._shrink import Counterexample
from harnesscheck._tally import Lost


class Verdict(StrEnum):
    HOLDS = "holds"  # its situation arose at least once, and was never violated
    VIOLATED = "violated"  # with a shrunk scenario that was replayed and failed again
    UNSUPPORTED = "unsupported"  # the target lacks the part or feature
    INCONCLUSIVE = "inconclusive"  # its situation never arose, or a failure would not reproduce


@dataclass(frozen=True, slots=True)
class RuleReport:
    rule: Rule
    verdict: Verdict
    exercised: int = 0
    reason: str = ""
    counterexample: Counterexample | None = None


@dataclass(frozen=True, slots=True)
class PartReport:
    name: str
    offer: Offer | None  # None if the target lacks the part
    rules: tuple[RuleReport, ...]
    depth: int = 0  # every schedule up to this many steps was run
    scenarios: Mapping[str, int] = field(default_factory=dict)  # by method of search
    steps: int = 0
    lost: tuple[Lost, ...] = ()

    @property
    def counts(self) -> Counter[Verdict]:
        return Counter(report.verdict for report in self.rules)

    def conformant(self, spec: str) -> bool:
        """Every MUST holds, those that `--rule` left out included."""
        holding = {report.rule for report in self.rules if report.verdict is Verdict.HOLDS}
        return all(r in holding for r in rules_of(self.name, spec) if r.level is Level.MUST)


@dataclass(frozen=True, slots=True)
class Report:
    target: str
    spec: str
    seed: int
    effort: Effort
    parts: tuple[PartReport, ...]
    interrupted: bool = False

    @property
    def rules(self) -> list[RuleReport]:
        return [report for part in self.parts for report in part.rules]


def rules_of(part: str, spec: str) -> list[Rule]:
    return [r for r in RULES.values() if r.part == part and _number(r.since) <= _number(spec)]


def exit_status(report: Report, strict: bool) -> int:
    if report.interrupted:
        return 130
    offered = [rule for part in report.parts if part.offer is not None for rule in part.rules]
    seen = {(rule.rule.level, rule.verdict) for rule in offered}
    failing = {(Level.MUST, Verdict.VIOLATED)}
    if strict:
        failing |= {(Level.SHOULD, Verdict.VIOLATED), (Level.MUST, Verdict.UNSUPPORTED)}
    if seen & failing:
        return 1
    judged = any(verdict in (Verdict.HOLDS, Verdict.VIOLATED) for _, verdict in seen)
    return 3 if not judged or (Level.MUST, Verdict.INCONCLUSIVE) in seen else 0


def _number(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
