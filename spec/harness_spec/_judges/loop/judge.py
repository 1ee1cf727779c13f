"""Hands each fact to the pieces that judge it, and judges how each input returns.

It can be fed from a recorded log as well. Give it a set-up with no subscribers, which switches off
all that concerns hooks; then a `Hooked` for `after_step` tells it that a step has run, and one for
`before_tool_call` that a call was edited or stopped. A batch may be requested and answered a call
at a time, with no return between two results.
"""

from collections.abc import Sequence

from harness_spec._judges.blame import Judgement
from harness_spec._judges.loop import budget, calls, events, hooks, pauses, plan, states
from harness_spec._judges.loop.cursor import Status
from harness_spec._judges.loop.inert import Inert
from harness_spec._judges.loop.monitor import SITUATIONS, Monitor
from harness_spec.loop import _rules as rules
from harness_spec.loop import _trace as trace
from harness_spec.loop._decisions import accepts, pull_state
from harness_spec.loop._table import State, Trigger
from harness_spec.loop._trace import Act, Fact, Gave, Hooked, Planned, Raised, Returned, Setup
from harness_spec.loop._values import Budget, Input, Reason, Topic

LONG_PLAN = 5000
LONGISH_PLAN = 100  # a fault that needs more steps than this to show is one of length

_STATE_RULES = {
    Reason.TOOL_CALL: rules.TOOLS_PULL_IN_AWAITING,
    Reason.BUDGET_EXCEEDED: rules.BUDGET_PAUSES,
    Reason.REVIEW: rules.REVIEW_PAUSES,
    Reason.REFUSALS: rules.LEGAL_TRANSITIONS,
    Reason.ERROR: rules.CRASH_CONTAINED,
}


def judge(setup: Setup, features: frozenset[str], facts: Sequence[Fact]) -> Judgement:
    fold = Judge(setup, features)
    for fact in facts:
        fold.see(fact)
    return fold.judgement


def _is_routine(fact: Fact) -> bool:
    match fact:
        case Gave():
            return fact.input is not Input.CLOSE and all(r.error is None for r in fact.results)
        case Planned():
            return bool(fact.steps)
        case Hooked():
            return fact.act in (Act.NOTHING, Act.EDIT)
        case Returned():
            return fact.reason in (None, Reason.TOOL_CALL)
    return isinstance(fact, trace.Moved | trace.Logged)


