"""The loop's public face: it checks the caller's input, and waits for the planner."""

import time
from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import cache
from inspect import isawaitable, iscoroutine
from typing import TypeAlias

from harness_impl.loop._copies import dump, expect, load, plan_json
from harness_impl.loop._engine import Engine, Reflect
from harness_impl.loop._hooks import Hook, describe
from harness_impl.loop._log import Journal, Log
from harness_impl.loop._session import FORMAT
from harness_impl.loop._values import (
    Allow,
    Edit,
    FinalResult,
    IllegalInput,
    Limits,
    Outcome,
    Plan,
    PlanRequest,
    PullRequest,
    Reject,
    Step,
    budget_of,
    limits_of,
)
from harness_spec import Json, JsonObject
from harness_spec._codec import encode
from harness_spec._json import copy_json
from harness_spec.loop import Input, Reason, State, Usage, accepts
from harness_spec.loop._decisions import extended

Planner: TypeAlias = Callable[
    [PlanRequest], Plan | Sequence[Step] | Awaitable[Plan | Sequence[Step]]
]
Decision: TypeAlias = Allow | Reject | Edit

_accepts = cache(accepts)


class _Busy:
    """Keeps a hook, the planner or a second task from driving a session that is being driven."""

    def __init__(self) -> None:
        self.now = False

    def __enter__(self) -> None:
        if self.now:
            raise IllegalInput("the session is running; wait until it has returned")
        self.now = True

    def __exit__(self, *exception: object) -> None:
        self.now = False


