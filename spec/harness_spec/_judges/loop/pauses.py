"""Judges pauses: each needs a cause, and a spent budget must lead to one."""

from dataclasses import dataclass

from harness_spec._judges.loop.budget import Spending
from harness_spec._judges.loop.cursor import Status
from harness_spec._judges.loop.hooks import HookOrder
from harness_spec._judges.loop.monitor import Monitor
from harness_spec._judges.loop.plan import PlanOrder
from harness_spec.loop import _rules as rules
from harness_spec.loop._values import Reason, Topic


@dataclass
class Pauses:
    monitor: Monitor
    spending: Spending
    hooks: HookOrder
    plan: PlanOrder
    crashes: int = 0  # of hooks or the planner, that have not had their pause
    review_asked: bool = False
    handed_back: bool = False  # the caller answered a call with `budget_exceeded`

    def for_caller(self, reason: Reason, refused: bool) -> None:
        if reason is Reason.REVIEW:
            caused = self.review_asked or bool(self.plan.cursor.current(Status.IN_REVIEW))
            self.review_asked = False
        elif reason is Reason.REFUSALS:
            caused = refused
        else:
            caused, self.crashes = self.crashes > 0, self.crashes - 1
        message = f"the loop paused for {reason}, with no cause"
        self.monitor.demand(rules.LEGAL_TRANSITIONS, caused, message, general=True)
        if reason is Reason.REVIEW:
            self.monitor.check(rules.REVIEW_PAUSES, True)

    def for_budget(self, again: bool, extended: bool) -> None:
        """`again`: the session has come straight from a pause, `extended` or not."""
        monitor, spending, doubts = self.monitor, self.spending, self.plan.doubts()
        handed_back, self.handed_back = self.handed_back, False
        if spending.overspent:
            return
        reached = handed_back or not spending.allows(*self.plan.cursor.next_work())
        unless = doubts + (rules.RESUME_NEEDS_EXTENSION,) * spending.resumed_bare
        message = "the loop paused before any limit was reached"
        monitor.demand(rules.BUDGET_PAUSES, reached, message, unless, general=True)
        if self.hooks.watching:
            fired = self.hooks.fired[Topic.ON_BUDGET_EXCEEDED]
            message = f"on_budget_exceeded fired {fired} times"
            monitor.check(rules.BUDGET_PAUSES, fired == 1 or (again and fired == 0), message)
        if not handed_back and self._rest_fits():
            message = "the loop paused although the rest of the plan fits its budget"
            unless = (rules.BUDGET_PAUSES, *doubts)
            monitor.check(rules.EXACT_BUDGET_COMPLETES, False, message, unless=unless)
        elif again and not extended:
            monitor.check(rules.RESUME_NEEDS_EXTENSION, True)

    def _rest_fits(self) -> bool:
        cursor = self.plan.cursor
        if not cursor.planned or cursor.troubled():
            return False  # a new plan could need any amount
        steps, calls = 0, len(cursor.current(Status.WAITING))
        for step in cursor.ahead():
            steps, calls = steps + 1, calls + len(step.calls)
            if not self.spending.allows(steps, calls):
                return False
        return self.spending.allows(steps, calls)

    def ended_early(self, undone: str) -> None:
        message, doubts = f"the session ended with {undone} still to do", self.plan.doubts()
        if self.spending.allows(*self.plan.cursor.next_work()):
            self.monitor.follows_plan(False, message, doubts)
        else:
            message += ", where a spent budget calls for a pause"
            self.monitor.demand(rules.BUDGET_PAUSES, False, message, (*doubts, rules.FOLLOWS_PLAN))