class Judge:
    def __init__(self, setup: Setup, features: frozenset[str], judgement: Judgement | None = None):
        self.judgement = judgement or Judgement()
        self._monitor = monitor = Monitor(self.judgement, SITUATIONS, at=-1)
        self._states = states.States(monitor, infer="every-state" not in features)
        self._spending = budget.Spending(monitor, setup.budget)
        self._hooks = hooks.HookOrder(monitor, setup.subscribers)
        self._events = events.Events(monitor)
        shared, self._counts = (monitor, self._spending, self._hooks), self._events.expected
        self._plan = plan.PlanOrder(*shared, self._counts)
        self._calls = calls.Calls(*shared, self._counts, self._plan, "replan" in features)
        self._pauses = pauses.Pauses(*shared, self._plan)
        self._values_shown = rules.RESULT_DELIVERED.applies_to(features)
        self._last: Returned | None = None  # where the session rests, by its own returns
        self._input = Gave(0, Input.RUN)  # the last one
        self._inert: Inert | None = None
        self._ran = self._long = self._refused = False
        # Nothing has happened that a loop could call an error. Even a limit drawing near might be.
        self._calm = setup.budget == Budget()

    def see(self, fact: Fact) -> None:
        self._monitor.at += 1
        if self._monitor.halted:
            return
        self._calm = self._calm and self._inert is None and _is_routine(fact)
        match fact:
            case Gave():
                self._gave(fact)
            case trace.Logged():
                self._logged(fact)
            case trace.Rebuilding():
                self._inert = Inert(self._monitor, self._states, rules.REPLAYS)
                self._spending.tick(fact.at_ms, running=False, idle=True)
            case trace.Rebuilt():
                self._states.rebuilt(fact)
            case _ if self._inert is not None:
                self._while_inert(self._inert, fact)
            case Hooked():
                self._hooked(fact)
            case trace.Moved():
                self._states.see(fact.state)
            case Returned():
                self._returned(fact)
            case Raised():
                self._raised(fact)
            case Planned():
                self._planned(fact)

    def _resting(self) -> tuple[State, bool]:
        """The state that the last return implies, and whether that is a pause."""
        if self._last is None:
            return State.IDLE, False
        state = State.DONE if self._last.reason is None else pull_state(self._last.reason)
        return state, state is State.IDLE

    def _gave(self, fact: Gave) -> None:
        self._input, rule = fact, None
        if not accepts(*self._resting(), fact.input):
            named = fact.input in (Input.RUN, Input.RESULT)
            rule = rules.REJECTS_ILLEGAL_INPUT if named else rules.LEGAL_TRANSITIONS
        elif not {r.call for r in fact.results} <= set(self._plan.cursor.current(Status.REQUESTED)):
            rule = rules.RESULT_MATCHES_STEP
        self._inert = Inert(self._monitor, self._states, rule) if rule else None
        if self._inert:
            return
        self._ran |= fact.input is Input.RUN
        self._states.cause = Trigger.ANSWER if fact.input is Input.RESULT else Trigger(fact.input)
        self._spending.tick(fact.at_ms, running=True)
        for result in fact.results:
            self._calls.answer(result)
            self._refused |= result.error == "refused"
            self._pauses.handed_back |= result.error == Reason.BUDGET_EXCEEDED
        if fact.input is Input.RESUME and self._last is not None:
            self._spending.resume(fact.extra, self._last.reason is Reason.BUDGET_EXCEEDED)
            if fact.allow is not None:
                self._calls.decide([call.name for call in self._last.calls], fact.allow)

    def _while_inert(self, inert: Inert, fact: Fact) -> None:
        match fact:
            case trace.Moved():
                inert.check_unmoved(fact.state)
            case Returned() | Raised():
                inert.replied(fact, self._plan.cursor.current(Status.REQUESTED))
            case Planned():
                inert.violated("called the planner")
            case Hooked(topic=Topic.ON_COMPLETE) if inert.rule is rules.LEGAL_TRANSITIONS:
                self._monitor.check(rules.HOOK_ORDER, False, "on_complete fired a second time")
            case Hooked() if fact.topic is not Topic.ON_ERROR or inert.rule is rules.REPLAYS:
                inert.violated(f"fired {fact.topic}")
            case Hooked(act=Act.CRASH):
                self._crashed()

    def _planned(self, fact: Planned) -> None:
        self._states.see(fact.state)
        self._spending.tick(fact.at_ms, running=True)
        self._plan.planned(fact.steps, self._input.extra is not None)
        if fact.steps is None:
            self._crashed()
        elif len(fact.steps) > LONGISH_PLAN:
            self._monitor.enter(rules.LONG_PLANS)
            self._long |= len(fact.steps) >= LONG_PLAN

    def _crashed(self) -> None:
        self._monitor.enter(rules.CRASH_CONTAINED)
        self._hooks.give_up()
        self._pauses.crashes += 1
        self._spending.maybe_turns += 1
        self._plan.may_replan = True

    def _hooked(self, fact: Hooked) -> None:
        self._states.see(fact.state)
        if fact.subscriber == 0 or fact.act is Act.REVIEW:
            if fact.act not in (Act.NOTHING, Act.EDIT):
                self._interfered(fact)
            match fact.topic:
                case Topic.BEFORE_STEP:
                    self._plan.before_step(fact)
                case Topic.AFTER_STEP:
                    self._plan.after_step(fact.name)
                    if self._hooks.watching:
                        self._states.end_step(fact.name)
                case Topic.BEFORE_TOOL_CALL if call := self._plan.cursor.calls.get(fact.name):
                    self._calls.hooked(call, fact)
                case Topic.AFTER_TOOL_CALL:
                    self._counts.told += 1
                case Topic.ON_ERROR if trace.ABORT_REASON in fact.message:
                    self._calls.untold_aborts = max(self._calls.untold_aborts - 1, 0)
        if self._values_shown and fact.topic is Topic.AFTER_TOOL_CALL:
            self._calls.check_value(fact)
        self._hooks.see(fact)

    def _interfered(self, fact: Hooked) -> None:
        if fact.topic is Topic.BEFORE_TOOL_CALL and fact.state is State.AWAITING_TOOL:
            self._states.cause = Trigger.ANSWER  # the hook fired just after its transition
        if fact.act is Act.CRASH:
            self._crashed()
        elif fact.act is Act.REVIEW:
            self._pauses.review_asked = True
            self._monitor.enter(rules.REVIEW_PAUSES)
        else:
            self._monitor.enter(rules.ABORT_SKIPS_TOOL)
            self._calls.untold_aborts += self._hooks.watching

    def _raised(self, fact: Raised) -> None:
        monitor, message = self._monitor, f"the loop raised {fact.message}"
        if self._input.input is not Input.CLOSE:
            self._spending.tick(fact.at_ms, running=False)
            monitor.demand(rules.PULL_POINTS_RETURN, False, message, general=True)
        elif self._resting()[1]:
            monitor.demand(rules.PAUSE_CLOSES, False, message)
        else:  # only a paused session has to be closable
            same = fact.state is self._states.state
            monitor.demand(rules.LEGAL_TRANSITIONS, same, f"a refused close led to {fact.state}")

    def _returned(self, fact: Returned) -> None:
        self._spending.tick(fact.at_ms, running=fact.reason is Reason.TOOL_CALL, idle=True)
        self._monitor.check(rules.PULL_POINTS_RETURN, True)
        if self._input.input is Input.CLOSE:
            done = fact.state is State.DONE and fact.reason is None
            rule = rules.PAUSE_CLOSES if self._resting()[1] else rules.LEGAL_TRANSITIONS
            self._monitor.demand(rule, done, f"close left the session in {fact.state}")
            self._calls.untold_aborts = 0
        elif fact.reason is None:
            self._finished(fact)
        else:
            self._pulled(fact.reason, fact)
        self._states.see(fact.state)
        if self._monitor.in_force(rules.ABORT_SKIPS_TOOL) and self._hooks.watching:
            self._calls.check_aborts_told(fact)
        self._hooks.once(Topic.ON_COMPLETE, required=False, allowed=fact.reason is None)
        if self._calm:
            self._hooks.once(Topic.ON_ERROR, required=False, allowed=False)
        self._hooks.rest()
        self._last = fact
        self._states.rest(paused=self._resting()[1])

    def _finished(self, fact: Returned) -> None:
        monitor, undone = self._monitor, self._plan.cursor.undone()
        if undone and not self._plan.cursor.failed:
            self._pauses.ended_early(undone)
        message = f"the final result was returned in {fact.state}"
        monitor.follows_plan(fact.state is State.DONE, message)
        self._plan.finish()
        self._hooks.once(Topic.ON_COMPLETE, required=True)
        # A proper end is the evidence that the session came through these situations.
        survived = (rules.PAUSE_RESUMES, rules.REPLAYS, rules.CRASH_CONTAINED)
        for rule in filter(monitor.in_force, survived):
            monitor.check(rule, True)
        if self._spending.exactly_spent():
            monitor.check(rules.EXACT_BUDGET_COMPLETES, True)
        if self._long and not undone:
            monitor.check(rules.LONG_PLANS, True)

    def _pulled(self, reason: Reason, fact: Returned) -> None:
        if reason is Reason.TOOL_CALL:
            for call in fact.calls:
                self._calls.request(call)
        else:
            if reason is Reason.REVIEW:
                self._calls.held_for_review([call.name for call in fact.calls])
            again = self._resting()[1]
            self._hooks.once(Topic.ON_PAUSE, required=not again)
            if reason is Reason.BUDGET_EXCEEDED:
                self._pauses.for_budget(again, extended=self._input.extra is not None)
            else:
                self._pauses.for_caller(reason, self._refused or self._counts.stopped > 0)
        message = f"a {reason} pull request was returned in {fact.state}"
        self._monitor.demand(_STATE_RULES[reason], fact.state is pull_state(reason), message)
        if reason is not Reason.BUDGET_EXCEEDED:
            self._hooks.once(Topic.ON_BUDGET_EXCEEDED, required=False, allowed=False)

    def _logged(self, fact: trace.Logged) -> None:
        inert, rewritten = self._inert, self._events.rewritten(fact)
        if inert and inert.rule is rules.REJECTS_ILLEGAL_INPUT and not rewritten:
            for event in fact.events:
                if event.type in events.TYPES:
                    inert.violated(f"logged {event.type}")
        self._events.see(fact, len(self._plan.cursor.current(Status.REQUESTED)), ran=self._ran)
        if self._monitor.in_force(rules.PAUSE_RESUMES) and self._hooks.watching:
            self._events.check_results_kept()
