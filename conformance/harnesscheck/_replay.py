"""One saved scenario, run again."""

from dataclasses import dataclass

from harness_spec import RULES
from harnesscheck._errors import Mishap
from harnesscheck._part import Offer, SomeScenario, Story
from harnesscheck._run import Bench, play
from harnesscheck._scenario_file import Saved
from harnesscheck._shrink import Counterexample, counterexample
from harnesscheck._subject import load_part
from harnesscheck._tally import Lost


@dataclass(frozen=True)
class Replayed:
    story: Story
    failures: dict[str, Counterexample]  # the first for each rule


@dataclass(frozen=True)
class Replay:
    part: str
    scenario: SomeScenario

    def __call__(self, bench: Bench) -> Replayed | Lost:
        try:
            outcome = play(bench, self.scenario)
        except Mishap as mishap:
            return Lost(self.scenario, str(mishap))
        findings = sorted(outcome.findings, key=lambda f: (len(f.unless), f.fact), reverse=True)
        return Replayed(
            bench.part.narrate(self.scenario.setup, outcome.facts),
            {finding.rule: counterexample(bench, outcome, finding) for finding in findings},
        )


def obstacle(saved: Saved, offer: Offer | None) -> str:
    """Why the scenario would be unfair to a target that makes this offer, if it would."""
    if offer is None:
        return f"the target has no {saved.part} part"
    missing = set(load_part(saved.part).needs(saved.scenario) - offer.features)
    if saved.rule is not None and not RULES[saved.rule].applies_to(offer.features):
        missing.update(RULES[saved.rule].needs)
    return f"the target does not declare: {', '.join(sorted(missing))}" if missing else ""
