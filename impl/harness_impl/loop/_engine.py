"""Carries out the step's effects, and tells the step what came of each. It decides nothing.

It is written once, as coroutines. They suspend only to await the user's planner or hooks, and only
while `can_wait` is set, so the synchronous API runs them to their end without an event loop.
"""

import logging
from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Sequence
from inspect import isawaitable, iscoroutine
from typing import TypeAlias

from harness_impl.loop._copies import copy_call, copy_outcome, copy_plan, expect, plan_json
from harness_impl.loop._hooks import HookAbort, HookReview, Hooks, Occasion, describe
from harness_impl.loop._log import Log
from harness_impl.loop._store import STOPS, History, Slot
from harness_impl.loop._values import (
    Call,
    FinalResult,
    Outcome,
    Plan,
    PlanRequest,
    PullRequest,
    Step,
)
from harness_spec import JsonObject
from harness_spec._json import canonical, copy_json
from harness_spec.loop import Choice, Reason, State, Topic
from harness_spec.loop import _events as on
from harness_spec.loop._events import Cause, Do, Effects, Guards, Mark, Result
from harness_spec.loop._step import REQUEST, RETURN

Reflect: TypeAlias = Callable[[Sequence[Outcome]], Choice | None]
Planner: TypeAlias = Callable[
    [PlanRequest], Plan | Sequence[Step] | Awaitable[Plan | Sequence[Step]]
]

_NOT_AWAITED = "a hook that returns a coroutine must be `async def`, under arun, aresume or aclose"
_logger = logging.getLogger("harness_impl.loop")


