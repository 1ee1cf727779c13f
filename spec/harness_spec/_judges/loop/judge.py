"""The loop's judge: a fold over facts, in memory that does not grow with finished steps.

It can be fed from a recorded log as well. Give it a set-up with no subscribers, which switches off
all that concerns hooks; then a `Hooked` for `after_step` tells it that a step has run, and one for
`before_tool_call` that a call was edited or stopped. A batch may be requested and answered a call
at a time, with no return between two results.
"""

from collections.abc import Sequence

from harness_spec._json import canonical
from harness_spec._judges.blame import Judgement
from harness_spec._judges.loop.budget import Books
from harness_spec._judges.loop.events import TYPES, Events
from harness_spec._judges.loop.hooks import HookOrder
from harness_spec._judges.loop.monitor import Court
from harness_spec._judges.loop.plan import Progress
from harness_spec._judges.loop.states import States
from harness_spec._rule import Rule
from harness_spec.loop import _rules as rules
from harness_spec.loop._decisions import accepts, pull_state
from harness_spec.loop._table import State, Trigger
from harness_spec.loop._trace import (
    ABORT_REASON,
    Act,
    Fact,
    Gave,
    Hooked,
    Logged,
    Moved,
    Planned,
    Raised,
    Rebuilding,
    Rebuilt,
    Returned,
    Setup,
    value_for,
)
from harness_spec.loop._values import Budget, Input, Reason, Topic

LONG_PLAN = 5000
LONGISH_PLAN = 100  # a fault that needs more steps than this to show is one of length

_CAUSES = {
    Input.RUN: Trigger.RUN,
    Input.RESULT: Trigger.ANSWER,
    Input.RESUME: Trigger.RESUME,
    Input.CLOSE: Trigger.CLOSE,
}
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
        case _:
            return isinstance(fact, Moved | Logged)


