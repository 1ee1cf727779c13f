"""One trace before the dispatch judge, and the special situations that arose in it."""

from collections.abc import Sequence

from harness_spec._judges.blame import Judgement
from harness_spec._judges.dispatch.history import NEVER, Attempt, Execution, History, When
from harness_spec._rule import MUST, Rule
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch._trace import Manner


class Hearing:
    def __init__(self, history: History, features: frozenset[str]) -> None:
        self.history, self.setup = history, history.setup
        self.judgement, self._features = Judgement(), features
        # Where every handler blocks, that is the plain case and excuses nothing.
        defiant = () if "sync" in features else filter(_is_defiant, history.attempts)
        onsets = (
            (rules.KEY_BINDS_CALL, (call.start for call in history.calls if call.contested)),
            (rules.CANCEL_ISOLATED, (call.end for call in history.calls if call.cancelled)),
            (rules.STUBBORN_HANDLER, (attempt.start for attempt in defiant)),
        )
        firsts = ((rule, min(whens, default=NEVER)) for rule, whens in onsets)
        self._situations = [(rule, onset) for rule, onset in firsts if onset is not NEVER]

    def situations(self, when: When) -> list[Rule]:
        return [rule for rule, onset in self._situations if onset.moment <= when.moment]

    def check(
        self,
        rule: Rule,
        holds: bool,
        when: When,
        message: str,
        execution: Execution | None = None,
        unless: Sequence[Rule] = (),
    ) -> bool:
        """Pass the `execution` if callers that fail to share it could cause the same sight."""
        if not rule.applies_to(self._features):
            return holds  # or a special situation would take the blame for what is no fault
        situations = self.situations(when)
        within = situations if rule.level is MUST else []
        if rule.level is not MUST and rules.KEY_BINDS_CALL in situations:
            unless = (*unless, rules.KEY_BINDS_CALL)  # an attempt may serve the key's other user
        if execution is not None and len(execution.calls) > 1:
            if rule.level is MUST:
                within = [rules.KEY_COLLAPSES, *within]
                message = f"callers of one key did not share one execution: {message}"
            else:
                unless = (*unless, rules.KEY_COLLAPSES)
        return self.judgement.check(rule, holds, when.fact, message, within=within, unless=unless)

    def budget_may_be_spent(self, when: When, own_charge: bool) -> bool:
        """On the harshest reading, which charges every call and every retry."""
        if self.setup.call_budget is None:
            return False
        executions = (e for family in self.history.families.values() for e in family)
        retries = sum(a.start < when for e in executions for a in e.attempts[1:])
        calls = sum(call.start < when for call in self.history.calls) - (not own_charge)
        return calls + retries >= self.setup.call_budget


def _is_defiant(attempt: Attempt) -> bool:
    if attempt.tool.manner is Manner.STUBBORN:
        return attempt.interrupt is not NEVER or attempt.overran
    return attempt.tool.manner is Manner.BLOCKING
