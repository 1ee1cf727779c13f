"""What a stretch of searching came to. Tallies add up to the same in any grouping."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from harnesscheck._core.part import SomeScenario
from harnesscheck._search.run import Outcome

_KEPT = 3  # failing scenarios for each charge, in case the smallest shrinks badly or is flaky


class Charge(NamedTuple):
    """A rule that a finding blames, and the rules whose violation would explain it instead."""

    rule: str
    unless: tuple[str, ...]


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

    def count(self, method: str, outcome: Outcome) -> None:
        self.exercised.update(outcome.exercised)
        self.scenarios[method] += 1
        self.steps += outcome.steps_run
        for finding in outcome.findings:
            self.keep(Charge(finding.rule, finding.unless), outcome.scenario)

    def add(self, other: "Tally") -> None:
        self.exercised.update(other.exercised)
        self.scenarios.update(other.scenarios)
        self.steps += other.steps
        self.lost += [lost for lost in other.lost if lost not in self.lost]
        self.cut_short |= other.cut_short
        for charge, scenarios in other.failing.items():
            for scenario in scenarios:
                self.keep(charge, scenario)

    def standing(self) -> list[Charge]:
        """The charges that no plainer charge explains."""
        accepted: list[Charge] = []
        undecided = sorted(self.failing, key=lambda charge: (len(charge.unless), charge))
        while undecided:
            in_doubt = {charge.rule for charge in undecided}
            # If charges explain each other in a circle, the plainest stands: none may vanish.
            charge = next((c for c in undecided if in_doubt.isdisjoint(c.unless)), undecided[0])
            accepted.append(charge)
            undecided = [c for c in undecided if c != charge and charge.rule not in c.unless]
        return accepted

    def keep(self, charge: Charge, scenario: SomeScenario) -> None:
        kept = self.failing.setdefault(charge, [])
        if (len(kept) < _KEPT or len(scenario.steps) < len(kept[-1].steps)) and (
            scenario not in kept
        ):
            kept.append(scenario)
            kept.sort(key=lambda scenario: len(scenario.steps))
            del kept[_KEPT:]
