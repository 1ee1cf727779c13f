"""A log's events, as facts for the loop judge.

The judge is given no arguments, since a log cannot tell a hook's edit from any other change.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import astuple

from harness_impl._log import records
from harness_impl._log._format import TYPES
from harness_spec import Json
from harness_spec._internal.loop import Act, Judge, ending, rules, trace
from harness_spec.loop import Budget, Ending, Input, Reason, State, Topic, accepts
from harnesscheck._audit.log.ids import Ids
from harnesscheck._audit.log.reviews import Reviews
from harnesscheck._audit.log.values import Breaches

_FEATURES = frozenset({"batches", "close", "review", "step-ids"})
_LIFTED = 2**62  # the extension that stands for a limit taken away

_NEED_A_REST = ("session.start", "session.resume", "session.message")

STOPS = {"aborted": Act.ABORT, "blocked": Act.CRASH, "rejected": None}


class LoopFacts:
    def __init__(self, limits: Budget, breaches: Breaches) -> None:
        self._breaches = breaches
        self._ids = Ids(breaches)
        self._judge: Judge | None = None
        self.state = State.IDLE  # as the judge was last told
        self.paused = False
        self.planned: dict[str, tuple[str, Json]] = {}  # tool and arguments, by call id
        self._limits = limits
        self._events = self._next_seq = self._at = 0
        self._asking = False  # a model request has had no commit yet
        self._draft: records.PlanDraft | None = None
        self.reviews = Reviews(breaches)
        self._has_errors = self._has_worked = self._answered = False
        self._used: Counter[type] = Counter()  # events, by type
        self._origin = 0  # on the session's clock, when the user's latest message came

    def event(self, record: records.Event, is_open: bool) -> None:
        """`is_open`: the call that the event names is waiting for its result."""
        kind, seq = TYPES[type(record)], record.seq
        if isinstance(record, records.SessionMessage) and self._answered:
            kind = "session.start"  # of a new run, which gets a judge of its own
            self._forget_run(record.at_ms)
        self._at = record.at_ms - self._origin
        self._used[type(record)] += 1
        message = f"this is event {seq} where {self._next_seq} is due: one was added or removed"
        self._breaches.demand(rules.EVENTS_APPEND_ONLY, seq == self._next_seq, message)
        self._next_seq = seq + 1
        if self._is_timely(kind):
            self._ids.see(record)
            self.reviews.see(record)
            self._has_errors |= isinstance(record, records.ToolError)
            self._tell(record, is_open)
            self._see(trace.Logged(self._events, (trace.Event(kind),)))
            self._events += 1

    def _forget_run(self, at_ms: int) -> None:
        self._judge, self.state, self._events, self._origin = None, State.IDLE, 0, at_ms
        self._has_errors = self._has_worked = self._answered = False

    def interrupted(self) -> None:
        """A model request that has had no reply still counts."""
        if self._asking and self._draft is None:
            self._planned(None)

    def _is_timely(self, kind: str) -> bool:
        """The judge watches what a loop makes of untimely input. In a log, it has been taken."""
        fresh = self._judge is None
        if fresh or self.paused or self.state is State.DONE:
            inputs = {"session.start": Input.RUN, "session.resume": Input.RESUME}
            given = Input.CLOSE if kind == "session.complete" else inputs.get(kind, Input.RESULT)
            timely = accepts(self.state, self.paused, given)
            standing = "has not started" if fresh else "is paused" if self.paused else "has ended"
        else:
            timely, standing = kind not in _NEED_A_REST, "is under way"
        message = f"{kind} in a session that {standing}"
        return self._breaches.demand(rules.LEGAL_TRANSITIONS, timely, message)

    def _tell(self, record: records.Event, is_open: bool) -> None:
        match record:
            case records.SessionStart():
                self._start(record.limits)
            case records.SessionMessage():
                self._run(self._left())
            case records.PlanRequest():
                if self._asking:
                    self._planned(None)
                self._asking = True
            case records.PlanDraft():
                self._check_asked(self._draft is None)
                self._draft = record
            case records.PlanCommit():
                self._check_asked(True)
                plan = record if record.steps is not None else self._draft or record
                self._has_worked |= bool(plan.steps) or plan.answer is not None
                self._planned(plan.steps or (), plan.plan)
            case records.ToolCall():
                self._returned(State.AWAITING_TOOL, Reason.TOOL_CALL, trace.Call(record.call))
            case records.ToolResult() | records.ToolError() if is_open:
                error = record.error if isinstance(record, records.ToolError) else None
                self._see(trace.Gave(self._at, Input.RESULT, (trace.Result(record.call, error),)))
            case records.ToolError() if act := STOPS.get(record.error):
                self._hooked(State.EXECUTING, Topic.BEFORE_TOOL_CALL, record.call, act)
            case records.StepEnd():
                self._hooked(State.REFLECTING, Topic.AFTER_STEP, record.step, Act.NOTHING)
            case records.SessionError() if self._asking and self._draft is None:
                self._planned(None)
            case records.SessionError():
                self._hooked(self.state, Topic.ON_ERROR, "", Act.CRASH)
            case records.SessionPause():
                self._pause(record)
            case records.SessionResume():
                self._resume(record)
            case records.SessionComplete():
                self._complete(record.ending)

    def _start(self, limits: Budget) -> None:
        message = "the session started under other limits than the header's"
        self._breaches.demand(rules.BUDGET_NEVER_OVERSPENT, limits == self._limits, message)
        self._limits = limits
        self._run(limits)

    def _left(self) -> Budget:
        count = self._used
        used = count[records.StepStart], count[records.ToolCall], self._origin
        pairs = zip(astuple(self._limits), (*used, count[records.PlanRequest]), strict=True)
        return Budget(*(limit and max(limit - spent, 0) for limit, spent in pairs))

    def _run(self, limits: Budget) -> None:
        self._judge = Judge(trace.Setup((), limits, subscribers=0), _FEATURES, self._breaches)
        self._see(trace.Gave(self._at, Input.RUN))

    def _check_asked(self, unanswered: bool) -> None:
        message = "this plan answers no plan.request, so the budget has not counted it"
        self._breaches.demand(rules.FOLLOWS_PLAN, self._asking and unanswered, message)

    def _planned(self, plan: Sequence[records.Step] | None, number: int = 0) -> None:
        self._asking, self._draft, self.planned = False, None, {}
        self.state = State.PLANNING
        steps = None if plan is None else tuple(self._steps(plan, number))
        self._see(trace.Planned(self._at, self.state, steps))

    def _steps(self, steps: Sequence[records.Step], plan: int) -> Iterator[trace.PlannedStep]:
        for number, step in enumerate(steps, 1):
            name = f"{plan}.{number}"
            calls = {f"{name}.{n}": call for n, call in enumerate(step.calls, 1)}
            self.planned.update({id: (c.tool, c.arguments) for id, c in calls.items()})
            yield trace.PlannedStep(name, tuple(map(trace.Call, calls)))

    def _pause(self, record: records.SessionPause) -> None:
        reason, self.paused = Reason(record.reason), True
        if reason is Reason.REVIEW:
            self._hooked(State.EXECUTING, Topic.BEFORE_TOOL_CALL, record.call, Act.REVIEW)
            self._returned(State.IDLE, reason, trace.Call(record.call))
        else:
            self._returned(State.IDLE, reason)

    def _resume(self, record: records.SessionResume) -> None:
        extra = _extension(self._limits, record.limits)
        allow = None if record.decision is None else record.decision.verdict != "reject"
        self._limits, self.paused = record.limits, False
        self._see(trace.Gave(self._at, Input.RESUME, extra=extra, allow=allow))

    def _complete(self, given: Ending) -> None:
        self.interrupted()
        due = ending(given is Ending.CLOSED, self._has_worked, self._has_errors)
        message = f"the session ends as {given}, but its events make it {due}"
        self._breaches.demand(rules.FOLLOWS_PLAN, given is due, message)
        if given is Ending.CLOSED:
            self._see(trace.Gave(self._at, Input.CLOSE))
        self.paused, self._answered = False, given is not Ending.CLOSED
        self._returned(State.DONE, None)

    def _hooked(self, state: State, topic: Topic, name: str, act: Act) -> None:
        self.state = state
        self._see(trace.Hooked(state, topic, name=name, act=act))

    def _returned(self, state: State, reason: Reason | None, *calls: trace.Call) -> None:
        self.state = state
        self._see(trace.Returned(self._at, state, reason, calls))

    def _see(self, fact: trace.Fact) -> None:
        if self._judge is not None:
            self._judge.see(fact)


def _extension(old: Budget, new: Budget) -> Budget | None:
    extras = [
        _LIFTED if now is None and was is not None else max((now or 0) - (was or 0), 0)
        for was, now in zip(astuple(old), astuple(new), strict=True)
    ]
    return Budget(*extras) if any(extras) else None
