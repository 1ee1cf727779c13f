"""Follows the session through its plans. It remembers the plan under way and nothing older.

A step has certainly started once one of its calls is requested or stopped, or once its
`after_step` has fired. `before_step` alone proves nothing: the budget may be checked after it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from harness_spec._json import Json, canonical
from harness_spec._judges.loop.budget import Books
from harness_spec._judges.loop.hooks import HookOrder
from harness_spec._judges.loop.monitor import Court
from harness_spec._rule import Rule
from harness_spec.loop import _rules as rules
from harness_spec.loop._trace import Act, Call, Hooked, PlannedStep, Result
from harness_spec.loop._values import BAD_CALL, Reason, Topic, Work


class _Status(Enum):
    WAITING = auto()
    IN_REVIEW = auto()
    REQUESTED = auto()
    ANSWERED = auto()
    ABORTED = auto()
    BLOCKED = auto()
    REJECTED = auto()


_OPEN = (_Status.WAITING, _Status.IN_REVIEW, _Status.REQUESTED)
_STOPPED_BY = {Act.ABORT: _Status.ABORTED, Act.CRASH: _Status.BLOCKED}
_FORBIDDEN = {
    _Status.ABORTED: (rules.ABORT_SKIPS_TOOL, "although a hook had aborted it"),
    _Status.BLOCKED: (rules.CRASH_CONTAINED, "although its before_tool_call hook had raised"),
    _Status.IN_REVIEW: (rules.REVIEW_PAUSES, "before the caller had decided on it"),
    _Status.REJECTED: (rules.REVIEW_PAUSES, "although the caller had rejected it"),
}


@dataclass(slots=True)
class _Call:
    step: int
    planned: Json
    status: _Status = _Status.WAITING
    hooked: bool = False
    edit: Hooked | None = None
    edit_binds: bool = False  # not once the hook has been asked again and has left the call alone
    asker: int | None = None  # the subscriber whose request for a review has had no pause yet
    approved: bool = False
    approved_for: int | None = None  # the subscriber whose request the approval certainly answered
    succeeded: bool = False


class Progress:
    def __init__(self, court: Court, books: Books, hooks: HookOrder, replans: bool) -> None:
        self.finished = self.answered = self.stopped = self.handed_back = 0
        self.settled_results = self.settled_values = 0  # of finished steps; and without errors
        self._values = 0
        self.failed = False  # in the step under way, a tool failed or a reviewer said no
        self.owes_replan = False
        self.may_replan = True
        self._court, self._books, self._hooks, self._replans = court, books, hooks, replans
        self._planned = False
        self._goes_on = False  # the loop has shown that it does not replan after every step
        self._dropped_silent = False  # a plan was left at a step that may have run with no hook
        self._adopt(())

    def _adopt(self, steps: Sequence[PlannedStep]) -> None:
        self._steps = steps
        self._index = {step.name: i for i, step in enumerate(steps)}
        self._calls = {c.name: _Call(i, c.arguments) for i, s in enumerate(steps) for c in s.calls}
        self._at = -1  # the last step that has certainly started
        self._in_step = self._ended = False
        self._announced: set[str] = set()
        self._excused: set[str] = set()  # steps whose before_step raised

    def _follows(self, holds: bool, message: str) -> bool:
        return self._court.demand(rules.FOLLOWS_PLAN, holds, message, general=True)

    def _current(self, *statuses: _Status) -> list[str]:
        calls = self._steps[self._at].calls if self._in_step else ()
        return [call.name for call in calls if self._calls[call.name].status in statuses]

    def awaited(self) -> list[str]:
        return self._current(_Status.REQUESTED)

    def in_review(self) -> list[str]:
        return self._current(_Status.IN_REVIEW)

    def has_succeeded(self, name: str) -> bool:
        return name in self._calls and self._calls[name].succeeded

    def in_batch(self) -> bool:
        return self._in_step and len(self._steps[self._at].calls) > 1

    def is_silent(self, name: str) -> bool:
        """Whether this is a step with no call, which only its hooks can show to have run."""
        return name in self._index and not self._steps[self._index[name]].calls

    def doubts(self) -> tuple[Rule, ...]:
        """The rule whose violation would let a step with no call run, and spend a turn, unseen."""
        silent = self._dropped_silent or self.is_silent(self.undone() or "")
        return (rules.HOOK_ORDER,) if silent else ()

    def plan(self, steps: Sequence[PlannedStep] | None, just_extended: bool) -> None:
        """The planner was asked, and gave `steps` or raised."""
        unseen = bool(self._steps) and not self._steps[0].calls and not self._hooks.watching
        begun, doubts = self.may_replan or unseen or bool(self._announced), self.doubts()
        message = "the planner was asked again before any step"
        self._court.demand(rules.FOLLOWS_PLAN, begun, message, unless=doubts, general=True)
        if not self.failed and (left := self._current(*_OPEN)):
            self._follows(False, f"the planner was asked again with {left[0]} still open")
        goes_on = self._planned and self._goes_on  # after a planner's crash there is no rest
        if just_extended and goes_on and not self._troubled() and self.undone():
            message = "the rest of the plan was dropped"
            self._court.demand(rules.PAUSE_RESUMES, False, message, unless=doubts)
        self._dropped_silent = bool(doubts)
        if self.owes_replan:
            self._court.check(rules.REPLANS, True, "")
        self._leave()
        self._hooks.began(Topic.BEFORE_PLAN)
        self._hooks.owe(Topic.AFTER_PLAN, required=bool(steps))
        self._books.spend(Work.PLAN, "a model request")
        self._adopt(steps or ())
        self._planned, self.may_replan = steps is not None, steps is None
        self.owes_replan = self.failed = False

    def _troubled(self) -> bool:
        return self.failed or bool(self._current(_Status.ABORTED, _Status.BLOCKED))

    def _leave(self) -> None:
        if self._in_step and not self._current(*_OPEN):
            self.finished += 1
        self._in_step = False
        self.settled_results, self.settled_values = self.answered, self._values
        self._hooks.collect()

    def _reach(self, index: int) -> None:
        """Step `index` has started, so the ones before it are over."""
        while self._at < index and not self._court.halted:
            step = self._steps[self._at + 1]
            if left := self._current(*_OPEN):
                self._follows(False, f"the loop went on to {step.name} with {left[0]} still open")
            elif self._at + 1 == index or self._ran_unseen(step):
                self._enter(step)
            elif step.name in self._excused:
                self._leave()
                self._at += 1
            else:
                unless = (rules.HOOK_ORDER,) if self.is_silent(step.name) else ()
                message = f"{step.name} was left out"
                self._court.demand(rules.FOLLOWS_PLAN, False, message, unless=unless, general=True)

    def _ran_unseen(self, step: PlannedStep) -> bool:
        if step.calls or step.name in self._excused:
            return False
        return step.name in self._announced or not self._hooks.watching

    def _enter(self, step: PlannedStep) -> None:
        self.miss_replan(f"the loop went on to {step.name}")
        self._goes_on |= self._in_step
        self._leave()
        self._at += 1
        self._in_step, self._ended, self.failed, self.may_replan = True, False, False, True
        self._announced.discard(step.name)
        self._books.spend(Work.STEP, step.name)
        self._hooks.began(Topic.BEFORE_STEP, step.name)
        self._hooks.owe(Topic.AFTER_STEP, step.name, required=True)

    def miss_replan(self, instead: str) -> None:
        if self.owes_replan:
            message = f"{instead} after an error that calls for a new plan"
            self._court.check(rules.REPLANS, False, message, unless=(rules.BUDGET_PAUSES,))
            self.owes_replan = False

    def hook(self, fact: Hooked) -> None:
        if fact.topic is Topic.BEFORE_STEP:
            self._announced.add(fact.name)
            if fact.act is Act.CRASH:
                self._excused.add(fact.name)
        elif fact.topic is Topic.AFTER_STEP:
            self._after_step(fact.name)
        elif fact.topic is Topic.BEFORE_TOOL_CALL and fact.name in self._calls:
            self._before_call(self._calls[fact.name], fact)

    def _after_step(self, name: str) -> None:
        # Of a step with no call that is next in line, this hook is the only sign that is left.
        known = name in self._announced or (self.is_silent(name) and name == self.undone())
        if name not in self._index or (self._hooks.watching and not known):
            self._ended |= self._index.get(name) == self._at
            return
        index = self._index[name]
        again = index < self._at or (index == self._at and self._ended)
        if self._follows(not again, f"{name} ran a second time"):
            self._reach(index)
        self._announced.discard(name)
        self._ended = True

    def _before_call(self, call: _Call, fact: Hooked) -> None:
        if fact.subscriber == 0:  # the second leaves the first one's edit standing
            call.hooked, call.edit_binds = True, fact.act is Act.EDIT
        if fact.act is Act.EDIT:
            call.edit, call.approved_for = fact, None
        if call.status is _Status.BLOCKED:
            call.status = _Status.WAITING
        if fact.act in (Act.NOTHING, Act.EDIT) or call.status is not _Status.WAITING:
            return
        self._reach(call.step)
        self._books.maybe_calls += 1
        if fact.act is Act.REVIEW:
            call.asker = fact.subscriber
            # The loop may let an approval stand, so only a pause shows that it did not.
            call.status = _Status.WAITING if call.approved else _Status.IN_REVIEW
        else:
            self._stop(fact.name, _STOPPED_BY[fact.act])

    def review_again(self, named: Sequence[str]) -> None:
        """The loop has paused for a review, which may be of a call that had been approved."""
        alone = not self.in_review()
        asked = [n for n in self._current(_Status.WAITING) if self._calls[n].asker is not None]
        again = [name for name in asked if name in named or (alone and not named)]
        if alone and again and all(self._is_settled(name) for name in again):
            message = f"{again[0]} is held for the same review again, after its approval"
            self._court.check(rules.REVIEW_PAUSES, False, message)
        for name in again:
            self._calls[name].status = _Status.IN_REVIEW

    def _is_settled(self, name: str) -> bool:
        return self._calls[name].asker == self._calls[name].approved_for

    def _stop(self, name: str, status: _Status) -> None:
        self._calls[name].status = status
        self.stopped += 1
        self._hooks.owe(Topic.AFTER_TOOL_CALL, name, required=False)
        self._hooks.excuse(Topic.AFTER_STEP, self._steps[self._at].name)

    def decide(self, names: Sequence[str], allow: bool) -> None:
        for name in names:
            if allow:
                call = self._calls[name]
                call.status, call.approved = _Status.WAITING, True
                call.asker, call.approved_for = None, call.asker if len(names) == 1 else None
            else:
                self._stop(name, _Status.REJECTED)
                self.failed = True

    def request(self, asked: Call) -> None:
        name, call = asked.name, self._calls.get(asked.name)
        if call is None:
            self._follows(False, f"{name} was requested, and is not in the plan")
        elif call.status in _FORBIDDEN:
            rule, although = _FORBIDDEN[call.status]
            self._court.demand(rule, False, f"{name} was requested {although}")
        elif call.status is not _Status.WAITING:
            self._follows(False, f"{name} was requested a second time")
        elif self._follows(call.step >= self._at, f"{name} was requested out of order"):
            self._reach(call.step)
            self._check_arguments(asked, call)
            self._check_hooked(name, call)
            self._books.spend(Work.CALL, name)
            call.status = _Status.REQUESTED

    def _check_arguments(self, asked: Call, call: _Call) -> None:
        got = canonical(asked.arguments)
        edited = call.edit is not None and got == canonical(call.edit.arguments)
        if call.edit_binds:
            message = f"{asked.name} was requested with {got}, not as the hook had left it"
            self._court.check(rules.HOOKS_CAN_CHANGE, edited, message)
        elif not edited and got != canonical(call.planned):
            self._follows(False, f"{asked.name} was requested with {got}, not as planned")

    def _check_hooked(self, name: str, call: _Call) -> None:
        if self._hooks.watching and self._court.in_force(rules.ABORT_SKIPS_TOOL):
            message = f"after an abort, before_tool_call did not fire for {name}"
            self._court.demand(
                rules.ABORT_SKIPS_TOOL, call.hooked, message, unless=(rules.HOOK_ORDER,)
            )
        self._hooks.began(Topic.BEFORE_TOOL_CALL, name)

    def answer(self, result: Result) -> None:
        call = self._calls[result.call]
        if result.error == Reason.BUDGET_EXCEEDED:
            call.status = _Status.WAITING
            self.handed_back += 1
            self._books.calls -= 1
            self._hooks.give_up()
            return
        call.status, call.succeeded = _Status.ANSWERED, result.error is None
        self.answered += 1
        self._values += result.error is None
        self._hooks.owe(Topic.AFTER_TOOL_CALL, result.call, required=result.error is None)
        if result.error is not None:
            self.failed = True
            self.owes_replan |= self._replans and result.error in BAD_CALL
            self._hooks.excuse(Topic.AFTER_STEP, self._steps[self._at].name)

    def undone(self) -> str | None:
        """The first piece of work that certainly remains."""
        if not self._planned:
            return "the planning"
        if left := self._current(*_OPEN):
            return left[0]
        for index in range(self._at + 1, len(self._steps)):
            step = self._steps[index]
            if not self._ran_unseen(step) and step.name not in self._excused:
                return step.name
        return None

    def finish(self) -> None:
        """The session has ended by itself."""
        if self.undone() is None:
            for index in range(self._at + 1, len(self._steps)):
                if self._ran_unseen(self._steps[index]):
                    self._reach(index)
        self._leave()

    def next_work(self) -> tuple[int, int]:
        """The most steps and calls that the loop may want room for before it goes on."""
        if left := self._current(_Status.WAITING):
            return 1, len(left)
        steps = 1
        for index in range(self._at + 1, len(self._steps)):
            step = self._steps[index]
            if not self._ran_unseen(step):
                return steps, max(len(step.calls), 1)
            steps += 1
        return steps, 1

    def fits(self) -> bool:
        """Whether the budget covers all that is left. A new plan could need any amount."""
        if not self._planned or self._troubled():
            return False
        steps, calls = 0, len(self._current(_Status.WAITING))
        for index in range(self._at + 1, len(self._steps)):
            steps, calls = steps + 1, calls + len(self._steps[index].calls)
            if not self._books.allow(steps, calls):
                return False
        return self._books.allow(steps, calls)
