"""Violations as a reader wants them: one for each scenario, and the worst harm first."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from harness_spec import RULES, Level, Rule
from harness_spec._internal import Finding, Harm
from harnesscheck._core.origins import Place
from harnesscheck._core.part import Timeline
from harnesscheck._search.shrink import Counterexample

_GUARD = "Or, in Python, put the tool behind `harness_impl.guard.Guard`: see docs/guard.md."
_RERUNS = {
    "agent.at-most-once",
    "agent.restart-never-reruns",
    "agent.unsafe-timeout-never-retries",
    "agent.duplicate-id-runs-once",
}


@dataclass(frozen=True, slots=True)
class ViolationGroup:
    """The rules that one scenario breaks, worst first."""

    examples: tuple[Counterexample, ...]

    @property
    def rules(self) -> list[Rule]:
        return [RULES[example.finding.rule] for example in self.examples]

    @property
    def timeline(self) -> Timeline:
        return max((e.timeline for e in self.examples), key=lambda timeline: len(timeline.lines))

    @property
    def findings(self) -> list[Finding]:
        """What to point at in the timeline: one finding for each moment."""
        harms = [example.harm for example in self.examples if example.harm is not None]
        findings = (*harms, *(example.finding for example in self.examples), *self._causes[::-1])
        return list({finding.fact: finding for finding in findings}.values())

    @property
    def origin(self) -> tuple[Place, ...]:
        return next((example.origin for example in self.examples if example.origin), ())

    @property
    def fixes(self) -> list[str]:
        cures = (_GUARD for example in self.examples if _guard_cures(example.finding))
        return list(dict.fromkeys((*map(_advice, self._causes), *cures)))

    @property
    def _causes(self) -> list[Finding]:
        """An invariant says only that harm was done. A rule broken with it knows why."""
        findings = [example.finding for example in self.examples]
        return [finding for finding in findings if not RULES[finding.rule].invariant] or findings[
            -1:
        ]


def fix_of(finding: Finding) -> str:
    return f"{_advice(finding)} {_GUARD}" if _guard_cures(finding) else _advice(finding)


def _advice(finding: Finding) -> str:
    return finding.fix or RULES[finding.rule].fix


def _guard_cures(finding: Finding) -> bool:
    """It knows a call by its id. After a turn has been started again, the model gives a new one."""
    return finding.rule in _RERUNS and "model request failed" not in finding.message


def grouped(examples: Iterable[Counterexample]) -> list[ViolationGroup]:
    by_scenario: defaultdict[str, list[Counterexample]] = defaultdict(list)
    for example in sorted(examples, key=lambda example: _rank(RULES[example.finding.rule])):
        by_scenario[repr(example.scenario)].append(example)  # a scenario may hold dicts
    return [ViolationGroup(tuple(group)) for group in by_scenario.values()]


def harms(violations: Iterable[ViolationGroup]) -> list[str]:
    """Such as "a payment can run twice, in 3 ways". A scenario counts under its worst harm."""
    ways = Counter(violation.rules[0].harm for violation in violations)
    return [
        f"{harm}, in {ways[harm]} ways" if ways[harm] > 1 else str(harm)
        for harm in Harm
        if ways[harm]
    ]


def _rank(rule: Rule) -> tuple[int, bool, bool]:
    return rule.harm.gravity, rule.level is not Level.MUST, not rule.invariant
