"""The loop's public face: it checks the caller's input, and hands it to the engine."""

import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sequence
from functools import cache
from typing import TypeAlias

from harness_impl.loop._copies import copy_event, expect
from harness_impl.loop._engine import Engine, Planner, Reflect
from harness_impl.loop._hooks import Hook
from harness_impl.loop._log import Journal, Log
from harness_impl.loop._store import FORMAT
from harness_impl.loop._values import (
    Allow,
    Edit,
    FinalResult,
    IllegalInput,
    Limits,
    Outcome,
    PullRequest,
    Reject,
    budget_of,
    limits_of,
)
from harness_spec import Json, JsonObject
from harness_spec._codec import encode
from harness_spec._json import copy_json
from harness_spec.loop import Ending, Input, Reason, State, Usage, accepts
from harness_spec.loop._decisions import extended
from harness_spec.loop._events import Completed, Do
from harness_spec.loop._step import takes_follow_up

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

    `reflect` returns a `harness_spec.loop.Choice`, or None for the default. An agent that is driven
    by a model plans one batch at a time: `reflect=lambda outcomes: Choice.REPLAN`.

    If the planner raises or is cancelled, the session pauses with the reason `error`. Input that
    the session cannot take raises IllegalInput, and a value that is not JSON, or is nested over 100
    deep, raises ValueError. Neither changes anything. A hook cannot drive its own session.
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
        copying = None if journal is None else lambda event: journal(copy_event(event))
        self._log = Log(budget, clock or time.monotonic, copying)
        self._engine = Engine(self._log, planner, reflect, max_refusals)
        self._busy = _Busy()

    @property
    def state(self) -> State:
        return self._log.machine.state

    @property
    def limits(self) -> Limits:
        return limits_of(self._log.state.budget)

    @property
    def used(self) -> Usage:
        return self._log.used()

    @property
    def steps_left(self) -> int:
        """The steps of the current plan that have not started."""
        return self._log.state.session.steps_left

    @property
    def pending(self) -> PullRequest | FinalResult | None:
        """Where the session stands. None if it is fresh, or was cut short and needs `resume()`."""
        return self._engine.pending() or self._engine.result()

    def on(self, topic: str, hook: Hook) -> None:
        """Add a hook, which is handed an `Occasion`. A topic's hooks run one after another.

        What follows if a hook raises:

        - `before_tool_call`: the call is `blocked`, and the session pauses. After `HookReview` the
          remaining hooks still run, so that an approval skips none and the reviewer sees the final
          arguments. An edited call goes through all of them again.
        - `before_plan`, `before_step`: the session pauses before that work.
        - `after_plan`, `after_tool_call`, `after_step`, `on_error`: the draft or the result is
          kept, and the session pauses.
        - `on_pause`, `on_budget_exceeded`, `on_complete`: it goes to the logger
          `harness_impl.loop`.

        An `async def` hook needs `arun`, `aresume`, `afollow_up` and `aclose`; under the
        synchronous forms it counts as having raised. With one registered, the hooks hear of an
        outcome given to `record` at the next `aresume`. A cancel inside a hook pauses the session
        with the reason `error`, and a call that the hook was deciding on is put to the hooks again.
        """
        self._engine.hooks.add(topic, hook)

    def events(self, offset: int = 0) -> Iterator[JsonObject]:
        """Copies of the events logged so far, from number `offset` on.

        Each is a JSON object with `seq`, `type`, and `at_ms` on the session's clock. Besides the
        contract's twelve types there are `plan.request`, `step.continue` (the rest of a batch),
        `tool.deferred`, `session.error` and `session.message`. `budget.warn` comes just before a
        pause for the budget. The log stays in memory for the life of the loop.
        """
        if offset < 0:
            raise ValueError(f"offset must be 0 or more, not {offset}")
        return map(copy_event, self._log.events[offset:])

    def replay(self, events: Iterable[Json]) -> None:
        """Make this fresh loop the session that logged `events`. It calls none of your code.

        Any prefix of a log will do, and the limits come from it. Then, as after a journal's error,
        `pending` says how to go on: None calls for `resume()`, or `run` if nothing was logged.
        Pending tool calls may already have run, and the loop cannot know. A hook whose work was not
        yet logged fires again; one that was due just after the last event does not.
        """
        with self._busy:
            self._admit(Input.RUN, "replay")
            self._log = self._engine.log = self._log.replayed(events)

    def run(self, goal: Json) -> PullRequest | FinalResult:
        with self._busy:
            self._start(goal)
            return self._drive()

    async def arun(self, goal: Json) -> PullRequest | FinalResult:
        """`run`, for a planner or hooks that may have to be awaited."""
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
        """`resume`, for a planner or hooks that may have to be awaited."""
        with self._busy:
            self._take(outcomes, extend, decision)
            return await self._adrive()

    def follow_up(self, message: Json) -> PullRequest | FinalResult:
        """Give a session that has ended by itself the user's next message, and go on.

        The planner finds it in the history, as the `follow_up` of the round that gave the last
        answer. Call ids, limits and what was used carry on; `errors` and the `ending` are counted
        afresh. A closed session takes no message.
        """
        with self._busy:
            self._follow_up(message)
            return self._drive()

    async def afollow_up(self, message: Json) -> PullRequest | FinalResult:
        """`follow_up`, for a planner or hooks that may have to be awaited."""
        with self._busy:
            self._follow_up(message)
            return await self._adrive()

    def record(self, outcome: Outcome) -> None:
        """Log one outcome of a batch now, without going on. `resume()` follows the last."""
        with self._busy:
            self._record([outcome], all_of_them=False)

    def close(self) -> FinalResult:
        """End the session. An `arun` or `aresume` that awaits the planner then drops its reply."""
        self._now(self._close())
        return expect(FinalResult, self.pending, "the result")

    async def aclose(self) -> FinalResult:
        """`close`, for hooks that may have to be awaited."""
        await self._close()
        return expect(FinalResult, self.pending, "the result")

    async def _close(self) -> None:
        with _Busy() if self._engine.waiting_for is Do.CALL_PLANNER else self._busy:
            self._admit(Input.CLOSE, "close")
            await self._engine.catch_up()
            await self._engine.carry_out((Completed(Ending.CLOSED),))

    def _trust(self, journal: Journal) -> None:
        """For the harness, which only reads events, calls and outcomes, and so needs no copies."""
        self._log.journal, self._engine.trusted = journal, True

    def _admit(self, given: Input, what: str) -> None:
        paused = self._log.store.pause is not None
        if not _accepts(self.state, paused, given):
            idle = "paused" if paused else "fresh"
            now = idle if self.state is State.IDLE else f"in {self.state}"
            raise IllegalInput(f"a session that is {now} does not take {what}")

    def _start(self, goal: Json) -> None:
        self._admit(Input.RUN, "run")
        limits = encode(self._log.state.budget)
        body: JsonObject = {"format": FORMAT, "goal": copy_json(goal), "limits": limits}
        self._log.emit("session.start", body)

    def _follow_up(self, message: Json) -> None:
        if not takes_follow_up(self._log.state.session):
            raise IllegalInput("only a session that has given its answer takes another message")
        if message is None:
            raise ValueError("a message cannot be None")
        self._log.emit("session.message", {"message": copy_json(message)})

    def _take(
        self, outcomes: Sequence[Outcome], extend: Limits | None, decision: Decision | None
    ) -> None:
        pause = self._log.store.pause
        if pause is None and (extend is not None or decision is not None):
            raise IllegalInput("only a paused session takes an extension or a decision")
        if outcomes:
            self._record(outcomes, all_of_them=True)
            return
        self._admit(Input.RESUME, "resume without outcomes")
        if pause is not None:
            extra = Limits() if extend is None else expect(Limits, extend, "extend")
            limits = encode(extended(self._log.state.budget, budget_of(extra)))
            verdict = _decision_json(pause, decision)
            self._log.emit("session.resume", {"limits": limits, "decision": verdict})
        self._log.start_clock()

    def _record(self, outcomes: Sequence[Outcome], all_of_them: bool) -> None:
        self._admit(Input.RESULT, "an outcome")
        awaited = self._log.store.awaited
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
        for call_id, answer in checked.items():
            self._answer(call_id, *answer)

    def _answer(self, call_id: str, value: Json, error: str | None, why: str) -> None:
        """`record`, for an outcome that has been checked, or is the harness's own."""
        log, hooks = self._log, self._engine.hooks
        slot = log.store.awaited[call_id]
        log.start_clock()
        effects = log.emit(*_outcome_event(call_id, value, error, why))
        if hooks.any:
            self._engine.backlog.append((effects, slot))
            if not hooks.any_async:  # which have to wait for `aresume`
                self._now(self._engine.catch_up())

    def _now(self, work: Coroutine[object, None, None]) -> None:
        """Run the engine with no event loop. It is told not to wait, so it never suspends."""
        before, self._engine.can_wait = self._engine.can_wait, False
        try:
            work.send(None)
        except StopIteration:
            pass
        finally:
            self._engine.can_wait = before

    def _drive(self) -> PullRequest | FinalResult:
        self._now(self._engine.advance())
        return self._handed_back()

    async def _adrive(self) -> PullRequest | FinalResult:
        await self._engine.advance()
        return self._handed_back()

    def _handed_back(self) -> PullRequest | FinalResult:
        pending = self.pending
        if pending is None:
            raise AssertionError(f"the loop stopped in {self.state}")
        return pending


def _outcome_event(call: str, value: Json, error: str | None, why: str) -> tuple[str, JsonObject]:
    if error is None:
        return "tool.result", {"call": call, "value": value}
    if error == Reason.BUDGET_EXCEEDED:
        return "tool.deferred", {"call": call}
    return "tool.error", {"call": call, "error": error, "message": why, "value": value}


def _decision_json(pause: PullRequest, decision: Decision | None) -> Json:
    if pause.reason is not Reason.REVIEW:
        if decision is not None:
            raise IllegalInput(f"no call is under review; the pause is for {pause.reason}")
        return None
    call_id = pause.calls[0].id
    if not isinstance(decision, Allow | Reject | Edit) or decision.call_id != call_id:
        raise IllegalInput(f"call {call_id!r} is under review, and needs an Allow, Reject or Edit")
    body: dict[str, Json] = {"call": call_id, "verdict": "allow"}
    if isinstance(decision, Reject):
        body |= {"verdict": "reject", "reason": expect(str, decision.reason, "a reason")}
    elif isinstance(decision, Edit):
        body |= {"verdict": "edit", "arguments": copy_json(decision.arguments)}
    return {**body, "by": decision.by} if expect(str, decision.by, "by") else body
