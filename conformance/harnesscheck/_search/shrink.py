"""From a failing scenario to the shortest one that fails the same way, and fails again."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations, islice
from weakref import WeakKeyDictionary

from harness_spec import RULES
from harness_spec._internal import Finding
from harnesscheck._core.errors import AbortedRun
from harnesscheck._core.origins import Place
from harnesscheck._core.part import Line, SomeScenario, Timeline
from harnesscheck._search.run import Outcome, Subject, SystemUnderTest, play
from harnesscheck._search.tally import Charge, Tally

_MAX_RUNS = {False: 1500, True: 15}  # by whether the clock is real, where a run takes seconds
_CONFIRMATIONS = {False: 2, True: 3}
_PAIRS_UP_TO = 12  # steps; beyond that there are too many pairs
_HEADROOM = 8  # past a threshold, so that other steps which fill the store can be deleted
_STACK_HEADROOM = 150  # or the stack would not overflow in a replay whose caller is less deep
_MOST_LINES, _AT_EACH_END = 60, 12
_outcomes: WeakKeyDictionary[Subject, dict[str, Outcome]] = WeakKeyDictionary()


@dataclass(frozen=True, slots=True)
class Counterexample:
    scenario: SomeScenario
    finding: Finding
    timeline: Timeline  # up to the fact that shows the violation, or the harm
    harm: Finding | None = None  # a broken invariant that follows in the same scenario
    # The target's own lines from which that fact came about, innermost first. No part of a verdict.
    origin: tuple[Place, ...] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True)
class Shrunk:
    counterexample: Counterexample | None  # None if no scenario fails again
    # Every failure met on the way. A fault first seen after a cancel may turn out to need none.
    seen: Tally
    breaks: frozenset[Charge] = frozenset()  # all that the counterexample's scenario shows


@dataclass(frozen=True)
class Shrink:
    part: str
    charge: Charge
    scenarios: tuple[SomeScenario, ...]

    def __call__(self, sut: SystemUnderTest) -> Shrunk:
        seen = Tally()
        fails = partial(self._failure, sut, seen)
        for scenario in self.scenarios:
            if (failure := fails(scenario)) is None:
                continue
            if _overflows_the_stack(failure[0]) and sut.part.size(scenario):
                smallest = _threshold(sut, scenario, fails, _STACK_HEADROOM)
            else:
                # Sized down first, as each run then costs less; and last, for the exact threshold.
                smallest = _minimise(sut, _threshold(sut, scenario, fails, _HEADROOM), fails)
                smallest = _threshold(sut, smallest, fails)
            first, *again = (fails(smallest) for _ in range(_CONFIRMATIONS[sut.offer.real_clock]))
            if first and all(again):
                return Shrunk(
                    counterexample(sut, *first), seen, frozenset(map(Charge.of, first[0].findings))
                )
        return Shrunk(None, seen)

    def _failure(
        self, sut: SystemUnderTest, seen: Tally, scenario: SomeScenario
    ) -> tuple[Outcome, Finding] | None:
        try:
            outcome = _played(sut, scenario)
        except AbortedRun:
            return None
        seen.keep_findings(outcome.findings, scenario)
        rule, unless, context = self.charge
        same = (
            f
            for f in outcome.findings
            if f.rule == rule and {*f.unless} <= {*unless} and {*f.context} <= {*context}
        )
        return next(((outcome, finding) for finding in same), None)


def _overflows_the_stack(outcome: Outcome) -> bool:
    return any(RecursionError.__name__ in finding.message for finding in outcome.findings)


def _threshold(
    sut: SystemUnderTest,
    scenario: SomeScenario,
    fails: Callable[[SomeScenario], object],
    extra: int = 0,
) -> SomeScenario:
    """A scenario at scale, at the least size at which it fails, and `extra` more."""
    if not (size := sut.part.size(scenario)):
        return scenario
    resized = partial(sut.part.resized, scenario)
    if size == 1 or not fails(resized(size - 1)):
        return scenario
    least = bisect_left(range(size - 1), True, 1, key=lambda n: bool(fails(resized(n))))
    padded = resized(min(least + extra, size))
    return padded if fails(padded) else resized(least)


def _played(sut: SystemUnderTest, scenario: SomeScenario) -> Outcome:
    """A program's run costs a process, and rules that fail together try the same scenarios. So
    each is run once here; the result is confirmed in a new process anyway."""
    if sut.offer.variant is None:
        return play(sut, scenario)
    outcomes, key = _outcomes.setdefault(sut.subject, {}), repr(scenario)
    if key not in outcomes:
        outcomes[key] = play(sut, scenario)
    return outcomes[key]


def _minimise(
    sut: SystemUnderTest, scenario: SomeScenario, fails: Callable[[SomeScenario], object]
) -> SomeScenario:
    runs_left = _MAX_RUNS[sut.offer.real_clock]
    while True:
        for candidate in islice(_smaller(sut, scenario), runs_left):
            # A long scenario counts as several runs: a world may replay it at each step.
            runs_left -= max(1, len(candidate.steps) ** 2 // 500, sut.part.size(candidate) // 20)
            if runs_left < 0:
                return scenario
            if sut.suits(candidate) and fails(candidate):
                scenario = candidate
                break
        else:
            return scenario


def counterexample(sut: SystemUnderTest, outcome: Outcome, finding: Finding) -> Counterexample:
    timeline = outcome.timeline(sut.part)
    later = (f for f in outcome.findings if RULES[f.rule].invariant and f.fact > finding.fact)
    harm = None if RULES[finding.rule].invariant else min(later, key=lambda f: f.fact, default=None)
    lines = _abridged(tuple(line for line in timeline.lines if line.fact <= (harm or finding).fact))
    return Counterexample(outcome.scenario, finding, replace(timeline, lines=lines), harm)


def _abridged(lines: tuple[Line, ...]) -> tuple[Line, ...]:
    """A scenario at scale is told by its beginning and its end."""
    if len(lines) <= _MOST_LINES:
        return lines
    first, last = lines[:_AT_EACH_END], lines[-_AT_EACH_END:]
    gap = Line(first[-1].fact, f"({len(lines) - 2 * _AT_EACH_END:,} more lines)", first[-1].at_ms)
    return (*first, gap, *last)


def _smaller(sut: SystemUnderTest, scenario: SomeScenario) -> Iterator[SomeScenario]:
    steps = scenario.steps
    size = len(steps)
    while size:
        for start in reversed(range(0, len(steps), size)):
            yield replace(scenario, steps=steps[:start] + steps[start + size :])
        size //= 2
    for candidate in sut.part.simpler(scenario):
        if candidate != scenario:
            yield candidate
    if len(steps) <= _PAIRS_UP_TO:
        for pair in combinations(range(len(steps)), 2):
            yield replace(scenario, steps=tuple(s for i, s in enumerate(steps) if i not in pair))
