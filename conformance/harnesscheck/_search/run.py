"""The driver: runs steps against a target, drains the world, and has the trace judged."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, Self

from harness_spec import RULES
from harness_spec._internal import Finding, put_down_to
from harnesscheck._core.errors import AbortedRun, Stalled
from harnesscheck._core.part import (
    Line,
    Offer,
    Pick,
    Scenario,
    SomePart,
    SomeScenario,
    Timeline,
    World,
    load_part,
)
from harnesscheck._search.reach import unmeasured

_TRIES_WHEN_STALLED = 4


class Subject(Protocol):
    """A loaded target, however it is reached."""

    @property
    def offers(self) -> Mapping[str, Offer]:
        """By the name of each part that the target has."""

    def world(self, part: SomePart, setup: object, seed: int) -> World[object, object]: ...


class Watch:
    """Is told what is about to run, and does nothing. A worker's journal writes it down."""

    def begin(self, setup: object) -> None:
        pass

    def step(self, step: object) -> None:
        pass

    def beat(self) -> None:
        """A step is run again: no part of the scenario, but a sign of life."""

    def end(self) -> None:
        pass


@dataclass(frozen=True)
class SystemUnderTest:
    """One part of one target, ready to be run."""

    subject: Subject
    part: SomePart
    offer: Offer
    watch: Watch

    @classmethod
    def of(cls, subject: Subject, part: str, watch: Watch | None = None) -> Self:
        offer = subject.offers[part]
        return cls(subject, load_part(part, offer), offer, watch or Watch())

    def suits(self, scenario: SomeScenario) -> bool:
        return self.part.needs(scenario) <= self.offer.features


@dataclass(frozen=True, slots=True)
class Outcome:
    scenario: SomeScenario  # without the drain, which is worked out afresh on every run
    facts: Sequence[object]
    findings: Sequence[Finding]
    exercised: Counter[str]
    steps_run: int
    asides: Sequence[Line] = ()

    def timeline(self, part: SomePart) -> Timeline:
        told = part.narrate(self.scenario.setup, self.facts)
        lines = sorted((*self.asides, *told.lines), key=lambda line: line.fact)
        return replace(told, lines=tuple(lines)) if self.asides else told


class Run:
    """One scenario under way. Use it as a context manager."""

    def __init__(self, sut: SystemUnderTest, setup: object) -> None:
        self.sut, self.setup = sut, setup
        self.generator = sut.part.generator(setup, sut.offer)
        self.steps: list[object] = []
        self.facts: list[object] = []
        self._asides: list[Line] = []
        self.breaches: dict[str, Finding] = {}  # the first of each invariant, by its id
        self._monitors = [
            monitor
            for monitor in sut.part.invariants(setup)
            if monitor.rule.applies_to(sut.offer.features)
        ]
        self._sent: list[object] = []  # the steps as the world got them
        sut.watch.begin(setup)
        try:
            self._world = sut.subject.world(sut.part, setup, 0)
        except BaseException:
            sut.watch.end()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            self._world.close()
        finally:
            self.sut.watch.end()

    def step(self, step: object) -> None:
        self.steps.append(step)  # first: if the watch refuses it, it is still part of the scenario
        for plain in self.generator.expand(step):
            self.sut.watch.step(plain)
            self._sent.append(plain)
            facts = self._world.step(plain)
            for fact in facts:
                self._record(fact)
            self.generator.see(plain, facts)
        if aside := self.sut.part.aside(step):
            self._asides.append(Line(len(self.facts), aside))

    def _record(self, fact: object) -> None:
        for monitor in self._monitors:
            if (breach := monitor.see(fact)) is not None:
                finding = Finding(monitor.rule.id, len(self.facts), breach.message, fix=breach.fix)
                self.breaches.setdefault(finding.rule, finding)
        self.facts.append(fact)

    def take(self, steps: Iterable[object]) -> None:
        for step in steps:
            self.step(step)

    def move(self, name: str, pick: Pick) -> None:
        self.take(getattr(self.generator, name)(pick))

    def finish(self) -> Outcome:
        scenario = Scenario(self.setup, tuple(self.steps))
        self.take(self.generator.drain())
        return unmeasured(lambda: self._judged(scenario))

    def harm_before(self, aborted: AbortedRun) -> Outcome | None:
        """What the monitors saw has happened, even if the scenario then cannot go on."""
        if not self.breaches or isinstance(aborted, Stalled):
            return None
        scenario, found = Scenario(self.setup, tuple(self.steps)), [*self.breaches.values()]
        return Outcome(scenario, self.facts, found, Counter(), len(self._sent), self._asides)

    def _judged(self, scenario: SomeScenario) -> Outcome:
        part, features = self.sut.part, self.sut.offer.features
        judgement = part.judge(self.setup, features, self.facts)
        if (compare := part.compare_with_fresh) is not None:
            judgement = compare(judgement, self.setup, self.sut.offer, self.facts, self._fresh)
        if part.judge_rerun is not None:
            part.judge_rerun(judgement, self.facts, self._rerun())
        judgement.exercised += Counter({m.rule.id: m.exercised for m in self._monitors})
        judged = (f for f in judgement.findings if RULES[f.rule].applies_to(features))
        findings = [*self.breaches.values(), *judged]
        if (rule := part.environment_rule(self.setup)) is not None:
            judgement.exercised[rule.id] += 1
            findings = put_down_to(rule, findings, self._plainly(scenario)) if findings else []
            # Not even an odd environment excuses harm.
            excused = (breach for breach in self.breaches.values() if breach not in findings)
            findings = [*(replace(breach, context=(rule.id,)) for breach in excused), *findings]
        return Outcome(
            scenario, self.facts, findings, judgement.exercised, len(self._sent), self._asides
        )

    def _plainly(self, scenario: SomeScenario) -> Sequence[Finding]:
        """What the same steps show in an ordinary environment."""
        self._world.close()
        setup = self.sut.part.without_environment(scenario.setup)
        with Run(replace(self.sut, watch=Watch()), setup) as run:
            run.take(scenario.steps)
            return run.finish().findings

    def _fresh(self, setup: object, seed: int = 0) -> World[object, object]:
        self._world.close()
        self._world = self.sut.subject.world(self.sut.part, setup, seed)
        return self._world

    def _rerun(self) -> list[object]:
        world, facts = self._fresh(self.setup, seed=1), list[object]()
        for step in self._sent:
            self.sut.watch.beat()
            facts += world.step(step)
        return facts


def drive(sut: SystemUnderTest, setup: object, script: Callable[[Run], None]) -> Outcome:
    """Run `script` on a fresh world and judge what happened. Raises AbortedRun or AdapterError."""
    tries = 0
    while True:
        try:
            with Run(sut, setup) as run:
                try:
                    script(run)
                    return run.finish()
                except AbortedRun as aborted:
                    if (outcome := run.harm_before(aborted)) is None:
                        raise
                    return outcome
        except Stalled:
            tries += 1
            if tries == _TRIES_WHEN_STALLED:
                raise


def play(sut: SystemUnderTest, scenario: SomeScenario) -> Outcome:
    return drive(sut, scenario.setup, lambda run: run.take(scenario.steps))