class Engine:
    """`slot` is the call that an effect concerns, and `body` what the news before it came with."""

    def __init__(
        self, log: Log, planner: Planner, reflect: Reflect | None, max_refusals: int | None
    ) -> None:
        self.log = log
        self.hooks = Hooks()
        self.can_wait = True
        self.waiting_for: Topic | Do | None = None
        self.backlog: list[tuple[Effects, Slot]] = []  # hooks that have yet to hear of an outcome
        self.trusted = False  # not to edit the calls to run, or what `reflect` is handed
        self._planner = planner
        self._reflect = reflect
        self._max_refusals = max_refusals

    async def advance(self) -> None:
        """Go on until the caller has control."""
        try:
            await self.catch_up()
            await self._tick_on()
        except CancelledError as error:
            if (effect := self.waiting_for) is not None:
                await self._raised(effect, error)
                await self._tick_on()  # pauses, which stops the clock
            raise
        finally:
            self.waiting_for = None

    async def catch_up(self) -> None:
        while self.backlog:
            await self.carry_out(*self.backlog.pop(0))

    async def _tick_on(self) -> None:
        log, store, hooks = self.log, self.log.store, self.hooks.on
        guards = Topic.BEFORE_TOOL_CALL
        while True:
            at = log.state.scratch.ready
            slot = store.waiting[at] if at < len(store.waiting) else None
            tick = on.Tick(log.now_ms(), bool(hooks[guards]), self._max_refusals)
            effects = log.feed(tick, slot)
            if effects is RETURN:
                return
            if effects is REQUEST and slot is not None:
                effects = log.emit("tool.call", _request(slot))
            if effects:
                await self.carry_out(effects, slot)

    async def carry_out(
        self, effects: Effects, slot: Slot | None = None, body: JsonObject | None = None
    ) -> None:
        body = body or {}
        for effect in effects:
            match effect:
                case Do.CALL_PLANNER:
                    await self._plan()
                case Do.REFLECT:
                    await self._ask_reflect()
                case Topic.BEFORE_TOOL_CALL if slot is not None:
                    await self._clear(slot)
                case Topic.BEFORE_PLAN | Topic.AFTER_PLAN | Topic.BEFORE_STEP:
                    await self._guard(Topic(effect))
                case Do.REPORT_CRASH:
                    await self._notify(
                        Do.REPORT_CRASH, Occasion(Topic.ON_ERROR, message=str(body["message"]))
                    )
                case Topic():
                    if self.hooks.on[effect]:
                        await self._notify(effect, self._occasion(effect, slot))
                case _:
                    then = self.log.emit(*self._event(effect, slot, body))
                    await self.carry_out(then, slot, body)

    def _event(
        self, effect: on.Effect, slot: Slot | None, body: JsonObject
    ) -> tuple[str, JsonObject]:
        """The type and the fields of the event that the step has ordered."""
        store = self.log.store
        match effect:
            case Mark.ASKED:
                return effect.value, {"plan": store.plan_number + bool(store.plan.steps)}
            case Mark.DRAFTED:
                return effect.value, {"plan": store.plan_number, **body}
            case Do.COMMIT_PLAN:
                return "plan.commit", {"plan": store.plan_number, **body}
            case Do.START_STEP:
                return "step.start", {"step": f"{store.plan_number}.{store.started + 1}"}
            case Mark.CONTINUED:
                return effect.value, {"step": store.step_id}
            case on.StepEnded(then):
                return "step.end", {"step": store.step_id, "then": then.value}
            case Result() if slot is not None:
                why = {"error": STOPS[effect], "message": body.get("message", slot.rejection)}
                return "tool.error", {"call": slot.call.id, **why, "value": None}
            case Mark.CRASHED:
                return effect.value, body
            case on.Warned(limit):
                return "budget.warn", {"limit": limit.value}
            case on.Paused():
                return "session.pause", self._pause(effect, body)
            case on.Completed(ending):
                return "session.complete", {"ending": ending.value}
        raise AssertionError(f"the shell cannot carry out {effect!r}")

    def _pause(self, pause: on.Paused, body: JsonObject) -> JsonObject:
        if pause.limit is not None:
            body = {"message": f"the limit on {pause.limit} is reached", "limit": pause.limit.value}
        elif pause.cause is Cause.REFUSALS:
            body = {"message": f"{self.log.state.session.refusals} calls in a row were refused"}
        elif pause.cause is Cause.ERROR:
            body = {"message": self.log.store.crash}
        return {"reason": Reason[pause.cause.name].value, **body}

    async def _result(self, effect: Topic | Do, returned: object) -> object:
        """What the user's function gave, awaited if need be."""
        if returned is None or not isawaitable(returned):
            return returned
        if not self.can_wait:
            if not iscoroutine(returned):
                return returned
            returned.close()  # a guard that was never awaited has checked nothing
            if effect is Do.CALL_PLANNER:
                raise TypeError("an async planner needs arun and aresume")
            raise TypeError(_NOT_AWAITED)
        self.waiting_for = effect
        try:
            returned = await returned
        except Exception:
            self.waiting_for = None
            raise
        self.waiting_for = None  # it stays set on a cancel, for `advance`
        return returned

    async def _raised(self, effect: Topic | Do, error: BaseException) -> None:
        source, effects = _SOURCES.get(effect, effect), self.log.feed(on.Raised(effect))
        if Do.LOG_CRASH in effects:
            _logger.error("a hook for %s raised", source, exc_info=error)
        else:
            await self.carry_out(effects, None, {"message": describe(source, error)})

    async def _plan(self) -> None:
        store, effect = self.log.store, Do.CALL_PLANNER
        request = PlanRequest(copy_json(store.goal), History(store.rounds))
        try:
            plan = plan_json(await self._result(effect, self._planner(request)))
        except Exception as error:
            await self._raised(effect, error)
        else:
            await self.carry_out(self.log.feed(on.Finished(effect)), None, plan)

    async def _ask_reflect(self) -> None:
        store, wish = self.log.store, None
        if self._reflect is not None:
            calls = store.plan.steps[store.started - 1].calls
            try:
                own = [store.outcomes[call.id] for call in calls]
                said = self._reflect(own if self.trusted else [*map(copy_outcome, own)])
                wish = None if said is None else Choice(said)
            except Exception as error:
                await self._raised(Do.REFLECT, error)
                return
        await self.carry_out(self.log.feed(on.Reflected(wish)))

    async def _guard(self, topic: Topic) -> None:
        """Run hooks that stand before some work. The first to raise holds that work back."""
        edits: JsonObject = {}
        if hooks := self.hooks.on[topic]:
            occasion = self._occasion(topic, None)
            try:
                for hook in hooks:
                    await self._result(topic, hook(occasion))
                edits = plan_json(occasion.plan) if topic is Topic.AFTER_PLAN else {}
            except Exception as error:
                await self._raised(topic, error)
                return
        await self.carry_out(self.log.feed(on.Finished(topic)), None, edits)

    async def _clear(self, slot: Slot) -> None:
        call, topic = slot.call, Topic.BEFORE_TOOL_CALL
        occasion, review = Occasion(topic, self.log.store.step_id, copy_call(call)), None
        body: JsonObject = {}
        try:
            for hook in self.hooks.on[topic]:
                try:
                    await self._result(topic, hook(occasion))
                except HookReview as asked:  # the other hooks still run: approval skips no guard
                    review = review or str(asked)
            left = expect(Call, occasion.call, "the call")
            tool, arguments = expect(str, left.tool, "tool"), copy_json(left.arguments)
        except HookAbort as abort:
            guards, body = Guards.ABORTED, {"message": str(abort)}
        except Exception as error:
            guards, body = Guards.RAISED, {"message": describe(topic, error)}
        else:
            guards, slot.final = Guards.PASSED, Call(tool, arguments, call.ref, call.id)
            if review is not None:
                guards = Guards.REVIEW if _same(call, slot.final) else Guards.REVIEW_OF_CHANGE
                body = {"message": review, "call": call.id, "tool": tool, "arguments": arguments}
        await self.carry_out(self.log.feed(guards, slot), slot, body)

    async def _notify(self, effect: Topic | Do, occasion: Occasion) -> None:
        """Run hooks that hear of what has happened. All of them hear, whichever raises."""
        errors = []
        for hook in self.hooks.on[occasion.topic]:
            try:
                await self._result(effect, hook(occasion))
            except Exception as error:
                errors.append(error)
        for each in errors:
            await self._raised(effect, each)

    def _occasion(self, topic: Topic, slot: Slot | None) -> Occasion:
        store = self.log.store
        match topic:
            case Topic.AFTER_PLAN:
                return Occasion(topic, plan=copy_plan(store.draft))
            case Topic.BEFORE_STEP | Topic.AFTER_STEP:
                number = store.started + (topic is Topic.BEFORE_STEP)
                note = store.plan.steps[number - 1].note
                return Occasion(topic, f"{store.plan_number}.{number}", note=note)
            case Topic.AFTER_TOOL_CALL | Topic.ON_ERROR if slot is not None:
                told = copy_outcome(store.outcomes[slot.call.id])
                return Occasion(topic, store.step_id, told.call, told, message=told.message)
            case Topic.ON_PAUSE | Topic.ON_BUDGET_EXCEEDED:
                return Occasion(topic, pull=self.pending())
        return Occasion(topic, result=self.result())

    def result(self) -> FinalResult | None:
        log, store = self.log, self.log.store
        if store.ending is None:
            return None
        answer, errors = copy_json(store.plan.answer), log.state.session.errors
        return FinalResult(store.ending, answer, log.used(), errors, _copies(self._awaited()))

    def pending(self) -> PullRequest | None:
        if self.log.machine.state is State.AWAITING_TOOL:
            own = self._awaited()
            return PullRequest(Reason.TOOL_CALL, own if self.trusted else _copies(own))
        if (pause := self.log.store.pause) is None:
            return None
        return PullRequest(pause.reason, _copies(pause.calls), pause.message, pause.limit)

    def _awaited(self) -> tuple[Call, ...]:
        return tuple([slot.call for slot in self.log.store.awaited.values()])


_SOURCES: dict[Topic | Do, str] = {Do.CALL_PLANNER: "the planner", Do.REPORT_CRASH: "on_error"}


def _copies(calls: Sequence[Call]) -> tuple[Call, ...]:
    return tuple(map(copy_call, calls))


def _request(slot: Slot) -> JsonObject:
    call = slot.final
    body = {"call": call.id, "tool": call.tool, "arguments": call.arguments}
    rewritten = slot.edited and not _same(slot.call, call)
    return {**body, "rewritten": True} if rewritten else body


def _same(one: Call, other: Call) -> bool:
    return one.tool == other.tool and canonical(one.arguments) == canonical(other.arguments)
