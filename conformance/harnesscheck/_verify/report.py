"""The verdicts of a run, and the exit status that follows from them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from harness_spec import RULES, Level, Rule
from harnesscheck._core.origins import Place
from harnesscheck._core.part import Effort, Offer
from harnesscheck._search.shrink import Counterexample
from harnesscheck._search.tally import Lost


class Verdict(StrEnum):
    HOLDS = "holds"  # its situation arose at least once, and was never violated
    VIOLATED = "violated"  # with a shrunk scenario that failed again in a new process
    UNSUPPORTED = "unsupported"  # the target lacks the part or feature
    INCONCLUSIVE = "inconclusive"  # it never arose, would not reproduce, or hides behind another


class Bearing(Enum):
    """What a verdict does to the run. The exit status, JUnit and pytest all follow it."""

    PASSES = auto()
    FAILS = auto()
    UNDECIDED = auto()  # a MUST without a verdict: neither a pass nor an accusation
    TOLERATED = auto()  # violated, but known to the baseline, or only a SHOULD
    SKIPPED = auto()


@dataclass(frozen=True, slots=True)
class RuleReport:
    rule: Rule
    verdict: Verdict
    exercised: int = 0
    reason: str = ""
    counterexample: Counterexample | None = None
    known: str = ""  # the baseline's reason, for a violation that it lets pass
    behind: tuple[str, ...] = ()  # the rules whose violation could explain this one's failures


@dataclass(frozen=True, slots=True)
class PartReport:
    name: str
    offer: Offer | None  # None if the target lacks the part
    rules: tuple[RuleReport, ...]
    depth: int = 0  # every schedule up to this many steps was run
    scenarios: Mapping[str, int] = field(default_factory=dict)  # by method of search
    steps: int = 0
    lost: tuple[Lost, ...] = ()
    unasked: tuple[str, ...] = ()  # invariants that failed, but that the settings left out
    unreached: tuple[Place, ...] = ()  # the target's own statements that the search never ran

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
    baseline_faults: tuple[str, ...] | None = None  # None if the run had no baseline
    fail_on: Level = Level.MUST  # the lowest level whose violation fails the run

    @property
    def rules(self) -> list[RuleReport]:
        return [report for part in self.parts for report in part.rules]

    @property
    def offered(self) -> list[PartReport]:
        return [part for part in self.parts if part.offer is not None]

    @property
    def judged_anything(self) -> bool:
        return any(r.verdict in (Verdict.HOLDS, Verdict.VIOLATED) for r in self.rules)


def rules_of(part: str, spec: str) -> list[Rule]:
    return [r for r in RULES.values() if r.part == part and _number(r.since) <= _number(spec)]


def fails_on_should(report: Report, strict: bool) -> bool:
    return strict or report.fail_on is Level.SHOULD


def bearing(result: RuleReport, report: Report, strict: bool) -> Bearing:
    must = result.rule.level is Level.MUST
    match result.verdict:
        case Verdict.HOLDS:
            return Bearing.PASSES
        case Verdict.VIOLATED:
            fails = must or fails_on_should(report, strict) or report.baseline_faults is not None
            return Bearing.FAILS if fails and not result.known else Bearing.TOLERATED
        case Verdict.INCONCLUSIVE:
            # A baseline could never be met if what hides behind its entries left the run undecided.
            known = {other.rule.id for other in report.rules if other.known}
            accepted = bool(result.behind) and known.issuperset(result.behind)
            return Bearing.UNDECIDED if must and not accepted else Bearing.SKIPPED
        case Verdict.UNSUPPORTED:
            offered = any(part.name == result.rule.part for part in report.offered)
            # A strict run that passed must not fail for lack of a feature that came later.
            demanded = must and strict and offered and result.rule.since == "1.0"
            return Bearing.FAILS if demanded else Bearing.SKIPPED


def exit_status(report: Report, strict: bool) -> int:
    if report.interrupted:
        return 130
    bearings = {bearing(result, report, strict) for result in report.rules}
    if Bearing.FAILS in bearings or report.baseline_faults:
        return 1
    return 3 if Bearing.UNDECIDED in bearings or not report.judged_anything else 0


def _number(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
