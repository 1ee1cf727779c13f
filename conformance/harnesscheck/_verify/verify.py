"""One run of the suite: search each part wave by wave, shrink what turns up, and give verdicts."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import cycle

from harness_spec import PARTS, RULES, VERSION, Rule
from harness_spec._internal import VERSIONS
from harnesscheck._core.errors import AbortedRun, UsageError
from harnesscheck._core.part import Effort, load_part
from harnesscheck._core.scenario_file import Saved
from harnesscheck._core.text import did_you_mean, plural
from harnesscheck._isolation.pool import Runner
from harnesscheck._search.replay import Replay
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._search.searcher import MAX_LOST
from harnesscheck._search.shrink import Counterexample, Shrink
from harnesscheck._search.tally import Charge, Lost, Tally
from harnesscheck._search.units import Enumeration, Fixed, Unit, waves
from harnesscheck._verify.report import PartReport, Report, RuleReport, Verdict, rules_of


@dataclass(frozen=True)
class Settings:
    parts: tuple[str, ...] = ()  # none: all
    rules: tuple[str, ...] = ()  # none: all
    effort: Effort = "normal"
    seed: int = 0
    spec: str = VERSION
    fixed_cases: bool = True  # off, to measure what the search finds unaided
    known: tuple[Saved, ...] = ()  # a baseline's scenarios, run before anything else
    shard: tuple[int, int] = (0, 1)  # which share of the search to make, from 0, and of how many

    def __post_init__(self) -> None:
        if self.spec not in VERSIONS:
            raise UsageError(f"unknown spec version {self.spec!r}; known: {', '.join(VERSIONS)}")
        for part in self.parts:
            if part not in PARTS:
                raise UsageError(f"unknown part {part!r}; the parts are {', '.join(PARTS)}")
        for name in self.rules:
            rule = find_rule(name)
            if rule not in rules_of(rule.part, self.spec):
                raise UsageError(f"{name} is new in spec {rule.since}, after {self.spec}")
            if self.parts and rule.part not in self.parts:
                raise UsageError(f"{name} is not in the parts asked for: {', '.join(self.parts)}")

    def rules_of(self, part: str) -> list[Rule]:
        if self.parts and part not in self.parts:
            return []
        return [r for r in rules_of(part, self.spec) if not self.rules or r.id in self.rules]


def find_rule(name: str) -> Rule:
    if name not in RULES:
        hint = did_you_mean(name, RULES) or "; `harnesscheck rules` lists them"
        raise UsageError(f"unknown rule {name!r}{hint}")
    return RULES[name]


class Unfinished(UsageError):
    """The adapter broke down in mid-run. `report` holds the verdicts that were reached before."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report


