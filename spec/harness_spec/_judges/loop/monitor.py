"""Which rule a fault is charged to, given what has happened in the session so far."""

from collections.abc import Sequence

from harness_spec._judges.blame import Judgement
from harness_spec._rule import MUST, Rule
from harness_spec.loop import _rules as rules

# Situations, each named by the rule that describes it. Of several in force, the last is blamed.
_MUSTS = (rules.PAUSE_RESUMES, rules.ABORT_SKIPS_TOOL, rules.REJECTS_ILLEGAL_INPUT, rules.REPLAYS)
_SHOULDS = (
    rules.RESUME_NEEDS_EXTENSION,
    rules.RESULT_MATCHES_STEP,
    rules.REVIEW_PAUSES,
    rules.LONG_PLANS,
    rules.CRASH_CONTAINED,
)


class Court:
    def __init__(self, judgement: Judgement) -> None:
        self.judgement = judgement
        self.fact = -1
        self.halted = False  # a fault has left the session where nothing more can be judged
        self._musts: Sequence[Rule] = ()
        self._shoulds: Sequence[Rule] = ()

    def enter(self, situation: Rule) -> None:
        self._musts = [r for r in _MUSTS if r is situation or self.in_force(r)]
        self._shoulds = [r for r in _SHOULDS if r is situation or self.in_force(r)]

    def in_force(self, situation: Rule) -> bool:
        return any(rule is situation for rule in (*self._musts, *self._shoulds))

    def check(
        self,
        rule: Rule,
        holds: bool,
        message: str,
        *,
        unless: Sequence[Rule] = (),
        symptom_of: Sequence[Rule] = (),
        fact: int | None = None,
    ) -> bool:
        """`symptom_of` lists the MUST situations whose own sentences also forbid this fault."""
        if self.halted:
            return holds
        within = [r for r in self._musts if any(r is other for other in symptom_of)]
        if rule.level is MUST:
            within += self._shoulds
        elif self._shoulds and self._shoulds[-1] is rules.CRASH_CONTAINED:
            within.append(rules.CRASH_CONTAINED)
        excuses = () if holds else (*unless, *self._musts, *self._shoulds)
        at = self.fact if fact is None else fact
        return self.judgement.check(rule, holds, at, message, within=within, unless=excuses)

    def demand(
        self,
        rule: Rule,
        holds: bool,
        message: str,
        *,
        unless: Sequence[Rule] = (),
        general: bool = False,
    ) -> bool:
        """A check that the rest of the trace depends on. `general`: any situation may cause it."""
        if not self.check(
            rule, holds, message, unless=unless, symptom_of=_MUSTS if general else ()
        ):
            self.halted = True
        return holds

    def survived(self) -> None:
        """The session has come to its proper end, which is evidence for the situations in force."""
        for rule in (rules.PAUSE_RESUMES, rules.REPLAYS, rules.CRASH_CONTAINED):
            if self.in_force(rule):
                self.check(rule, True, "")
