"""One saved scenario, run again."""

from dataclasses import dataclass

from harness_spec import RULES
from harnesscheck._core.errors import AbortedRun
from harnesscheck._core.part import Offer, SomeScenario, Timeline, load_part
from harnesscheck._core.scenario_file import Saved
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._search.shrink import Counterexample, counterexample
from harnesscheck._search.tally import Lost


@dataclass(frozen=True)
class Replayed:
    timeline: Timeline
    failures: dict[str, Counterexample]  # the first for each rule


@dataclass(frozen=True)
class Replay:
    part: str
    scenario: SomeScenario

    def __call__(self, sut: SystemUnderTest) -> Replayed | Lost:
        try:
            outcome = play(sut, self.scenario)
        except AbortedRun as aborted:
            return Lost(self.scenario, str(aborted))
        findings = sorted(outcome.findings, key=lambda f: (len(f.unless), f.fact), reverse=True)
        return Replayed(
            outcome.timeline(sut.part),
            {finding.rule: counterexample(sut, outcome, finding) for finding in findings},
        )


def obstacle(saved: Saved, offer: Offer | None) -> str:
    """Why the scenario would be unfair to a target that makes this offer, if it would."""
    if offer is None:
        return f"the target has no {saved.part} part"
    missing = set(load_part(saved.part, offer).needs(saved.scenario) - offer.features)
    if saved.rule is not None and not RULES[saved.rule].applies_to(offer.features):
        missing.update(RULES[saved.rule].needs)
    return f"the target does not declare: {', '.join(sorted(missing))}" if missing else ""
