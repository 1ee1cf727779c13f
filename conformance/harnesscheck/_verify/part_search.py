"""The search of one part: wave by wave, with what each wave finds shrunk and confirmed."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import cycle

from harness_spec import RULES, Rule
from harnesscheck._core.errors import AbortedRun
from harnesscheck._core.part import Doubt, SomeScenario, load_part
from harnesscheck._core.text import plural
from harnesscheck._isolation.pool import Runner
from harnesscheck._search.reach import measuring, unreached
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._search.searcher import MAX_LOST
from harnesscheck._search.tally import Lost, Tally
from harnesscheck._search.units import Enumeration, Fixed, Unit, waves
from harnesscheck._verify.evidence import Evidence
from harnesscheck._verify.report import PartReport, RuleReport, Verdict
from harnesscheck._verify.settings import Settings


class PartSearch:
    """The search of one part, and what is known so far."""

    def __init__(self, runner: Runner, name: str, settings: Settings) -> None:
        self.offer = runner.offers[name]
        self.part = load_part(name, self.offer)
        self.rules = settings.rules_of(name)
        plan = self.part.plan(settings.effort, self.offer)
        whole = waves(self.part, self.offer, plan, settings.seed, settings.fixed_cases)
        self.waves = _share(whole, *settings.shard)
        if known := tuple(saved.scenario for saved in settings.known if saved.part == name):
            self.waves.insert(0, [Fixed(name, known)])
        self.evidence = Evidence(runner, name, self.offer, self.rules)
        self.tally = self.evidence.tally
        self.depth = 0
        self.finished = False
        self._runner = runner
        self._doubts: dict[str, str] = {}
        self._cannot_show = dict(self.offer.variant.unsupported if self.offer.variant else {})
        self._cannot_show.update(self.offer.unsupported)

    @property
    def has_work(self) -> bool:
        return any(rule.applies_to(self.offer.features) for rule in self.rules)

    def control(self) -> None:
        """Raises if the target cannot run even a plain call."""
        if self.has_work:
            (found,) = self._runner.run([_Control(self.part.name)])
            reasons, seen = ({}, Tally()) if isinstance(found, Lost) else found
            self.tally.add(seen)
            for rule, why in reasons.items():
                if isinstance(why, Doubt):
                    self._doubts[rule] = why.reason
                else:
                    self._cannot_show[rule] = why

    def run(self, progress: Callable[[str], object]) -> None:
        for wave in self.waves if self.has_work else ():
            self.search(wave, progress)
            self.evidence.establish()
            if self.evidence.leaks:
                self.evidence.try_afresh(self.part.leak_probes(self.offer))
            if self.tally.cut_short or self.evidence.leaks:
                return
        self.finished = True

    def search(self, wave: Sequence[Unit], progress: Callable[[str], object]) -> None:
        with closing(self._runner.run(wave)) as results:
            for result in results:
                self.tally.add(
                    Tally(lost=[result], cut_short=True) if isinstance(result, Lost) else result
                )
                self.tally.cut_short |= len(self.tally.lost) >= MAX_LOST
                if self.tally.cut_short:
                    return
                progress(self._status())
        if wave and isinstance(wave[0], Enumeration):
            self.depth = wave[0].depth

    def report(self) -> PartReport:
        tally, asked = self.tally, {rule.id for rule in self.rules}
        failed = {charge.rule for charge in tally.failing}
        return PartReport(
            self.part.name,
            self.offer,
            tuple(self._verdict(rule) for rule in self.rules),
            self.depth,
            dict(tally.scenarios),
            tally.steps,
            tuple(tally.lost),
            unasked=tuple(sorted(rule for rule in failed - asked if RULES[rule].invariant)),
            unreached=unreached(tally.reached),
        )

    def _verdict(self, rule: Rule) -> RuleReport:
        found = self.evidence.counterexample(rule.id)
        if rule.id in self._cannot_show and found is None:
            return RuleReport(rule, Verdict.UNSUPPORTED, reason=self._cannot_show[rule.id])
        if not rule.applies_to(self.offer.features):
            needs = " or ".join(map(repr, rule.needs))
            return RuleReport(rule, Verdict.UNSUPPORTED, reason=f"needs the feature {needs}")
        exercised = self.tally.exercised[rule.id]
        if found is not None:
            if hint := self._doubts.get(rule.id):
                fix = f"{found.finding.fix or rule.fix} {hint}."
                found = replace(found, finding=replace(found.finding, fix=fix))
            return RuleReport(rule, Verdict.VIOLATED, exercised or 1, found.finding.message, found)
        if not self.evidence.leaks and (behind := self.evidence.explanations(rule.id)):
            return RuleReport(
                rule, Verdict.INCONCLUSIVE, exercised, fix_first(behind), behind=behind
            )
        if doubt := self._doubt(rule):
            return RuleReport(rule, Verdict.INCONCLUSIVE, exercised, doubt)
        return RuleReport(rule, Verdict.HOLDS, exercised)

    def _doubt(self, rule: Rule) -> str:
        if self.evidence.leaks:
            return "state leaks between scenarios"
        if rule.id in self._doubts:
            return self._doubts[rule.id]
        if not self.finished:
            why = ": too much of it could not be run" if self.tally.cut_short else ""
            return f"the search did not finish{why}"
        if any(charge.rule == rule.id for charge in self.tally.failing):
            return "a scenario failed, but not when it was run again: is the target deterministic?"
        if rule is self.part.liveness and self.tally.lost:
            return f"{plural(len(self.tally.lost), 'scenario')} could not be run to the end"
        return "" if self.tally.exercised[rule.id] else "its situation never arose"

    def _status(self) -> str:
        failing = len({charge.rule for charge in self.tally.standing()})
        done = plural(self.tally.scenarios.total(), "scenario")
        return f"{self.part.name}: {done}, depth {self.depth}, {plural(failing, 'rule')} failing"


def fix_first(rules: Sequence[str]) -> str:
    return f"it failed, but another fault would look the same: fix {' and '.join(rules)} first"


@dataclass(frozen=True)
class _Control:
    part: str

    def __call__(self, sut: SystemUnderTest) -> tuple[Mapping[str, str | Doubt], Tally]:
        seen = Tally()
        # Measured, since it is the first to run the lines that run only once in a process.
        with measuring(sut.offer.own_code) as lines:
            reasons = self._reasons(sut, seen)
            seen.reached |= lines()
        return reasons, seen

    def _reasons(self, sut: SystemUnderTest, seen: Tally) -> Mapping[str, str | Doubt]:
        """The rules that the target turns out to have no way of showing, each with the reason."""

        def facts(scenario: SomeScenario) -> Sequence[object]:
            outcome = play(sut, scenario)
            seen.keep_findings(outcome.findings, outcome.scenario)  # wherever it is seen, it counts
            return outcome.facts

        if sut.part.control is not None:
            with suppress(AbortedRun):  # the search will meet it too, and report it
                return sut.part.control(sut.offer, facts) or {}
        return {}


def _share(whole: Sequence[Sequence[Unit]], shard: int, shards: int) -> list[list[Unit]]:
    """Units are dealt out in turn. Every shard runs the cheapest, so that it meets every rule."""

    def for_all(unit: Unit) -> bool:
        return type(unit) is Fixed or (isinstance(unit, Enumeration) and unit.depth == 1)

    turns = cycle(range(shards))
    return [[u for u in wave if for_all(u) or next(turns) == shard] for wave in whole]
