"""One saved scenario, run again."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from harness_spec import RULES
from harnesscheck._core.errors import AbortedRun
from harnesscheck._core.origins import Origins, locating
from harnesscheck._core.part import Offer, SomeScenario, Timeline, load_part
from harnesscheck._core.scenario_file import Saved
from harnesscheck._search.run import Outcome, SystemUnderTest, play
from harnesscheck._search.shrink import Counterexample, counterexample
from harnesscheck._search.tally import Charge, Lost


@dataclass(frozen=True)
class Replayed:
    timeline: Timeline
    found: Mapping[Charge, Counterexample]  # the first of each kind of finding

    @property
    def failures(self) -> dict[str, Counterexample]:
        """For each rule that failed, the finding that leaves the least doubt."""
        ranked = sorted(self.found.values(), key=lambda c: (len(c.finding.unless), c.finding.fact))
        return {found.finding.rule: found for found in reversed(ranked)}


@dataclass(frozen=True)
class Replay:
    part: str
    scenario: SomeScenario

    def __call__(self, sut: SystemUnderTest) -> Replayed | Lost:
        try:
            with locating(sut.offer.own_code) as origins:
                outcome = play(sut, self.scenario)
        except AbortedRun as aborted:
            return Lost(self.scenario, str(aborted))
        firsts = {Charge.of(f): f for f in sorted(outcome.findings, key=lambda f: f.fact)[::-1]}
        return Replayed(
            outcome.timeline(sut.part),
            {
                charge: _located(counterexample(sut, outcome, f), outcome, origins)
                for charge, f in firsts.items()
            },
        )


def _located(found: Counterexample, outcome: Outcome, origins: Origins) -> Counterexample:
    findings = (f for f in (found.harm, found.finding) if f and 0 <= f.fact < len(outcome.facts))
    places = (origins.of(outcome.facts[finding.fact]) for finding in findings)
    return replace(found, origin=next(filter(None, places), ()))


def obstacle(saved: Saved, offer: Offer | None) -> str:
    """Why the scenario would be unfair to a target that makes this offer, if it would."""
    if offer is None:
        return f"the target has no {saved.part} part"
    missing = set(load_part(saved.part, offer).needs(saved.scenario) - offer.features)
    if saved.rule is not None and not RULES[saved.rule].applies_to(offer.features):
        missing.update(RULES[saved.rule].needs)
    return f"the target does not declare: {', '.join(sorted(missing))}" if missing else ""
