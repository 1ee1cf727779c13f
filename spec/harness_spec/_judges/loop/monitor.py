"""The special situations of a loop, and the checks after whose failure nothing more is judged."""

from collections.abc import Sequence

from harness_spec._judges.blame import Checker, Situation
from harness_spec._rule import Level, Rule
from harness_spec.loop import _rules as rules

# These MUST situations share the blame only for faults that a check marks as their symptoms.
_MUSTS = (rules.PAUSE_RESUMES, rules.ABORT_SKIPS_TOOL, rules.REJECTS_ILLEGAL_INPUT, rules.REPLAYS)
SITUATIONS = (
    *(Situation(rule, covers=()) for rule in _MUSTS if rule is not rules.REPLAYS),
    Situation(rules.RESUME_NEEDS_EXTENSION, prefix="after a resume without more budget, "),
    Situation(rules.RESULT_MATCHES_STEP, prefix="after a repeated result, "),
    Situation(rules.REVIEW_PAUSES, prefix="after a review, "),
    Situation(rules.REPLAYS, covers=()),  # a review that goes wrong only once rebuilt is its fault
    Situation(rules.LONG_PLANS, prefix="in a long plan, "),
    Situation(rules.CRASH_CONTAINED, tuple(Level), prefix="after a hook or planner has raised, "),
)


class Monitor(Checker):
    def demand(
        self, rule: Rule, holds: bool, why: str, unless: Sequence[Rule] = (), general: bool = False
    ) -> bool:
        """A check that the rest of the trace depends on. `general`: any situation may cause it."""
        if not self.check(rule, holds, why, unless=unless, symptom_of=_MUSTS if general else ()):
            self.halted = True
        return holds

    def follows_plan(self, holds: bool, why: str, unless: Sequence[Rule] = ()) -> bool:
        return self.demand(rules.FOLLOWS_PLAN, holds, why, unless, general=True)
