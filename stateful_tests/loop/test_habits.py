"""Correct loops of other habits are accused of nothing that they meet."""

import asyncio
import copy
import dataclasses
import time
from contextlib import suppress

import pytest

from harness_spec import RULES, Level
from harnesscheck import Target
from harnesscheck._verify.report import Verdict
from harnesscheck.loop import FinalResult, HookReview, PullRequest
from stateful_tests.loop.plain_loop import FEATURES, PlainLoop, session_of, target_of
from stateful_tests.suite import check, not_holding, violated

UNSEEN = ["every-state"]


class HooksAcrossTheirTransitions(PlainLoop):
    """Each hook fires on the other side of its transition, and before the budget is checked."""

    def guard(self, step):
        self.state = "AWAITING_TOOL"
        try:
            super().guard(step)
        finally:
            self.state = "EXECUTING"

    def execute(self):
        if not self.begun and not self.may_step():
            self.notify("before_step", name=self.plan[self.at]["name"])
        return super().execute()

    def answer(self, results):
        if not self.awaits(results[0]):
            return super().answer(results)
        self.take(results[0])
        self.move("REFLECTING")
        return self.drive()

    def out_of_budget(self):
        self.notify("on_budget_exceeded")
        return self.pause("budget_exceeded")

    def complete(self):
        self.notify("on_complete")
        self.move("DONE")
        self.emit("session.complete")
        return FinalResult()


class Chatty(PlainLoop):
    """Extra events, a clock that runs through pauses, and an abort that costs a call."""

    def emit(self, kind, **data):
        if kind == "step.start":
            super().emit("debug", next=kind)
        super().emit(kind, **data)

    def run(self, goal):
        self.emit("input")
        if self.is_fresh():
            return super().run(goal)
        self.save(None)
        raise RuntimeError("not fresh")

    def aborted(self, step, reason):
        self.calls += 1
        self.emit("tool.error")
        return super().aborted(step, f"Aborted: {reason}.")

    def pause(self, reason):
        pull = super().pause(reason)
        self.since = time.monotonic()
        return pull


class TriesAgain(PlainLoop):
    """Gives its planner three tries, and puts an approved call past its hooks afresh."""

    def make_plan(self):
        for _ in range(2):
            try:
                self.fire("before_plan")
                steps = self.setup.planner()
            except Exception:
                continue
            return self.adopt(steps)
        return super().make_plan()

    def decide(self, calls, allow):
        self.plan[self.at]["approved"] = allow
        return self.resume(None) if allow else super().decide(calls, allow)

    def guard(self, step):
        arguments = copy.deepcopy(step["arguments"])
        answered = (HookReview,) if step.get("approved") else ()
        for hook in self.hooks.get("before_tool_call", ()):
            with suppress(*answered):
                hook(name=step["tool"], arguments=arguments)
        step["arguments"] = arguments


class ReplansAfterEveryStep(PlainLoop):
    def replans(self, error):
        return True


class MustOnly(PlainLoop):
    """Breaks every SHOULD that it can."""

    renewed = (0, 0, 0)

    def __init__(self, setup):
        super().__init__(setup)
        for hooks in self.hooks.values():
            hooks.reverse()

    def emit(self, kind, **data):
        if kind != "step.end":
            super().emit(kind, **data)

    def notify(self, topic, **told):
        if topic not in ("after_plan", "on_pause", "after_step"):
            self.fire(topic, **told)

    def blocked(self, step, reason):
        raise RuntimeError(reason)

    def extend(self, extension):
        super().extend(extension)
        if extension is None:
            self.renewed = (self.turns, self.calls, self.spent)

    def out_of(self, which, used):
        return super().out_of(which, used - self.renewed[which])

    def reflect(self):
        if not self.begun and self.out_of(1, self.calls) and self.turns > self.renewed[0]:
            return self.out_of_budget()
        return super().reflect()

    def replans(self, error):
        return False

    def spin(self):
        return self.tick() or self.spin()


def async_adapter(setup):
    def later(function):
        async def call(*arguments) -> PullRequest | FinalResult:
            await asyncio.sleep(0.001)
            return function(*arguments)

        return call

    session = session_of(PlainLoop(setup))
    names = ("run", "answer", "resume", "decide", "close")
    return dataclasses.replace(session, **{name: later(getattr(session, name)) for name in names})


CORRECT = {
    "plain": target_of(PlainLoop),
    "hooks across their transitions": target_of(HooksAcrossTheirTransitions, UNSEEN),
    "chatty": target_of(Chatty, ["replay"]),
    "tries again": target_of(TriesAgain),
    "async": Target(loop=async_adapter, features=FEATURES),
}
EFFORTS = ["quick", pytest.param("normal", marks=pytest.mark.slow)]


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("habit", CORRECT)
def test_a_correct_loop_holds_every_rule_that_it_supports(habit, effort):
    doubts = not_holding(check(CORRECT[habit], "loop", effort=effort))
    assert {rule: why for rule, why in doubts.items() if why[0] is not Verdict.UNSUPPORTED} == {}


@pytest.mark.parametrize("effort", EFFORTS)
def test_a_loop_that_replans_after_every_step_violates_nothing(effort):
    assert violated(check(target_of(ReplansAfterEveryStep), "loop", effort=effort)) == {}


@pytest.mark.parametrize("effort", EFFORTS)
def test_a_loop_that_meets_only_the_musts_is_accused_of_none(effort):
    target = target_of(MustOnly, FEATURES - {"close"})
    doubts = not_holding(check(target, "loop", effort=effort))
    musts = {rule: why for rule, why in doubts.items() if RULES[rule].level is Level.MUST}
    assert set(musts) == {"loop.replays"}, musts  # which it does not declare
    assert len([why for why in doubts.values() if why[0] is Verdict.VIOLATED]) == 6