class Loop:
    """One session. It plans and keeps the books; the caller runs the tools. Not thread-safe.

    `reflect` is handed each finished step's outcomes, and may choose what follows. `journal` gets
    each event before it takes effect: if it raises, the event has not happened and the error
    reaches the caller. `clock` gives monotonic seconds.
    """

    def __init__(
        self,
        planner: Planner,
        *,
        limits: Limits | None = None,
        reflect: Reflect | None = None,
        max_refusals: int | None = None,
        journal: Journal | None = None,
        clock: Callable[[], float] | None = None,
    ) -> None:
        if not callable(planner):
            raise TypeError(f"the planner must be callable, not {planner!r:.60}")
        if max_refusals is not None and (type(max_refusals) is not int or max_refusals < 1):
            raise ValueError(f"max_refusals must be 1 or more, not {max_refusals!r}")
        budget = budget_of(Limits() if limits is None else expect(Limits, limits, "limits"))
        self._planner = planner
        self._log = Log(budget, clock or time.monotonic, journal)
        self._engine = Engine(self._log, reflect, max_refusals)
        self._busy = _Busy()
        self._awaiting_planner = False

    @property
    def state(self) -> State:
        return self._log.session.machine.state

    @property
    def limits(self) -> Limits:
        return limits_of(self._log.session.budget)

    @property
    def used(self) -> Usage:
        return self._log.used()

    @property
    def steps_left(self) -> int:
        """The steps of the current plan that have not started."""
        session = self._log.session
        return 0 if session.plan is None else len(session.plan.steps) - session.started

    @property
    def pending(self) -> PullRequest | FinalResult | None:
        """Where the session stands. None if it is fresh, or was cut short and needs `resume()`."""
        return self._engine.pending() or self._engine.result()

    def on(self, topic: str, hook: Hook) -> None:
        self._engine.hooks.add(topic, hook)

    def events(self, offset: int = 0) -> Iterator[JsonObject]:
        """Copies of the events logged so far, from number `offset` on."""
        if offset < 0:
            raise ValueError(f"offset must be 0 or more, not {offset}")
        return map(load, self._log.lines[offset:])

    def replay(self, events: Iterable[Json]) -> None:
        """Make this fresh loop the session that logged `events`. It calls none of your code."""
        with self._busy:
            self._admit(Input.RUN, "replay")
            self._log.replay(events)

    def run(self, goal: Json) -> PullRequest | FinalResult:
        with self._busy:
            self._start(goal)
            return self._drive()

    async def arun(self, goal: Json) -> PullRequest | FinalResult:
        """`run`, for a planner that may have to be awaited."""
        with self._busy:
            self._start(goal)
            return await self._adrive()

    def resume(
        self, *outcomes: Outcome, extend: Limits | None = None, decision: Decision | None = None
    ) -> PullRequest | FinalResult:
        """Go on: with an outcome for each open call, with more budget, or with a decision."""
        with self._busy:
            self._take(outcomes, extend, decision)
            return self._drive()

    async def aresume(
        self, *outcomes: Outcome, extend: Limits | None = None, decision: Decision | None = None
    ) -> PullRequest | FinalResult:
        """`resume`, for a planner that may have to be awaited."""
        with self._busy:
            self._take(outcomes, extend, decision)
            return await self._adrive()

    def record(self, outcome: Outcome) -> None:
        """Log one outcome of a batch now, without going on. `resume()` follows the last."""
        with self._busy:
            self._record([outcome], all_of_them=False)

    def close(self) -> FinalResult:
        """End the session. An `arun` or `aresume` that awaits the planner then drops its reply."""
        with _Busy() if self._awaiting_planner else self._busy:
            self._admit(Input.CLOSE, "close")
            self._engine.complete(closed=True)
        return expect(FinalResult, self.pending, "the result")

    def _admit(self, given: Input, what: str) -> None:
        paused = self._log.session.pause is not None
        if not _accepts(self.state, paused, given):
            idle = "paused" if paused else "fresh"
            now = idle if self.state is State.IDLE else f"in {self.state}"
            raise IllegalInput(f"a session that is {now} does not take {what}")

    def _start(self, goal: Json) -> None:
        self._admit(Input.RUN, "run")
        limits = encode(self._log.session.budget)
        self._log.emit("session.start", format=FORMAT, goal=copy_json(goal), limits=limits)

    def _take(
        self, outcomes: Sequence[Outcome], extend: Limits | None, decision: Decision | None
    ) -> None:
        session = self._log.session
        if session.pause is None and (extend is not None or decision is not None):
            raise IllegalInput("only a paused session takes an extension or a decision")
        if outcomes:
            self._record(outcomes, all_of_them=True)
            return
        self._admit(Input.RESUME, "resume without outcomes")
        if session.pause is not None:
            extra = Limits() if extend is None else expect(Limits, extend, "extend")
            limits = encode(extended(session.budget, budget_of(extra)))
            verdict = _decision_json(session.pause, decision)
            self._log.emit("session.resume", limits=limits, decision=verdict)
        self._log.start_clock()

    def _record(self, outcomes: Sequence[Outcome], all_of_them: bool) -> None:
        self._admit(Input.RESULT, "an outcome")
        awaited = self._log.session.awaited
        checked: dict[str, tuple[Json, str | None, str]] = {}
        for given in outcomes:
            call_id = expect(Outcome, given, "an outcome").call.id
            if call_id not in awaited or call_id in checked:
                raise IllegalInput(f"call {call_id!r} is not awaiting an outcome")
            error = None if given.error is None else str(expect(str, given.error, "error"))
            checked[call_id] = copy_json(given.value), error, expect(str, given.message, "message")
        if all_of_them and len(checked) < len(awaited):
            missing = ", ".join(call_id for call_id in awaited if call_id not in checked)
            raise IllegalInput(f"each call needs an outcome, and there is none for {missing}")
        self._log.start_clock()
        for call_id, answer in checked.items():
            self._engine.record(call_id, *answer)

    def _drive(self) -> PullRequest | FinalResult:
        while request := self._engine.advance():
            try:
                reply = self._planner(request)
                if iscoroutine(reply):
                    reply.close()
                    raise TypeError("an async planner needs arun and aresume")
                plan = _checked(reply)
            except Exception as error:
                self._engine.crash(describe("the planner", error))
            else:
                self._draft(plan)
        return self._handed_back()

    async def _adrive(self) -> PullRequest | FinalResult:
        while request := self._engine.advance():
            try:
                plan = _checked(await self._await_planner(request))
            except (Exception, CancelledError) as error:
                if self.state is not State.DONE:
                    self._engine.crash(describe("the planner", error))
                if isinstance(error, CancelledError):
                    self._engine.advance()  # pauses, which stops the clock
                    raise
            else:
                if self.state is not State.DONE:
                    self._draft(plan)
        return self._handed_back()

    async def _await_planner(self, request: PlanRequest) -> object:
        reply = self._planner(request)
        if not isawaitable(reply):
            return reply
        self._awaiting_planner = True
        try:
            return await reply
        finally:
            self._awaiting_planner = False

    def _draft(self, plan: JsonObject) -> None:
        self._log.emit("plan.draft", plan=self._log.session.plan_number, **plan)

    def _handed_back(self) -> PullRequest | FinalResult:
        pending = self.pending
        if pending is None:
            raise AssertionError(f"the loop stopped in {self.state}")
        return pending


def _checked(reply: object) -> JsonObject:
    plan = plan_json(reply)
    dump(plan)  # an integer too long to write is the planner's fault, not the log's
    return plan


def _decision_json(pause: PullRequest, decision: Decision | None) -> Json:
    if pause.reason is not Reason.REVIEW:
        if decision is not None:
            raise IllegalInput(f"no call is under review; the pause is for {pause.reason}")
        return None
    call_id = pause.calls[0].id
    match decision:
        case Allow() if decision.call_id == call_id:
            return {"call": call_id, "verdict": "allow"}
        case Reject() if decision.call_id == call_id:
            reason = expect(str, decision.reason, "a reason")
            return {"call": call_id, "verdict": "reject", "reason": reason}
        case Edit() if decision.call_id == call_id:
            return {"call": call_id, "verdict": "edit", "arguments": copy_json(decision.arguments)}
    raise IllegalInput(f"call {call_id!r} is under review, and needs an Allow, Reject or Edit")
