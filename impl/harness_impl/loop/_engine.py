"""What a session does next. It never waits: it stops whenever it needs the planner or the caller.

Each tick reads the session, does one thing and logs it, so going on after a pause, a crash or a
replay takes no code of its own.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeAlias

from harness_impl._hot import hot
from harness_impl.loop._copies import copy_call, copy_outcome, copy_plan, expect, plan_json
from harness_impl.loop._hooks import HookAbort, HookReview, Hooks, Occasion, call_hook, describe
from harness_impl.loop._log import Log
from harness_impl.loop._session import History
from harness_impl.loop._values import Call, FinalResult, Outcome, Plan, PlanRequest, PullRequest
from harness_spec import Json
from harness_spec._json import canonical, copy_json
from harness_spec.loop import Choice, Limit, Reason, State, Topic, Trigger, Work, _decisions
from harness_spec.loop._table import WORKING
from harness_spec.loop._values import BAD_CALL

Reflect: TypeAlias = Callable[[Sequence[Outcome]], Choice | None]

_leave_executing = cache(_decisions.leave_executing)
_reflect = cache(_decisions.reflect)
_forbidding = hot(_decisions.forbidding)
_logger = logging.getLogger("harness_impl.loop")


class Engine:
    def __init__(self, log: Log, reflect: Reflect | None, max_refusals: int | None) -> None:
        self.log = log
        self.hooks = Hooks()
        self._reflect = reflect
        self._max_refusals = max_refusals
        self._announced = False  # the before_ hooks of the next plan or step have run

    def advance(self) -> PlanRequest | None:
        """Go on until the planner is needed, or until the caller has control."""
        session = self.log.session
        while (state := session.machine.state) in WORKING:
            if session.trouble is not None:
                self.pause(Reason.ERROR, session.trouble)
            elif session.in_step:
                self._go_on_with_step(state)
            elif session.draft is not None:
                self._commit(session.draft)
            elif session.choice is Choice.FINISH or (state is State.PLANNING and session.plan):
                self.complete(closed=False)
            elif session.refusals and self._too_many_refusals():
                self.pause(Reason.REFUSALS, f"{session.refusals} calls in a row were refused")
            elif session.plan is not None and session.choice is Choice.NEXT:
                self._start_step()
            elif self._may_start(Work.PLAN, Topic.BEFORE_PLAN):
                self.log.emit("plan.request", plan=session.plan_number + bool(session.plan))
                return PlanRequest(copy_json(session.goal), History(session.rounds))
        return None

    def _too_many_refusals(self) -> bool:
        return _decisions.too_many_refusals(self.log.session.refusals, self._max_refusals)

    def _may_start(self, work: Work, topic: Topic, step: str = "", note: str = "") -> bool:
        if limit := self._forbidding(work):
            self._pause_for(limit)
            return False
        if self.hooks.on[topic] and not self._announced:
            self._announced = self._guard(Occasion(topic, step, note=note))
            return False  # hooks take time, so the next tick looks at the budget again
        self._announced = False
        return True

    def _forbidding(self, work: Work, calls_ahead: int = 0) -> Limit | None:
        return _forbidding(work, self.log.used(calls_ahead), self.log.session.budget)

    def _commit(self, draft: Plan) -> None:
        edits: dict[str, Json] = {}
        if self.hooks.on[Topic.AFTER_PLAN]:
            occasion = Occasion(Topic.AFTER_PLAN, plan=copy_plan(draft))
            if not self._guard(occasion):
                return
            try:
                edits.update(plan_json(occasion.plan))
            except (ValueError, TypeError) as error:
                self.crash(f"after_plan left a bad plan: {error}")
                return
        self.log.emit("plan.commit", plan=self.log.session.plan_number, **edits)

    def _start_step(self) -> None:
        session = self.log.session
        step = f"{session.plan_number}.{session.started + 1}"
        note = session.committed().steps[session.started].note
        if self._may_start(Work.STEP, Topic.BEFORE_STEP, step, note):
            self.log.emit("step.start", step=step)

    def _go_on_with_step(self, state: State) -> None:
        session = self.log.session
        if state is State.EXECUTING:
            self._execute()
        elif session.deferred:
            self._pause_for(Limit.TOOL_CALLS)
        elif session.waiting:
            self.log.emit("step.continue", step=session.step_id)
        else:
            self._end_step()

    def _execute(self) -> None:
        """Request as many of the step's calls as the budget allows, once all of those are clear."""
        session = self.log.session
        ready: list[Call] = []
        limit = None
        for call in session.committed().steps[session.started - 1].calls:
            if call.id not in session.waiting:
                continue
            if call.id in session.rejected:
                self._stop(call, "rejected", session.rejected[call.id])
            elif limit := self._forbidding(Work.CALL, len(ready)):
                break
            elif cleared := session.cleared.get(call.id) or self._clear(session.waiting[call.id]):
                ready.append(cleared)
            if session.pause is not None or session.trouble is not None:
                return
        if ready and self.hooks.on[Topic.BEFORE_TOOL_CALL] and self._forbidding(Work.CALL):
            return  # the deadline passed inside a hook; the next tick pauses
        trigger = _leave_executing(bool(ready), limit is not None)
        if trigger is Trigger.REQUEST:
            for call in ready:
                self.log.emit("tool.call", call=call.id, tool=call.tool, arguments=call.arguments)
        elif trigger is Trigger.PAUSE and limit is not None:
            self._pause_for(limit)
        else:
            self._end_step()

    def _clear(self, call: Call) -> Call | None:
        """The call as `before_tool_call` leaves it; None if it is stopped or up for review."""
        session, topic = self.log.session, Topic.BEFORE_TOOL_CALL
        if not self.hooks.on[topic]:
            return call
        occasion, review = Occasion(topic, session.step_id, copy_call(call)), None
        try:
            for hook in self.hooks.on[topic]:
                try:
                    call_hook(hook, occasion)
                except HookReview as asked:  # the other hooks still run: approval skips no guard
                    review = review or str(asked)
            left = expect(Call, occasion.call, "the call")
            final = Call(
                expect(str, left.tool, "tool"), copy_json(left.arguments), call.ref, call.id
            )
        except HookAbort as abort:
            self._stop(call, "aborted", str(abort))
            return None
        except Exception as error:
            message = describe(topic, error)
            self._stop(call, "blocked", message, crashed=True)
            return None
        if review is not None and not (call.id in session.edited and _same(call, final)):
            self.pause(
                Reason.REVIEW, review, call=call.id, tool=final.tool, arguments=final.arguments
            )
            return None
        session.cleared[call.id] = final  # not logged: after a replay the hooks are asked again
        return final

    def _stop(self, call: Call, error: str, message: str, crashed: bool = False) -> None:
        self.log.emit("tool.error", call=call.id, error=error, message=message, value=None)
        if crashed:
            self.log.emit("session.error", message=message)
        self._tell_of(call.id, Topic.ON_ERROR)

    def record(self, call_id: str, value: Json, error: str | None, message: str) -> None:
        if error == Reason.BUDGET_EXCEEDED:
            self.log.emit("tool.deferred", call=call_id)
            return
        if error is None:
            self.log.emit("tool.result", call=call_id, value=value)
        else:
            self.log.emit("tool.error", call=call_id, error=error, message=message, value=value)
        self._tell_of(call_id, Topic.AFTER_TOOL_CALL)
        if error is not None:
            self._tell_of(call_id, Topic.ON_ERROR)

    def _tell_of(self, call_id: str, topic: Topic) -> None:
        if self.hooks.on[topic]:
            told = copy_outcome(self.log.session.outcomes[call_id])
            step = self.log.session.step_id
            self._notify(Occasion(topic, step, told.call, told, message=told.message))

    def _end_step(self) -> None:
        session, wish = self.log.session, None
        steps = session.committed().steps
        outcomes = [session.outcomes[call.id] for call in steps[session.started - 1].calls]
        if self._reflect is not None:
            try:
                said = self._reflect([copy_outcome(outcome) for outcome in outcomes])
                wish = None if said is None else Choice(said)
            except Exception as error:
                self.crash(describe("reflect", error))
                return
        bad_call = any(outcome.error in BAD_CALL for outcome in outcomes)
        choice = _reflect(session.started < len(steps), bad_call, wish)
        self.log.emit("step.end", step=session.step_id, then=choice.value)
        if self.hooks.on[Topic.AFTER_STEP]:
            note = steps[session.started - 1].note
            self._notify(Occasion(Topic.AFTER_STEP, session.step_id, note=note))

    def _pause_for(self, limit: Limit) -> None:
        self.log.emit("budget.warn", limit=limit.value)
        self.pause(Reason.BUDGET_EXCEEDED, f"the limit on {limit} is reached", limit=limit.value)

    def pause(self, reason: Reason, message: str, **details: Json) -> None:
        self.log.emit("session.pause", reason=reason.value, message=message, **details)
        if reason is Reason.BUDGET_EXCEEDED:
            self._notify(Occasion(Topic.ON_BUDGET_EXCEEDED, pull=self.pending()))
        self._notify(Occasion(Topic.ON_PAUSE, pull=self.pending()))

    def complete(self, closed: bool) -> None:
        session = self.log.session
        planned = session.turns > 0 or self._answer() is not None
        ending = _decisions.ending(closed, planned, session.errors > 0)
        self.log.emit("session.complete", ending=ending.value)
        self._notify(Occasion(Topic.ON_COMPLETE, result=self.result()))

    def _answer(self) -> Json:
        plan = self.log.session.plan
        return None if plan is None else copy_json(plan.answer)

    def result(self) -> FinalResult | None:
        session = self.log.session
        if session.ending is None:
            return None
        unanswered = tuple(map(copy_call, session.awaited.values()))
        used = self.log.used()
        return FinalResult(session.ending, self._answer(), used, session.errors, unanswered)

    def pending(self) -> PullRequest | None:
        session = self.log.session
        if session.machine.state is State.AWAITING_TOOL:
            return PullRequest(Reason.TOOL_CALL, tuple(map(copy_call, session.awaited.values())))
        if (pause := session.pause) is None:
            return None
        calls = tuple(map(copy_call, pause.calls))
        return PullRequest(pause.reason, calls, pause.message, pause.limit)

    def crash(self, message: str) -> None:
        """The user's code has raised. The session pauses as soon as the table lets it."""
        self.log.emit("session.error", message=message)
        self._notify(Occasion(Topic.ON_ERROR, message=message), pausing=False)

    def _guard(self, occasion: Occasion) -> bool:
        """Run hooks that stand before some work. The first to raise holds that work back."""
        try:
            for hook in self.hooks.on[occasion.topic]:
                call_hook(hook, occasion)
        except Exception as error:
            self.crash(describe(occasion.topic, error))
            return False
        return True

    def _notify(self, occasion: Occasion, pausing: bool = True) -> None:
        """Run hooks that hear of what has happened. All of them hear, whichever raises."""
        topic, crashes = occasion.topic, []
        for hook in self.hooks.on[topic]:
            try:
                call_hook(hook, occasion)
            except Exception as error:
                if pausing and self.log.session.machine.state not in (State.IDLE, State.DONE):
                    crashes.append(describe(topic, error))
                else:  # the caller is getting control anyway
                    _logger.exception("a hook for %s raised", topic)
        for message in crashes:
            if topic is Topic.ON_ERROR:
                self.log.emit("session.error", message=message)
            else:
                self.crash(message)


def _same(one: Call, other: Call) -> bool:
    return one.tool == other.tool and canonical(one.arguments) == canonical(other.arguments)
