"""A session's data, which the step does not need: goal, plans, arguments, results and messages.

`read` turns a logged event into the step's record. If the step takes that, `keep` files the rest.
The running loop and a replay go through both alike.
"""

from bisect import insort
from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import overload

from harness_impl.loop._copies import copy_outcome, copy_plan, expect, plan_from, record, text
from harness_impl.loop._values import Call, Outcome, Plan, PullRequest, Round
from harness_spec import Json, JsonObject
from harness_spec._codec import decode
from harness_spec._json import copy_json
from harness_spec.loop import Budget, Choice, Ending, Limit, Reason, _step
from harness_spec.loop import _events as on
from harness_spec.loop._events import Mark, Result
from harness_spec.loop._values import BAD_CALL

FORMAT = 1
STOPS = {Result.ABORTED: "aborted", Result.BLOCKED: "blocked", Result.REJECTED: "rejected"}
_ERRORS = {"refused": Result.REFUSED, **dict.fromkeys(BAD_CALL, Result.BAD_CALL)}
_ERRORS |= {error: result for result, error in STOPS.items()}
_VERDICTS = {verdict.name.lower(): verdict for verdict in on.Verdict}
_REQUESTED, _VALUE = Mark.REQUESTED, Result.VALUE  # to look a member up is slow in Python 3.11
_DEFERRED, _NEW = Result.DEFERRED, _step.Call()


@dataclass(slots=True, eq=False)
class Slot:
    """An unanswered call of the step under way."""

    place: int
    call: Call  # as the planner or a reviewer wrote it, and then as it was requested
    final: Call  # as the hooks left it
    state: _step.Call = _NEW
    edited: bool = False
    rejection: str = ""


