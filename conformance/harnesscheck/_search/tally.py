"""What a stretch of searching came to. Tallies add up to the same in any grouping."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from harness_spec._internal import Finding
from harnesscheck._core.part import SomeScenario
from harnesscheck._search.run import Outcome

_KEPT = 3  # failing scenarios for each charge, in case the smallest shrinks badly or is flaky


class Charge(NamedTuple):
    """A kind of finding: all that decides whether another fault could explain it."""

    rule: str
    unless: tuple[str, ...]
    context: tuple[str, ...] = ()

    @classmethod
    def of(cls, finding: Finding) -> Self:
        return cls(finding.rule, finding.unless, finding.context)

    def explains(self, other: "Charge") -> bool:
        """A fault that needs a cancel is no excuse for breaking the rule about cancels."""
        return self.rule in other.unless and other.rule not in self.context


@dataclass(frozen=True, slots=True)
class Lost:
    """A scenario that could not be judged."""

    scenario: SomeScenario | None
    reason: str


@dataclass
class Tally:
    exercised: Counter[str] = field(default_factory=Counter)
    scenarios: Counter[str] = field(default_factory=Counter)  # by method of search
    steps: int = 0
    failing: dict[Charge, list[SomeScenario]] = field(default_factory=dict)
    lost: list[Lost] = field(default_factory=list)
    cut_short: bool = False
    reached: set[tuple[str, int]] = field(default_factory=set)  # the target's files and lines

    def count(self, method: str, outcome: Outcome) -> None:
        self.exercised.update(outcome.exercised)
        self.scenarios[method] += 1
        self.steps += outcome.steps_run
        self.keep_findings(outcome.findings, outcome.scenario)

    def keep_findings(self, findings: Iterable[Finding], scenario: SomeScenario) -> None:
        for finding in findings:
            self.keep(Charge.of(finding), scenario)

    def add(self, other: "Tally") -> None:
        self.exercised.update(other.exercised)
        self.scenarios.update(other.scenarios)
        self.steps += other.steps
        self.reached |= other.reached
        self.lost += [lost for lost in other.lost if lost not in self.lost]
        self.cut_short |= other.cut_short
        for charge, scenarios in other.failing.items():
            for scenario in scenarios:
                self.keep(charge, scenario)

    def standing(self) -> list[Charge]:
        """The charges that no other standing charge explains, plainest first."""
        accepted: list[Charge] = []
        undecided = sorted(self.failing, key=lambda c: (len(c.unless), len(c.context), c))
        while undecided:
            unexplained = (c for c in undecided if not any(o.explains(c) for o in undecided))
            # If charges explain each other in a circle, the plainest stands: none may vanish.
            charge = next(unexplained, undecided[0])
            accepted.append(charge)
            undecided = [c for c in undecided if c != charge and not charge.explains(c)]
        return accepted

    def keep(self, charge: Charge, scenario: SomeScenario) -> None:
        kept = self.failing.setdefault(charge, [])
        if (len(kept) < _KEPT or len(scenario.steps) < len(kept[-1].steps)) and (
            scenario not in kept
        ):
            kept.append(scenario)
            kept.sort(key=lambda scenario: len(scenario.steps))
            del kept[_KEPT:]
