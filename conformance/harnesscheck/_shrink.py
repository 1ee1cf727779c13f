"""From a failing scenario to the shortest one that fails the same way, and fails again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, islice

from harness_spec._judgement import Finding
from harnesscheck._errors import Mishap
from harnesscheck._part import SomeScenario, Story
from harnesscheck._run import Bench, Outcome, play
from harnesscheck._tally import Charge

_MAX_RUNS = {False: 1500, True: 15}  # by whether the clock is real, where a run takes seconds
_CONFIRMATIONS = {False: 2, True: 3}
_PAIRS_UP_TO = 12  # steps; beyond that there are too many pairs


@dataclass(frozen=True, slots=True)
class Counterexample:
    scenario: SomeScenario
    finding: Finding
    story: Story  # up to the fact that shows the violation


@dataclass(frozen=True)
class Shrink:
    part: str
    charge: Charge
    scenarios: tuple[SomeScenario, ...]

    def __call__(self, bench: Bench) -> Counterexample | None:
        """None if no scenario fails again."""
        for scenario in self.scenarios:
            if self._failure(bench, scenario) is not None:
                smallest = self._minimise(bench, scenario)
                tries = _CONFIRMATIONS[bench.offer.real_clock]
                failures = [self._failure(bench, smallest) for _ in range(tries)]
                if all(failures):
                    return failures[0]
        return None

    def _minimise(self, bench: Bench, scenario: SomeScenario) -> SomeScenario:
        runs_left = _MAX_RUNS[bench.offer.real_clock]
        while True:
            for candidate in islice(_smaller(bench, scenario), runs_left):
                runs_left -= 1
                if bench.suits(candidate) and self._failure(bench, candidate) is not None:
                    scenario = candidate
                    break
            else:
                return scenario

    def _failure(self, bench: Bench, scenario: SomeScenario) -> Counterexample | None:
        try:
            outcome = play(bench, scenario)
        except Mishap:
            return None
        for finding in outcome.findings:
            if finding.rule == self.charge.rule and {*finding.unless} <= {*self.charge.unless}:
                return counterexample(bench, outcome, finding)
        return None


def counterexample(bench: Bench, outcome: Outcome, finding: Finding) -> Counterexample:
    story = bench.part.narrate(outcome.scenario.setup, outcome.facts)
    lines = tuple(line for line in story.lines if line.fact <= finding.fact)
    return Counterexample(outcome.scenario, finding, replace(story, lines=lines))


def _smaller(bench: Bench, scenario: SomeScenario) -> Iterator[SomeScenario]:
    steps = scenario.steps
    size = len(steps)
    while size:
        for start in reversed(range(0, len(steps), size)):
            yield replace(scenario, steps=steps[:start] + steps[start + size :])
        size //= 2
    for candidate in bench.part.simpler(scenario):
        if candidate != scenario:
            yield candidate
    if len(steps) <= _PAIRS_UP_TO:
        for pair in combinations(range(len(steps)), 2):
            yield replace(scenario, steps=tuple(s for i, s in enumerate(steps) if i not in pair))