class SessionData:
    def __init__(self) -> None:
        self.goal: Json = None
        self.time_ms = 0
        self.crash: str | None = None  # the first that the caller has yet to hear of
        self.pause: PullRequest | None = None
        self.ending: Ending | None = None
        self.rounds: list[Round] = []
        self.draft = self.plan = Plan()
        self.outcomes: dict[str, Outcome] = {}  # of this plan's calls
        self.started = 0  # of this plan's steps
        self.slots: dict[str, Slot] = {}
        self.waiting: list[Slot] = []  # in the plan's order
        self.awaited: dict[str, Slot] = {}

    @property
    def plan_number(self) -> int:
        return len(self.rounds) + 1

    @property
    def step_id(self) -> str:
        return f"{self.plan_number}.{self.started}"

    def read(self, event: JsonObject) -> tuple[on.Record, Slot | None]:
        """The record, and the call that it concerns. Nothing changes."""
        match kind := text(event, "type"):
            case "tool.call":
                return _REQUESTED, self._slot(event)
            case "tool.result":
                return _VALUE, self._slot(event)
            case "tool.error":
                return _ERRORS.get(text(event, "error"), Result.ERROR), self._slot(event)
            case "tool.deferred":
                return Result.DEFERRED, self._slot(event)
            case "session.start":
                if event["format"] != FORMAT:
                    found = event["format"]
                    raise ValueError(f"its format is {found!r}; this version reads {FORMAT}")
                return on.Started(_budget(event)), None
            case "plan.commit":
                plan = plan_from(event, self.plan_number) if "steps" in event else self.draft
                return on.Committed(len(plan.steps), plan.answer is not None), None
            case "step.start":
                steps = self.plan.steps[self.started : self.started + 1]
                return on.StepStarted(sum(len(step.calls) for step in steps)), None
            case "step.end":
                return on.StepEnded(Choice(text(event, "then"))), None
            case "budget.warn":
                return on.Warned(Limit(text(event, "limit"))), None
            case "session.pause":
                cause = on.Cause[Reason(text(event, "reason")).name]
                limit = Limit(text(event, "limit")) if cause is on.Cause.BUDGET_EXCEEDED else None
                slot = self._slot(event) if cause is on.Cause.REVIEW else None
                return on.Paused(cause, limit), slot
            case "session.resume" if self.pause and self.pause.calls:
                verdict = text(record(event["decision"]), "verdict")
                if verdict not in _VERDICTS:
                    raise ValueError(f"unknown verdict {verdict!r}")
                slot = self.slots[self.pause.calls[0].id]
                return on.Resumed(_budget(event), _VERDICTS[verdict]), slot
            case "session.resume":
                return on.Resumed(_budget(event)), None
            case "session.complete":
                return on.Completed(Ending(text(event, "ending"))), None
            case Mark.ASKED | Mark.DRAFTED | Mark.CONTINUED | Mark.CRASHED | Mark.FOLLOWED_UP:
                return Mark(kind), None
        raise ValueError(f"unknown type {kind!r}")

    def _slot(self, event: JsonObject) -> Slot:
        return self.slots[text(event, "call")]

    def keep(self, event: JsonObject, taken: on.Record, slot: Slot | None) -> None:
        at_ms = event["at_ms"]
        self.time_ms = at_ms if type(at_ms) is int else expect(int, at_ms, "at_ms")
        if slot is not None:
            self._keep_for_call(event, taken, slot)
        if taken is not _REQUESTED and type(taken) is not Result:
            self._keep_for_session(event, taken, slot)

    def _keep_for_session(self, event: JsonObject, taken: on.Record, slot: Slot | None) -> None:
        match taken:
            case on.Started():
                self.goal = event["goal"]
            case Mark.ASKED if self.plan.steps:
                self._shelve()
            case Mark.FOLLOWED_UP:
                self._shelve(event["message"])
                self.ending = None
            case Mark.DRAFTED:
                self.draft = plan_from(event, self.plan_number)
            case on.Committed():
                self.plan = plan_from(event, self.plan_number) if "steps" in event else self.draft
            case on.StepStarted():
                calls = self.plan.steps[self.started].calls
                self.waiting = [Slot(place, call, call) for place, call in enumerate(calls)]
                self.slots = {slot.call.id: slot for slot in self.waiting}
                self.started += 1
            case Mark.CRASHED:
                self.crash = self.crash or text(event, "message")
            case on.Paused(cause, limit):
                calls = () if slot is None else (slot.final,)
                self.pause = PullRequest(Reason[cause.name], calls, text(event, "message"), limit)
                self.crash = None if cause is on.Cause.ERROR else self.crash
            case on.Resumed():
                self.pause = None
            case on.Completed(ending):
                self.ending, self.pause = ending, None

    def _keep_for_call(self, event: JsonObject, taken: on.Record, slot: Slot) -> None:
        call = slot.call
        if taken is _REQUESTED:
            slot.call = slot.final = _as_logged(slot.final, event)
            slot.edited = False
            self.waiting.remove(slot)
            self.awaited[call.id] = slot
        elif taken is _DEFERRED:
            insort(self.waiting, self.awaited.pop(call.id), key=attrgetter("place"))
        elif type(taken) is Result:
            failure = () if taken is _VALUE else (text(event, "error"), text(event, "message"))
            self.outcomes[call.id] = Outcome(call, event["value"], *failure)
            del self.slots[call.id]
            if self.awaited.pop(call.id, None) is None:
                self.waiting.remove(slot)
        elif isinstance(taken, on.Paused):
            slot.final, slot.edited = _as_logged(call, event), False
        elif isinstance(taken, on.Resumed):
            decision = record(event["decision"])
            if taken.verdict is on.Verdict.EDIT:
                slot.call = slot.final = replace(slot.final, arguments=decision["arguments"])
                slot.edited = True
            elif taken.verdict is on.Verdict.REJECT:
                slot.rejection = text(decision, "reason")

    def _shelve(self, follow_up: Json = None) -> None:
        outcomes = (
            self.outcomes.get(call.id) or Outcome(call, None, "skipped", "the plan was dropped")
            for step in self.plan.steps
            for call in step.calls
        )
        self.rounds.append(Round(self.plan, tuple(outcomes), follow_up))
        self.plan, self.outcomes, self.started = Plan(), {}, 0


def _as_logged(call: Call, event: JsonObject) -> Call:
    if event["tool"] is call.tool and event["arguments"] is call.arguments:
        return call
    return Call(text(event, "tool"), event["arguments"], call.ref, call.id)


def _budget(event: JsonObject) -> Budget:
    return expect(Budget, decode(Budget, event["limits"], "limits"), "limits")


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
        outcomes = tuple(map(copy_outcome, past.outcomes))
        return Round(copy_plan(past.plan), outcomes, copy_json(past.follow_up))