class Judge:
    def __init__(
        self, setup: Setup, features: frozenset[str], judgement: Judgement | None = None
    ) -> None:
        self._court = court = Court(judgement or Judgement())
        self.judgement = court.judgement
        self._states = States(court, infer="every-state" not in features)
        self._books = Books(court, setup.budget)
        self._hooks = HookOrder(court, setup.subscribers)
        self._progress = Progress(court, self._books, self._hooks, "replan" in features)
        self._events = Events(court, self._progress)
        self._values_shown = rules.RESULT_DELIVERED.applies_to(features)

        self._last: Returned | None = None  # where the session rests, by its own returns
        self._input: Gave | None = None
        self._inert: Rule | None = None  # the rule by which nothing may happen just now
        self._ran = self._long = False
        self._crashes = 0  # that have not had their pause
        self._refused = self._handed_back = self._review_asked = False
        self._untold_aborts = self._told_results = 0
        # Nothing has happened that a loop could call an error. Even a limit drawing near might be.
        self._calm = setup.budget == Budget()

    def see(self, fact: Fact) -> None:
        self._court.fact += 1
        if self._court.halted:
            return
        self._calm = self._calm and self._inert is None and _is_routine(fact)
        match fact:
            case Hooked():
                self._hooked(fact)
            case Moved() if self._inert is not None:
                self._check_unmoved(self._inert, fact.state)
            case Moved():
                self._states.see(fact.state)
            case Gave():
                self._gave(fact)
            case Returned() if self._inert is None:
                self._returned(fact)
            case Returned() | Raised() if self._inert is not None:
                self._turned_away(self._inert, fact)
            case Raised():
                self._raised(fact)
            case Logged():
                self._logged(fact)
            case Planned():
                self._planned(fact)
            case Rebuilding():
                self._inert = rules.REPLAYS
                self._books.tick(fact.at_ms, running=False, idle=True)
            case Rebuilt():
                self._rebuilt(fact)

    def _resting(self) -> tuple[State, bool]:
        """The state that the last return implies, and whether that is a pause."""
        if self._last is None:
            return State.IDLE, False
        state = State.DONE if self._last.reason is None else pull_state(self._last.reason)
        return state, state is State.IDLE

    def _gave(self, fact: Gave) -> None:
        self._input = fact
        state, paused = self._resting()
        names = [result.call for result in fact.results]
        if not accepts(state, paused, fact.input):
            named = fact.input in (Input.RUN, Input.RESULT)
            self._inert = rules.REJECTS_ILLEGAL_INPUT if named else rules.LEGAL_TRANSITIONS
            return
        if not set(names) <= set(self._progress.awaited()):
            self._inert = rules.RESULT_MATCHES_STEP
            return
        self._inert = None
        self._ran |= fact.input is Input.RUN
        self._states.cause = _CAUSES[fact.input]
        self._books.tick(fact.at_ms, running=True)
        for result in fact.results:
            self._progress.answer(result)
            self._refused |= result.error == "refused"
            self._handed_back |= result.error == Reason.BUDGET_EXCEEDED
        if fact.input is Input.RESUME and self._last is not None:
            self._resumed(fact, self._last)

    def _resumed(self, fact: Gave, pause: Returned) -> None:
        self._books.resume(fact.extra)
        if pause.reason is Reason.BUDGET_EXCEEDED:
            self._court.enter(rules.PAUSE_RESUMES if fact.extra else rules.RESUME_NEEDS_EXTENSION)
        if fact.allow is not None:
            in_review, named = self._progress.in_review(), {call.name for call in pause.calls}
            self._progress.decide([n for n in in_review if n in named] or in_review, fact.allow)

    def _stirred(self, rule: Rule, what: str) -> None:
        occasion = {
            rules.REPLAYS.id: "rebuilding the session",
            rules.RESULT_MATCHES_STEP.id: "a repeated result",
        }.get(rule.id, "input that the session could not take")
        self._court.demand(rule, False, f"{occasion} {what}")

    def _check_unmoved(self, rule: Rule, state: State) -> None:
        was = self._states.state
        if state is not was:
            if was is State.DONE and rule is not rules.LEGAL_TRANSITIONS:
                self._states.see(state)  # DONE is final, whatever the input
            self._stirred(rule, f"moved it from {was} to {state}")

    def _turned_away(self, rule: Rule, fact: Returned | Raised) -> None:
        self._check_unmoved(rule, fact.state)
        if isinstance(fact, Returned) and not self._may_ignore(rule, fact):
            self._stirred(rule, "was accepted")
        else:
            self._court.check(rule, True, "")
            self._court.enter(rule)

    def _may_ignore(self, rule: Rule, fact: Returned) -> bool:
        if rule is rules.RESULT_MATCHES_STEP:
            return sorted(call.name for call in fact.calls) == sorted(self._progress.awaited())
        return rule is rules.LEGAL_TRANSITIONS and fact.reason is None

    def _rebuilt(self, fact: Rebuilt) -> None:
        was = self._states.state
        message = f"a session in {was} was rebuilt in {fact.state}"
        if fact.state is None:
            message = f"rebuilding the session raised {fact.message}"
        self._court.demand(rules.REPLAYS, fact.state is was, message)
        self._court.enter(rules.REPLAYS)

    def _planned(self, fact: Planned) -> None:
        if self._inert is not None:
            self._stirred(self._inert, "called the planner")
            return
        self._states.see(fact.state)
        self._books.tick(fact.at_ms, running=True)
        extended = self._input is not None and self._input.extra is not None
        self._progress.plan(fact.steps, extended)
        if fact.steps is None:
            self._crashed()
        elif len(fact.steps) > LONGISH_PLAN:
            self._court.enter(rules.LONG_PLANS)
            self._long |= len(fact.steps) >= LONG_PLAN

    def _crashed(self) -> None:
        self._court.enter(rules.CRASH_CONTAINED)
        self._hooks.give_up()
        self._crashes += 1
        self._books.maybe_turns += 1
        self._progress.may_replan = True

    def _hooked(self, fact: Hooked) -> None:
        if self._inert is not None:
            if fact.topic is Topic.ON_COMPLETE and self._inert is rules.LEGAL_TRANSITIONS:
                self._court.check(rules.HOOK_ORDER, False, "on_complete fired a second time")
            elif fact.topic is not Topic.ON_ERROR or self._inert is rules.REPLAYS:
                self._stirred(self._inert, f"fired {fact.topic}")
            elif fact.act is Act.CRASH:
                self._crashed()
            return
        self._states.see(fact.state)
        if fact.subscriber == 0 or fact.act is Act.REVIEW:
            if fact.act is not Act.NOTHING:
                self._acted(fact)
            self._progress.hook(fact)
            self._told_results += fact.topic is Topic.AFTER_TOOL_CALL
            if fact.topic is Topic.AFTER_STEP and self._hooks.watching:
                self._states.end_step(fact.name)
            if fact.topic is Topic.ON_ERROR and ABORT_REASON in fact.message:
                self._untold_aborts = max(self._untold_aborts - 1, 0)
        if self._values_shown and fact.topic is Topic.AFTER_TOOL_CALL:
            self._check_value(fact)
        self._hooks.see(fact)

    def _check_value(self, fact: Hooked) -> None:
        if self._progress.has_succeeded(fact.name):
            # The caller may have scribbled on a value that it shares with the loop.
            paid = fact.value.get("paid") if isinstance(fact.value, dict) else None
            holds = isinstance(paid, list) and {"paid": paid[:1]} == value_for(fact.name)
            message = f"after_tool_call is told {canonical(fact.value):.60} for {fact.name}"
            self._court.check(rules.RESULT_DELIVERED, holds, f"{message}, not its result")

    def _acted(self, fact: Hooked) -> None:
        if fact.act is Act.EDIT:
            return
        if fact.topic is Topic.BEFORE_TOOL_CALL and fact.state is State.AWAITING_TOOL:
            self._states.cause = Trigger.ANSWER  # the hook fired just after its transition
        if fact.act is Act.CRASH:
            self._crashed()
        elif fact.act is Act.REVIEW:
            self._review_asked = True
            self._court.enter(rules.REVIEW_PAUSES)
        else:
            self._court.enter(rules.ABORT_SKIPS_TOOL)
            self._untold_aborts += self._hooks.watching

    def _closing(self) -> bool:
        return self._input is not None and self._input.input is Input.CLOSE

    def _raised(self, fact: Raised) -> None:
        court, message = self._court, f"the loop raised {fact.message}"
        if not self._closing():
            self._books.tick(fact.at_ms, running=False)
            court.demand(rules.PULL_POINTS_RETURN, False, message, general=True)
        elif self._resting()[1]:
            court.demand(rules.PAUSE_CLOSES, False, message)
        else:  # only a paused session has to be closable
            same = fact.state is self._states.state
            court.demand(rules.LEGAL_TRANSITIONS, same, f"a refused close led to {fact.state}")

    def _returned(self, fact: Returned) -> None:
        court = self._court
        self._books.tick(fact.at_ms, running=fact.reason is Reason.TOOL_CALL, idle=True)
        court.check(rules.PULL_POINTS_RETURN, True, "")
        if self._closing():
            self._closed(fact)
        elif fact.reason is None:
            self._finished(fact)
        else:
            self._pulled(fact.reason, fact)
        self._states.see(fact.state)
        if court.in_force(rules.ABORT_SKIPS_TOOL) and self._hooks.watching:
            self._check_aborts_told(fact)
        self._hooks.once(Topic.ON_COMPLETE, required=False, allowed=fact.reason is None)
        if self._calm:
            self._hooks.once(Topic.ON_ERROR, required=False, allowed=False)
        self._hooks.rest()
        self._last = fact
        self._states.rest(paused=self._resting()[1])

    def _check_aborts_told(self, fact: Returned) -> None:
        # A batch may report its aborts with its results, so only a later return is too late.
        if self._untold_aborts and fact.reason is not None and self._progress.in_batch():
            return
        message = "on_error was not told the reason for the abort"
        self._court.check(rules.ABORT_SKIPS_TOOL, not self._untold_aborts, message)
        self._untold_aborts = 0

    def _closed(self, fact: Returned) -> None:
        done = fact.state is State.DONE and fact.reason is None
        rule = rules.PAUSE_CLOSES if self._resting()[1] else rules.LEGAL_TRANSITIONS
        self._court.demand(rule, done, f"close left the session in {fact.state}")
        self._untold_aborts = 0

    def _finished(self, fact: Returned) -> None:
        court, progress = self._court, self._progress
        undone = progress.undone()
        if undone and not progress.failed:
            message = f"the session ended with {undone} still to do"
            unless = progress.doubts()
            if self._books.allow(*progress.next_work()):
                court.demand(rules.FOLLOWS_PLAN, False, message, unless=unless, general=True)
            else:
                message += ", where a spent budget calls for a pause"
                unless += (rules.FOLLOWS_PLAN,)
                court.demand(rules.BUDGET_PAUSES, False, message, unless=unless)
        message = f"the final result was returned in {fact.state}"
        court.demand(rules.FOLLOWS_PLAN, fact.state is State.DONE, message, general=True)
        progress.miss_replan("the session ended")
        progress.finish()
        self._hooks.once(Topic.ON_COMPLETE, required=True)
        court.survived()
        if self._books.exactly_spent():
            court.check(rules.EXACT_BUDGET_COMPLETES, True, "")
        if self._long and not undone:
            court.check(rules.LONG_PLANS, True, "")

    def _pulled(self, reason: Reason, fact: Returned) -> None:
        if reason is Reason.TOOL_CALL:
            for call in fact.calls:
                self._progress.request(call)
        else:
            if reason is Reason.REVIEW:
                self._progress.review_again([call.name for call in fact.calls])
            self._paused(reason)
        message = f"a {reason} pull request was returned in {fact.state}"
        self._court.demand(_STATE_RULES[reason], fact.state is pull_state(reason), message)
        if reason is not Reason.BUDGET_EXCEEDED:
            self._hooks.once(Topic.ON_BUDGET_EXCEEDED, required=False, allowed=False)

    def _paused(self, reason: Reason) -> None:
        again = self._resting()[1]
        self._hooks.once(Topic.ON_PAUSE, required=not again)
        if reason is Reason.BUDGET_EXCEEDED:
            self._budget_paused(again)
            return
        if reason is Reason.REVIEW:
            caused = self._review_asked or bool(self._progress.in_review())
            self._review_asked = False
        elif reason is Reason.REFUSALS:
            caused = self._refused or self._progress.stopped > 0
        else:
            caused, self._crashes = self._crashes > 0, self._crashes - 1
        message = f"the loop paused for {reason}, with no cause"
        if self._court.demand(rules.LEGAL_TRANSITIONS, caused, message, general=True) and (
            reason is Reason.REVIEW
        ):
            self._court.check(rules.REVIEW_PAUSES, True, "")

    def _budget_paused(self, again: bool) -> None:
        court, books, progress = self._court, self._books, self._progress
        handed_back, self._handed_back = self._handed_back, False
        if not books.kept:
            return
        reached = handed_back or not books.allow(*progress.next_work())
        unless = progress.doubts() + (rules.RESUME_NEEDS_EXTENSION,) * books.resumed
        message = "the loop paused before any limit was reached"
        if not court.demand(rules.BUDGET_PAUSES, reached, message, unless=unless, general=True):
            return
        if self._hooks.watching:
            fired = self._hooks.fired[Topic.ON_BUDGET_EXCEEDED]
            message = f"on_budget_exceeded fired {fired} times"
            court.check(rules.BUDGET_PAUSES, fired == 1 or (again and fired == 0), message)
        if not handed_back and progress.fits():
            message = "the loop paused although the rest of the plan fits its budget"
            unless = (rules.BUDGET_PAUSES, *progress.doubts())
            court.check(rules.EXACT_BUDGET_COMPLETES, False, message, unless=unless)
        elif again and self._input is not None and self._input.extra is None:
            court.check(rules.RESUME_NEEDS_EXTENSION, True, "")

    def _logged(self, fact: Logged) -> None:
        if self._inert is rules.REJECTS_ILLEGAL_INPUT and not self._events.rewritten(fact):
            for event in fact.events:
                if event.type in TYPES:
                    self._stirred(self._inert, f"logged {event.type}")
        self._events.see(fact, ran=self._ran)
        if self._court.in_force(rules.PAUSE_RESUMES) and self._hooks.watching:
            kept = max(self._told_results, self._events.results) >= self._progress.settled_values
            if not kept:
                message = "neither after_tool_call nor the log tells of a result that was given"
                self._court.demand(rules.PAUSE_RESUMES, False, message)