def verify(
    runner: Runner, target: str, settings: Settings, progress: Callable[[str], object] = str
) -> Report:
    """After Ctrl-C, the report holds what is known so far, and is marked as interrupted."""
    asked = {part: rules for part in PARTS if (rules := settings.rules_of(part))}
    searches = {p: PartSearch(runner, p, settings) for p in asked if p in runner.offers}
    interrupted, fault = False, None
    try:
        for search in searches.values():
            search.run(progress)
    except KeyboardInterrupt:
        interrupted = True
    except UsageError as error:  # as which a worker hands on the adapter's fault
        interrupted, fault = True, error
    parts = tuple(
        searches[part].report() if part in searches else absent_part(part, rules)
        for part, rules in asked.items()
    )
    report = Report(target, settings.spec, settings.seed, settings.effort, parts, interrupted)
    if fault is not None:
        raise Unfinished(str(fault), report) if report.judged_anything else fault
    return report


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
        self.tally = Tally()
        self.depth = 0
        self.finished = False
        self._runner = runner
        self._unsupported: Mapping[str, str] = {}
        self._tried: list[Shrink] = []
        self._found: list[tuple[Charge, Counterexample]] = []

    def run(self, progress: Callable[[str], object]) -> None:
        if any(rule.applies_to(self.offer.features) for rule in self.rules):
            (found,) = self._runner.run([_Control(self.part.name)])
            self._unsupported = {} if isinstance(found, Lost) else found
            for wave in self.waves:
                self.search(wave, progress)
                self.shrink()
                if self.tally.cut_short:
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

    def shrink(self) -> None:
        """Shrink each standing charge, unless its rule already has a counterexample as short."""
        jobs = []
        for charge in self.tally.standing():
            job = Shrink(self.part.name, charge, tuple(self.tally.failing[charge]))
            best = self.counterexample(charge.rule)
            shorter = best is None or len(job.scenarios[0].steps) < len(best.scenario.steps)
            asked = any(RULES[rule] in self.rules for rule in (charge.rule, *charge.unless))
            if shorter and asked and job not in self._tried:
                jobs.append(job)
        for job, result in zip(jobs, self._runner.run(jobs), strict=True):
            self._tried.append(job)
            if isinstance(result, Lost):
                self._confirm_unshrunk(job)
            else:
                self.tally.add(result.plainer)
                if result.counterexample is not None:
                    self._found.append((job.charge, result.counterexample))
        if jobs:
            self.shrink()  # what shrinking itself turned up

    def _confirm_unshrunk(self, job: Shrink) -> None:
        """Shorter scenarios hang or crash the target. The violation is no less real for that."""
        replays = self._runner.run([Replay(job.part, job.scenarios[0])] * 2)
        found = [None if isinstance(r, Lost) else r.failures.get(job.charge.rule) for r in replays]
        if found[0] is not None and all(found):
            self._found.append((job.charge, found[0]))

    def counterexample(self, rule: str) -> Counterexample | None:
        standing = [charge for charge in self.tally.standing() if charge.rule == rule]
        found = [example for charge, example in self._found if charge in standing]
        return min(
            found, key=lambda c: (len(c.scenario.steps), len(c.timeline.lines)), default=None
        )

    def report(self) -> PartReport:
        tally, rules = self.tally, tuple(self._verdict(rule) for rule in self.rules)
        return PartReport(
            self.part.name,
            self.offer,
            rules,
            self.depth,
            dict(tally.scenarios),
            tally.steps,
            tuple(tally.lost),
        )

    def _verdict(self, rule: Rule) -> RuleReport:
        if self.offer.variant is not None and rule.id in self.offer.variant.unsupported:
            why = self.offer.variant.unsupported[rule.id]
            if self.counterexample(rule.id) is None:
                return RuleReport(rule, Verdict.UNSUPPORTED, reason=why)
        if not rule.applies_to(self.offer.features):
            needs = " or ".join(map(repr, rule.needs))
            return RuleReport(rule, Verdict.UNSUPPORTED, reason=f"needs the feature {needs}")
        if reason := self._unsupported.get(rule.id):
            return RuleReport(rule, Verdict.UNSUPPORTED, reason=reason)
        exercised = self.tally.exercised[rule.id]
        if (found := self.counterexample(rule.id)) is not None:
            return RuleReport(rule, Verdict.VIOLATED, exercised or 1, found.finding.message, found)
        if doubt := self._doubt(rule):
            return RuleReport(rule, Verdict.INCONCLUSIVE, exercised, doubt)
        return RuleReport(rule, Verdict.HOLDS, exercised, self._excuse(rule))

    def _doubt(self, rule: Rule) -> str:
        if not self.finished:
            why = ": too much of it could not be run" if self.tally.cut_short else ""
            return f"the search did not finish{why}"
        if any(charge.rule == rule.id for charge in self.tally.standing()):
            return "a scenario failed, but not when it was run again: is the target deterministic?"
        if rule is self.part.liveness and self.tally.lost:
            return f"{plural(len(self.tally.lost), 'scenario')} could not be run to the end"
        return "" if self.tally.exercised[rule.id] else "its situation never arose"

    def _excuse(self, rule: Rule) -> str:
        violated = {charge.rule for charge in self.tally.standing()}
        causes = {
            c for charge in self.tally.failing if charge.rule == rule.id for c in charge.unless
        }
        named = ", ".join(sorted(causes & violated))
        return f"some failures in its situation are put down to {named}" if named else ""

    def _status(self) -> str:
        failing = len({charge.rule for charge in self.tally.standing()})
        done = plural(self.tally.scenarios.total(), "scenario")
        return f"{self.part.name}: {done}, depth {self.depth}, {plural(failing, 'rule')} failing"


@dataclass(frozen=True)
class _Control:
    part: str

    def __call__(self, sut: SystemUnderTest) -> Mapping[str, str]:
        if sut.part.control is not None:
            with suppress(AbortedRun):  # the search will meet it too, and report it
                return sut.part.control(sut.offer, lambda one: play(sut, one).facts) or {}
        return {}


def _share(whole: Sequence[Sequence[Unit]], shard: int, shards: int) -> list[list[Unit]]:
    """Units are dealt out in turn. Every shard runs the cheapest, so that it meets every rule."""

    def for_all(unit: Unit) -> bool:
        return isinstance(unit, Fixed) or (isinstance(unit, Enumeration) and unit.depth == 1)

    turns = cycle(range(shards))
    return [[u for u in wave if for_all(u) or next(turns) == shard] for wave in whole]


def absent_part(part: str, rules: Sequence[Rule]) -> PartReport:
    reason = f"the target has no {part} part"
    return PartReport(
        part, None, tuple(RuleReport(rule, Verdict.UNSUPPORTED, reason=reason) for rule in rules)
    )
