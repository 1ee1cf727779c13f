"""A session's state, as a fold over its events.

The running loop and a replay go through the same `apply`, and each event is one whole change. So
every prefix of a log is a session that can go on.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import overload

from harness_impl.loop._copies import (
    copy_outcome,
    copy_plan,
    expect,
    plan_from,
    record,
    text,
)
from harness_impl.loop._machine import StateMachine
from harness_impl.loop._values import Call, Outcome, Plan, PullRequest, Round
from harness_spec import Json, JsonObject
from harness_spec._codec import decode
from harness_spec.loop import Budget, Choice, Ending, Limit, Reason, State, Trigger

FORMAT = 1
REFUSALS = ("refused", "aborted")


class Session:
    def __init__(self, budget: Budget) -> None:
        self.machine = StateMachine()
        self.budget = budget
        self.goal: Json = None
        self.turns = self.tool_calls = self.model_requests = self.time_ms = 0
        self.errors = self.refusals = 0  # the latter in a row
        self.trouble: str | None = None  # a crash that the caller has yet to hear of
        self.pause: PullRequest | None = None
        self.ending: Ending | None = None

        self.rounds: list[Round] = []
        self.draft: Plan | None = None
        self.plan: Plan | None = None
        self.outcomes: dict[str, Outcome] = {}  # of this plan's calls
        self.started = 0  # of this plan's steps
        self.in_step = False
        self.choice = Choice.NEXT

        # The unanswered calls of the step under way.
        self.waiting: dict[str, Call] = {}  # not yet requested
        self.awaited: dict[str, Call] = {}
        self.cleared: dict[str, Call] = {}  # waiting, and past hooks and review
        self.edited: set[str] = set()
        self.rejected: dict[str, str] = {}
        self.deferred = False

    def apply(self, event: JsonObject) -> None:
        kind = text(event, "type")
        if kind not in _EFFECTS:
            raise ValueError(f"unknown type {kind!r}")
        states, effect = _EFFECTS[kind]
        if self.machine.state not in states:
            raise ValueError(f"{kind} cannot happen in {self.machine.state}")
        effect(self, event)
        self.time_ms = expect(int, event["at_ms"], "at_ms")

    @property
    def plan_number(self) -> int:
        return len(self.rounds) + 1

    @property
    def step_id(self) -> str:
        return f"{self.plan_number}.{self.started}"

    def committed(self) -> Plan:
        if self.plan is None:
            raise ValueError("no plan is committed")
        return self.plan

    def _start(self, event: JsonObject) -> None:
        if event["format"] != FORMAT:
            raise ValueError(f"its format is {event['format']!r}; this version reads {FORMAT}")
        self.machine.fire(Trigger.RUN)
        self.goal, self.budget = event["goal"], _budget(event["limits"])

    def _ask(self, event: JsonObject) -> None:
        self.model_requests += 1
        if self.machine.state is State.REFLECTING:
            self._between_steps(Choice.REPLAN)
            self.machine.fire(Trigger.REPLAN)
            self._shelve(self.committed())

    def _shelve(self, plan: Plan) -> None:
        outcomes = (
            self.outcomes.get(call.id) or Outcome(call, None, "skipped", "the plan was dropped")
            for step in plan.steps
            for call in step.calls
        )
        self.rounds.append(Round(plan, tuple(outcomes)))
        self.plan, self.outcomes, self.started, self.choice = None, {}, 0, Choice.NEXT

    def _draft(self, event: JsonObject) -> None:
        self.draft = plan_from(event, self.plan_number)

    def _commit(self, event: JsonObject) -> None:
        self.plan = plan_from(event, self.plan_number) if "steps" in event else self.draft
        self.draft = None
        if self.committed().steps:
            self.machine.fire(Trigger.COMMIT)

    def _between_steps(self, choice: Choice) -> None:
        if self.in_step or self.choice is not choice:
            raise ValueError(f"{choice} is not what follows step {self.step_id}")

    def _start_step(self, event: JsonObject) -> None:
        self._between_steps(Choice.NEXT)
        step = self.committed().steps[self.started]
        if self.machine.state is State.REFLECTING:
            self.machine.fire(Trigger.NEXT)
        self.turns += 1
        self.started += 1
        self.in_step = True
        self.waiting = {call.id: call for call in step.calls}

    def _continue_step(self, event: JsonObject) -> None:
        self.machine.fire(Trigger.NEXT)

    def _request(self, event: JsonObject) -> None:
        call = self.waiting.pop(text(event, "call"))
        self.cleared.pop(call.id, None)
        self.awaited[call.id] = Call(text(event, "tool"), event["arguments"], call.ref, call.id)
        self.tool_calls += 1
        if self.machine.state is State.EXECUTING:
            self.machine.fire(Trigger.REQUEST)

    def _take(self, event: JsonObject) -> Call:
        """The call that `event` answers, which is then no longer open."""
        if self.machine.state is State.EXECUTING:
            return self.waiting.pop(text(event, "call"))
        call = self.awaited.pop(text(event, "call"))
        if not self.awaited:
            self.machine.fire(Trigger.ANSWER)
        return call

    def _succeed(self, event: JsonObject) -> None:
        call = self._take(event)
        self.outcomes[call.id] = Outcome(call, event["value"])
        self.refusals = 0

    def _fail(self, event: JsonObject) -> None:
        call, error = self._take(event), text(event, "error")
        self.outcomes[call.id] = Outcome(call, event["value"], error, text(event, "message"))
        self.errors += 1
        self.refusals = self.refusals + 1 if error in REFUSALS else 0

    def _defer(self, event: JsonObject) -> None:
        call = self._take(event)
        self.waiting[call.id] = self.cleared[call.id] = call
        self.tool_calls -= 1
        self.deferred = True

    def _end_step(self, event: JsonObject) -> None:
        if not self.in_step or self.waiting:
            raise ValueError(f"step {self.step_id} cannot end here")
        if self.machine.state is State.EXECUTING:
            self.machine.fire(Trigger.SKIP)
        self.in_step, self.choice = False, Choice(text(event, "then"))
        if self.choice is Choice.NEXT and self.started == len(self.committed().steps):
            raise ValueError(f"no step follows step {self.step_id}")
        self.edited.clear()
        self.rejected.clear()

    def _crash(self, event: JsonObject) -> None:
        self.trouble = self.trouble or text(event, "message")

    def _warn(self, event: JsonObject) -> None:
        """It only describes the pause that follows."""

    def _pause(self, event: JsonObject) -> None:
        reason, calls = Reason(text(event, "reason")), []
        if reason is Reason.REVIEW:
            call = self.waiting[text(event, "call")]
            calls.append(replace(call, tool=text(event, "tool"), arguments=event["arguments"]))
        limit = Limit(text(event, "limit")) if reason is Reason.BUDGET_EXCEEDED else None
        self.pause = PullRequest(reason, tuple(calls), text(event, "message"), limit)
        self.machine.fire(Trigger.PAUSE)

    def _resume(self, event: JsonObject) -> None:
        pause, self.pause = expect(PullRequest, self.pause, "the pause"), None
        self.machine.fire(Trigger.RESUME)
        self.budget = _budget(event["limits"])
        match pause.reason:
            case Reason.REVIEW:
                self._decide(pause.calls[0], record(event["decision"]))
            case Reason.REFUSALS:
                self.refusals = 0
            case Reason.ERROR:
                self.trouble = None
            case _:
                self.deferred = False

    def _decide(self, call: Call, decision: JsonObject) -> None:
        match decision["verdict"]:
            case "allow":
                self.cleared[call.id] = call
            case "reject":
                self.rejected[call.id] = text(decision, "reason")
            case "edit":
                self.waiting[call.id] = replace(call, arguments=decision["arguments"])
                self.edited.add(call.id)
            case other:
                raise ValueError(f"unknown verdict {other!r}")

    def _complete(self, event: JsonObject) -> None:
        self.ending, self.pause = Ending(text(event, "ending")), None
        if self.ending is Ending.CLOSED:
            self.machine.fire(Trigger.CLOSE)
        else:
            planning = self.machine.state is State.PLANNING
            self.machine.fire(Trigger.NO_PLAN if planning else Trigger.FINISH)


def _budget(limits: Json) -> Budget:
    return expect(Budget, decode(Budget, limits, "limits"), "limits")


_UNDER_WAY = (State.PLANNING, State.EXECUTING, State.AWAITING_TOOL, State.REFLECTING)
_IN_STEP = (State.EXECUTING, State.AWAITING_TOOL)
_AROUND_STEP = (State.EXECUTING, State.REFLECTING)

# Each type of event: the states in which it can happen, and what it changes.
_EFFECTS: Mapping[str, tuple[tuple[State, ...], Callable[[Session, JsonObject], None]]] = {
    "session.start": ((State.IDLE,), Session._start),
    "plan.request": ((State.PLANNING, State.REFLECTING), Session._ask),
    "plan.draft": ((State.PLANNING,), Session._draft),
    "plan.commit": ((State.PLANNING,), Session._commit),
    "step.start": (_AROUND_STEP, Session._start_step),
    "step.continue": ((State.REFLECTING,), Session._continue_step),
    "tool.call": (_IN_STEP, Session._request),
    "tool.result": ((State.AWAITING_TOOL,), Session._succeed),
    "tool.error": (_IN_STEP, Session._fail),
    "tool.deferred": ((State.AWAITING_TOOL,), Session._defer),
    "step.end": (_AROUND_STEP, Session._end_step),
    "session.error": (_UNDER_WAY, Session._crash),
    "budget.warn": (_UNDER_WAY, Session._warn),
    "session.pause": (_UNDER_WAY, Session._pause),
    "session.resume": ((State.IDLE,), Session._resume),
    "session.complete": ((State.IDLE, *_UNDER_WAY), Session._complete),
}


class History(Sequence[Round]):
    """The rounds so far. Making it costs the same however many there are."""

    def __init__(self, rounds: list[Round]) -> None:
        self._rounds, self._indices = rounds, range(len(rounds))

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> Round: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Round]: ...
    def __getitem__(self, index: int | slice) -> Round | Sequence[Round]:
        if isinstance(index, slice):
            return [self[i] for i in self._indices[index]]
        past = self._rounds[self._indices[index]]
        return Round(copy_plan(past.plan), tuple(map(copy_outcome, past.outcomes)))
