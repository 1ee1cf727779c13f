"""Judges the order of plans and steps, and moves the cursor as the loop shows its progress.

A step has certainly started once one of its calls is requested or stopped, or once its
`after_step` has fired. `before_step` alone proves nothing: the budget may be checked after it.
"""

from collections.abc import Sequence

from harness_spec._judges.loop.budget import Spending
from harness_spec._judges.loop.cursor import OPEN, Cursor
from harness_spec._judges.loop.events import Counts
from harness_spec._judges.loop.hooks import HookOrder
from harness_spec._judges.loop.monitor import Monitor
from harness_spec._rule import Rule
from harness_spec.loop import _rules as rules
from harness_spec.loop._trace import Act, Hooked, PlannedStep
from harness_spec.loop._values import Topic, Work


class PlanOrder:
    def __init__(self, monitor: Monitor, spending: Spending, hooks: HookOrder, counts: Counts):
        self._monitor, self._spending, self._hooks, self._counts = monitor, spending, hooks, counts
        self.cursor = Cursor(None, hooks.watching)
        self.must_replan, self.may_replan = False, True
        self._goes_on = False  # the loop has shown that it does not replan after every step
        self._dropped_silent = False  # a plan was left at a step that may have run with no hook

    def doubts(self) -> tuple[Rule, ...]:
        """The rule whose violation would let a step with no call run, and spend a turn, unseen."""
        silent = self._dropped_silent or self.cursor.is_silent(self.cursor.undone())
        return (rules.HOOK_ORDER,) if silent else ()

    def planned(self, steps: Sequence[PlannedStep] | None, just_extended: bool) -> None:
        """The planner was asked, and gave `steps` or raised."""
        monitor, old, doubts = self._monitor, self.cursor, self.doubts()
        unseen = bool(old.steps) and not old.steps[0].calls and not self._hooks.reliable
        begun = self.may_replan or unseen or bool(old.announced)
        monitor.follows_plan(begun, "the planner was asked again before any step", doubts)
        if not old.failed and (left := old.current(*OPEN)):
            monitor.follows_plan(False, f"the planner was asked again with {left[0]} still open")
        if just_extended and old.planned and self._goes_on and not old.troubled() and old.undone():
            monitor.demand(rules.PAUSE_RESUMES, False, "the rest of the plan was dropped", doubts)
        self._dropped_silent = bool(doubts)
        if self.must_replan:
            monitor.check(rules.REPLANS, True)
        self._leave()
        self._hooks.began(Topic.BEFORE_PLAN)
        self._hooks.expect(Topic.AFTER_PLAN, required=bool(steps))
        self._spending.spend(Work.PLAN, "a model request")
        self.cursor = Cursor(steps, self._hooks.reliable)
        self.must_replan, self.may_replan = False, steps is None

    def reach(self, index: int) -> None:
        """Step `index` has started, so the ones before it are over."""
        monitor, cursor = self._monitor, self.cursor
        while cursor.at < index and not monitor.halted:
            step = cursor.steps[cursor.at + 1]
            if left := cursor.current(*OPEN):
                message = f"the loop went on to {step.name} with {left[0]} still open"
                monitor.follows_plan(False, message)
            elif cursor.at + 1 == index or cursor.may_have_run(step):
                self._enter(step.name)
            elif step.name in cursor.excused:
                self._leave()
                cursor.at += 1
            else:
                unless = (rules.HOOK_ORDER,) if cursor.is_silent(step.name) else ()
                monitor.follows_plan(False, f"{step.name} was left out", unless)

    def _enter(self, step: str) -> None:
        cursor = self.cursor
        self._missed_replan(f"the loop went on to {step}")
        self._goes_on |= cursor.in_step
        self._leave()
        cursor.at += 1
        cursor.in_step, cursor.ended, cursor.failed, self.may_replan = True, False, False, True
        cursor.announced.discard(step)
        self._spending.spend(Work.STEP, step)
        self._hooks.began(Topic.BEFORE_STEP, step)
        self._hooks.expect(Topic.AFTER_STEP, step, required=True)

    def _leave(self) -> None:
        counts = self._counts
        counts.steps += self.cursor.in_step and not self.cursor.current(*OPEN)
        counts.settled_results, counts.settled_values = counts.results, counts.values
        self.cursor.in_step = False
        self._hooks.moved_on()

    def _missed_replan(self, instead: str) -> None:
        if self.must_replan:
            message = f"{instead} after an error that calls for a new plan"
            self._monitor.check(rules.REPLANS, False, message, unless=(rules.BUDGET_PAUSES,))
            self.must_replan = False

    def before_step(self, fact: Hooked) -> None:
        self.cursor.announced.add(fact.name)
        if fact.act is Act.CRASH:
            self.cursor.excused.add(fact.name)

    def after_step(self, name: str) -> None:
        cursor, index = self.cursor, self.cursor.index.get(name)
        # Of a step with no call that is next in line, this hook is the only sign that is left.
        known = name in cursor.announced or (cursor.is_silent(name) and name == cursor.undone())
        if index is None or (self._hooks.watching and not known):
            cursor.ended |= index == cursor.at
            return
        again = index < cursor.at or (index == cursor.at and cursor.ended)
        if self._monitor.follows_plan(not again, f"{name} ran a second time"):
            self.reach(index)
        cursor.announced.discard(name)
        cursor.ended = True

    def finish(self) -> None:
        """The session has ended by itself."""
        self._missed_replan("the session ended")
        if self.cursor.undone() is None:
            for step in filter(self.cursor.may_have_run, list(self.cursor.ahead())):
                self.reach(self.cursor.index[step.name])
        self._leave()
