"""A call that a reviewer has passed is requested as the reviewer left it."""

from harness_impl._log import records
from harness_spec._internal import canonical
from harness_spec._internal.loop import rules
from harnesscheck._audit.log.values import Breaches

_DONE = {"allow": "approved", "reject": "rejected", "edit": "edited"}


class Reviews:
    def __init__(self, breaches: Breaches) -> None:
        self._breaches = breaches
        self._asked: records.SessionPause | None = None
        # By call, for the plan under way: the decision, and the call as it was reviewed.
        self._decided: dict[str, tuple[records.Decision, records.SessionPause]] = {}

    def see(self, event: records.Event) -> None:
        match event:
            case records.PlanCommit():
                self._decided.clear()
            case records.SessionPause():
                self._asked = event if event.reason == "review" else None
            case records.SessionResume(decision=records.Decision() as decision):
                if self._asked is not None and self._asked.call == decision.call:
                    self._decided[decision.call] = decision, self._asked
                else:
                    message = f"a reviewer decided on {decision.call}, which was not under review"
                    self._breaches.demand(rules.REVIEW_PAUSES, False, message)
            case records.ToolCall() if event.call in self._decided:
                decision, seen = self._decided[event.call]
                edited = decision.verdict == "edit"
                left = [seen.tool, decision.arguments if edited else seen.arguments]
                same = canonical(left) == canonical([event.tool, event.arguments])
                if not same and not (edited and event.rewritten):
                    done = _DONE[decision.verdict]
                    message = f"{event.call} was requested, but not as the reviewer had {done} it"
                    self._breaches.demand(rules.RUNS_ONLY_IF_ALLOWED, False, message)

    def of(self, call: str) -> str:
        """Such as "approved by ann"; empty if nobody has decided on this call."""
        if call not in self._decided:
            return ""
        decision, _ = self._decided[call]
        return _DONE[decision.verdict] + (decision.by and f" by {decision.by}")
