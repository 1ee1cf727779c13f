"""Judges each call: what its hook and its reviewer decided, its request, and its result."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness_spec._json import canonical
from harness_spec._judges.loop.budget import Spending
from harness_spec._judges.loop.cursor import PlannedCall, Status
from harness_spec._judges.loop.events import Counts
from harness_spec._judges.loop.hooks import HookOrder
from harness_spec._judges.loop.monitor import Monitor
from harness_spec._judges.loop.plan import PlanOrder
from harness_spec.loop import _rules as rules
from harness_spec.loop._trace import Act, Call, Hooked, Result, Returned, value_for
from harness_spec.loop._values import BAD_CALL, Reason, Topic, Work

_FORBIDDEN = {
    Status.ABORTED: (rules.ABORT_SKIPS_TOOL, "although a hook had aborted it"),
    Status.BLOCKED: (rules.CRASH_CONTAINED, "although its before_tool_call hook had raised"),
    Status.IN_REVIEW: (rules.REVIEW_PAUSES, "before the caller had decided on it"),
    Status.REJECTED: (rules.REVIEW_PAUSES, "although the caller had rejected it"),
}


@dataclass
class Calls:
    monitor: Monitor
    spending: Spending
    hooks: HookOrder
    counts: Counts
    plan: PlanOrder
    replans: bool  # the loop claims to plan again after a bad call
    untold_aborts: int = 0  # whose reason on_error has yet to be told

    def hooked(self, call: PlannedCall, fact: Hooked) -> None:
        if fact.subscriber == 0:  # the second leaves the first one's edit standing
            call.hooked, call.edit_binds = True, fact.act is Act.EDIT
        if fact.act is Act.EDIT:
            call.edit, call.approved_for = fact, None
        if call.status is Status.BLOCKED:
            call.status = Status.WAITING
        if fact.act in (Act.NOTHING, Act.EDIT) or call.status is not Status.WAITING:
            return
        self.plan.reach(call.step)
        self.spending.maybe_calls += 1
        if fact.act is Act.REVIEW:
            call.asker = fact.subscriber
            # The loop may let an approval stand, so only a pause shows that it did not.
            call.status = Status.WAITING if call.approved else Status.IN_REVIEW
        else:
            self._stop(fact.name, Status.ABORTED if fact.act is Act.ABORT else Status.BLOCKED)

    def _stop(self, name: str, status: Status) -> None:
        cursor = self.plan.cursor
        cursor.calls[name].status = status
        self.counts.stopped += 1
        self.hooks.expect(Topic.AFTER_TOOL_CALL, name, required=False)
        self.hooks.excuse(Topic.AFTER_STEP, cursor.steps[cursor.at].name)

    def check_aborts_told(self, fact: Returned) -> None:
        cursor = self.plan.cursor
        in_batch = cursor.in_step and len(cursor.steps[cursor.at].calls) > 1
        # A batch may report its aborts with its results, so only a later return is too late.
        if not (self.untold_aborts and fact.reason is not None and in_batch):
            message = "on_error was not told the reason for the abort"
            self.monitor.check(rules.ABORT_SKIPS_TOOL, not self.untold_aborts, message)
            self.untold_aborts = 0

    def held_for_review(self, named: Sequence[str]) -> None:
        """The loop has paused for a review, which may be of a call that had been approved."""
        cursor, calls = self.plan.cursor, self.plan.cursor.calls
        alone = not cursor.current(Status.IN_REVIEW)
        asked = [n for n in cursor.current(Status.WAITING) if calls[n].asker is not None]
        again = [name for name in asked if name in named or (alone and not named)]
        if alone and again and all(calls[n].asker == calls[n].approved_for for n in again):
            message = f"{again[0]} is held for the same review again, after its approval"
            self.monitor.check(rules.REVIEW_PAUSES, False, message)
        for name in again:
            calls[name].status = Status.IN_REVIEW

    def decide(self, named: Sequence[str], allow: bool) -> None:
        in_review = self.plan.cursor.current(Status.IN_REVIEW)
        names = [name for name in in_review if name in named] or in_review
        for name in names:
            if allow:
                call = self.plan.cursor.calls[name]
                call.status, call.approved = Status.WAITING, True
                call.asker, call.approved_for = None, call.asker if len(names) == 1 else None
            else:
                self._stop(name, Status.REJECTED)
                self.plan.cursor.failed = True

    def request(self, asked: Call) -> None:
        monitor, cursor, said = self.monitor, self.plan.cursor, f"{asked.name} was requested"
        if (call := cursor.calls.get(asked.name)) is None:
            monitor.follows_plan(False, f"{said}, and is not in the plan")
        elif call.status in _FORBIDDEN:
            rule, although = _FORBIDDEN[call.status]
            monitor.demand(rule, False, f"{said} {although}")
        elif call.status is not Status.WAITING:
            monitor.follows_plan(False, f"{said} a second time")
        elif monitor.follows_plan(call.step >= cursor.at, f"{said} out of order"):
            self.plan.reach(call.step)
            got = canonical(asked.arguments)
            edited = call.edit is not None and got == canonical(call.edit.arguments)
            if call.edit_binds:
                message = f"{said} with {got}, not as the hook had left it"
                monitor.check(rules.HOOKS_CAN_CHANGE, edited, message, symptom_of=(rules.REPLAYS,))
            elif not edited and got != canonical(call.arguments):
                monitor.follows_plan(False, f"{said} with {got}, not as planned")
            if self.hooks.watching and monitor.in_force(rules.ABORT_SKIPS_TOOL):
                message = f"after an abort, before_tool_call did not fire for {asked.name}"
                monitor.demand(rules.ABORT_SKIPS_TOOL, call.hooked, message, (rules.HOOK_ORDER,))
            self.hooks.began(Topic.BEFORE_TOOL_CALL, asked.name)
            self.spending.spend(Work.CALL, asked.name)
            call.status = Status.REQUESTED

    def answer(self, result: Result) -> None:
        cursor, call = self.plan.cursor, self.plan.cursor.calls[result.call]
        if result.error == Reason.BUDGET_EXCEEDED:  # handed back unrun, to be requested again
            call.status = Status.WAITING
            self.counts.handed_back += 1
            self.spending.calls -= 1
            self.hooks.give_up()
            return
        call.status, call.succeeded = Status.ANSWERED, result.error is None
        call.value = result.value
        self.counts.results += 1
        self.counts.values += call.succeeded
        self.hooks.expect(Topic.AFTER_TOOL_CALL, result.call, required=call.succeeded)
        if not call.succeeded:
            cursor.failed = True
            self.plan.must_replan |= self.replans and result.error in BAD_CALL
            self.hooks.excuse(Topic.AFTER_STEP, cursor.steps[cursor.at].name)

    def check_value(self, fact: Hooked) -> None:
        if (call := self.plan.cursor.calls.get(fact.name)) and call.succeeded:
            # The caller may have scribbled on a value that it shares with the loop.
            paid = fact.value.get("paid") if isinstance(fact.value, dict) else None
            holds = isinstance(paid, list) and {"paid": paid[:1]} == value_for(fact.name)
            if call.value is not None:
                holds = canonical(fact.value) == canonical(call.value)
            message = f"after_tool_call is told {canonical(fact.value):.60} for {fact.name}"
            self.monitor.check(rules.RESULT_DELIVERED, holds, f"{message}, not its result")
