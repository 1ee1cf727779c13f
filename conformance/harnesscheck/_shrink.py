"""From a failing scenario to the shortest one that fails the same way, and fails again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, islice

from harness_spec._judgement import Finding
from harnesscheck._errors import Mishap
from harnesscheck._part import SomeScenario, Story
from harnesscheck._run import Bench, Outcome, play
from harnesscheck._tally import Charge, Tally

_MAX_RUNS = {False: 1500, True: 15}  # by whether the clock is real, where a run takes seconds
_CONFIRMATIONS = {False: 2, True: 3}
_PAIRS_UP_TO = 12  # steps; beyond that there are too many pairs


@dataclass(frozen=True, slots=True)
class Counterexample:
    scenario: SomeScenario
    finding: Finding
    story: Story  # up to the fact that shows the violation


@dataclass(frozen=True, slots=True)
class Shrunk:
    counterexample: Counterexample | None  # None if no scenario fails again
    # A fault first seen after a cancel, say, may turn out to need none: then it is another rule's.
    plainer: Tally


@dataclass(frozen=True)
class Shrink:
    part: str
    charge: Charge
    scenarios: tuple[SomeScenario, ...]

    def __call__(self, bench: Bench) -> Shrunk:
        plainer = Tally()
        fails = partial(self._failure, bench, plainer)
        for scenario in filter(fails, self.scenarios):
            smallest = _minimise(bench, scenario, fails)
            first, *again = (fails(smallest) for _ in range(_CONFIRMATIONS[bench.offer.real_clock]))
            if first and all(again):
                return Shrunk(counterexample(bench, *first), plainer)
        return Shrunk(None, plainer)

    def _failure(
        self, bench: Bench, plainer: Tally, scenario: SomeScenario
    ) -> tuple[Outcome, Finding] | None:
        try:
            outcome = play(bench, scenario)
        except Mishap:
            return None
        rule, unless = self.charge
        for finding in outcome.findings:
            if finding.rule in unless:
                plainer.keep(Charge(finding.rule, finding.unless), scenario)
        same = (f for f in outcome.findings if f.rule == rule and {*f.unless} <= {*unless})
        return next(((outcome, finding) for finding in same), None)


def _minimise(
    bench: Bench, scenario: SomeScenario, fails: Callable[[SomeScenario], object]
) -> SomeScenario:
    runs_left = _MAX_RUNS[bench.offer.real_clock]
    while True:
        for candidate in islice(_smaller(bench, scenario), runs_left):
            # A long scenario counts as several runs: a world may replay it at each step.
            runs_left -= max(1, len(candidate.steps) ** 2 // 500)
            if runs_left < 0:
                return scenario
            if bench.suits(candidate) and fails(candidate):
                scenario = candidate
                break
        else:
            return scenario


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
