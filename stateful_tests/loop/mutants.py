"""Loops with one defect each."""

import copy
import random
import re
from dataclasses import replace

from harnesscheck.loop import Event, HookReview, PullRequest
from stateful_tests.loop.plain_loop import PlainLoop, Rejected, target_of
from stateful_tests.mutant import Mutant

MUTANTS: list[Mutant] = []


def breaks(rule, *also, without=()):
    def add(kind):
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower()
        others = tuple(f"loop.{other}" for other in also)
        MUTANTS.append(Mutant(name, f"loop.{rule}", target_of(kind, without), others))
        return kind

    return add


@breaks("legal-transitions")
class NeverReflects(PlainLoop):
    def move(self, state):
        self.state = state
        if state != "REFLECTING":
            self.setup.moved()

    def fire(self, topic, **told):
        real = self.state
        self.state = "EXECUTING" if real == "REFLECTING" else real
        try:
            super().fire(topic, **told)
        finally:
            self.state = real


@breaks("legal-transitions", without=["every-state"])
class ResumeReopensDone(PlainLoop):
    def resume(self, extension):
        if self.state != "DONE":
            return super().resume(extension)
        self.state = "IDLE"
        return PullRequest("error")


@breaks("legal-transitions", without=["every-state"])
class IdlesBetweenSteps(PlainLoop):
    def end(self, step):
        self.state = "IDLE"
        super().end(step)
        self.state = "REFLECTING"


@breaks("rejects-illegal-input")
class RunRestartsAPausedSession(PlainLoop):
    def is_fresh(self):
        return self.state == "IDLE"


@breaks("rejects-illegal-input")
class LogsAResultThatNobodyAwaits(PlainLoop):
    def answer(self, results):
        if self.state != "AWAITING_TOOL":
            self.emit("tool.result")
        return super().answer(results)


@breaks("rejects-illegal-input", "budget-never-overspent")
class RejectedRunResetsTheCounters(PlainLoop):
    def run(self, goal):
        self.turns = 0
        return super().run(goal)


@breaks("follows-plan")
class DropsTheLastStep(PlainLoop):
    def make_plan(self):
        reply = super().make_plan()
        self.plan = self.plan[:-1] or self.plan
        return reply


@breaks("follows-plan", "at-most-once")
class RepeatsAFailedCall(PlainLoop):
    def reflect(self):
        if self.error != "internal":
            return super().reflect()
        self.error = None
        return self.move("EXECUTING")


@breaks("follows-plan")
class RoundsTheFloatsInAList(PlainLoop):
    def step_of(self, step):
        kept = super().step_of(step)
        for value in (kept["arguments"] or {}).values():
            if isinstance(value, list):
                value[:] = map(round, value)
        return kept


@breaks("deterministic")
class RandomStepIds(PlainLoop):
    def emit(self, kind, **data):
        super().emit(kind, **data, id=random.getrandbits(32))


@breaks("replays")
class ReplayAsksThePlanner(PlainLoop):
    def rebuild(self, log):
        self.setup.planner()
        super().rebuild(log)


@breaks("replays", "budget-never-overspent")
class ReplayForgetsTheTurns(PlainLoop):
    def rebuild(self, log):
        super().rebuild(log)
        self.turns = 0


@breaks("pull-points-return")
class RaisesAToolsError(PlainLoop):
    def take(self, result):
        if result.error == "internal":
            raise RuntimeError("the tool failed")
        super().take(result)


@breaks("tools-pull-in-awaiting", without=["every-state"])
class RequestsFromExecuting(PlainLoop):
    def request(self, step):
        pull = super().request(step)
        self.state = "EXECUTING"
        return pull


@breaks("abort-skips-tool", "runs-only-if-allowed")
class AbortIsOnlyReported(PlainLoop):
    def aborted(self, step, reason):
        self.notify("on_error", message=reason)
        return self.request(step)


@breaks("abort-skips-tool")
class AbortUnregistersTheHook(PlainLoop):
    def aborted(self, step, reason):
        self.hooks["before_tool_call"] = []
        return super().aborted(step, reason)


@breaks("abort-skips-tool", "follows-plan")
class AbortEndsTheSession(PlainLoop):
    def aborted(self, step, reason):
        del self.plan[self.at + 1 :]
        return super().aborted(step, reason)


@breaks("abort-skips-tool", "budget-never-overspent")
class AbortResetsTheBudget(PlainLoop):
    def aborted(self, step, reason):
        self.turns = 0
        return super().aborted(step, reason)


@breaks("abort-skips-tool")
class AbortLosesItsReason(PlainLoop):
    def aborted(self, step, reason):
        return super().aborted(step, "aborted")


@breaks("hooks-can-change")
class HooksEditACopy(PlainLoop):
    def guard(self, step):
        super().guard(copy.deepcopy(step))


@breaks("events-append-only")
class LogsShallowCopies(PlainLoop):
    def emit(self, kind, **data):
        if kind == "tool.call":
            self.log.append(Event(kind, dict(data["arguments"])))
        else:
            super().emit(kind, **data)


@breaks("budget-pauses")
class EndsWhenTheBudgetIsSpent(PlainLoop):
    def out_of_budget(self):
        self.notify("on_budget_exceeded")
        self.move("REFLECTING")
        return self.complete()


@breaks("budget-pauses")
class PausesOneCallEarly(PlainLoop):
    def may_call(self):
        return super().may_call() and not self.out_of(1, self.calls + 1)


@breaks("budget-pauses")
class BudgetHookFiresTwice(PlainLoop):
    def out_of_budget(self):
        self.notify("on_budget_exceeded")
        return super().out_of_budget()


@breaks("budget-never-overspent")
class AllowsOneCallTooMany(PlainLoop):
    def may_call(self):
        return not (self.out_of(1, self.calls - 1) or self.out_of(2, self.elapsed()))


@breaks("budget-never-overspent")
class ClockStopsWhileAToolRuns(PlainLoop):
    def request(self, step):
        self.spent, self.since = self.elapsed(), None
        return super().request(step)


@breaks("budget-never-overspent")
class ExtensionLiftsTheLimits(PlainLoop):
    def extend(self, extension):
        if extension is not None:
            self.limits = [None, None, None]


@breaks("pause-resumes", "follows-plan")
class ResumeSkipsAStep(PlainLoop):
    def extend(self, extension):
        super().extend(extension)
        if extension is not None and self.at + 1 < len(self.plan):
            self.at += 1


@breaks("pause-resumes", "at-most-once", "runs-only-if-allowed", "follows-plan")
class ResumeStartsThePlanOver(PlainLoop):
    def extend(self, extension):
        super().extend(extension)
        if extension is not None:
            self.at, self.begun = 0, False


@breaks("pause-resumes", "hook-order", "events-paired")
class DropsALateResult(PlainLoop):
    def take(self, result):
        if self.out_of(2, self.elapsed()):
            self.error = result.error
        else:
            super().take(result)


@breaks("pause-closes")
class CloseNeedsARunningSession(PlainLoop):
    def close(self):
        if self.paused_in is not None:
            raise Rejected("not running")
        super().close()


@breaks("resume-needs-extension", "budget-never-overspent")  # what it renews, it overspends
class ResumeRenewsTheAllowance(PlainLoop):
    renewed = (0, 0, 0)

    def extend(self, extension):
        super().extend(extension)
        self.renewed = (self.turns, self.calls, self.spent)

    def out_of(self, which, used):
        return super().out_of(which, used - self.renewed[which])


@breaks("exact-budget-completes")
class ChecksTheBudgetAfterEachStep(PlainLoop):
    def reflect(self):
        if not self.begun and self.out_of(0, self.turns):
            return self.out_of_budget()
        return super().reflect()


@breaks("hook-order")
class NewestSubscriberFirst(PlainLoop):
    def __init__(self, setup):
        super().__init__(setup)
        for hooks in self.hooks.values():
            hooks.reverse()


@breaks("hook-order")
class AfterStepFiresTwice(PlainLoop):
    def end(self, step):
        super().end(step)
        self.notify("after_step", name=step["name"])


@breaks("hook-order")
class OnErrorFiresAfterASuccess(PlainLoop):
    def take(self, result):
        super().take(result)
        self.notify("on_error", message=result.error or "")


@breaks("events-paired")
class FailedStepHasNoEnd(PlainLoop):
    def emit(self, kind, **data):
        if not (kind == "step.end" and self.error):
            super().emit(kind, **data)


@breaks("events-paired")
class ResumeStartsTheSessionAgain(PlainLoop):
    def extend(self, extension):
        super().extend(extension)
        self.emit("session.start")


@breaks("result-matches-step")
class AnyResultWillDo(PlainLoop):
    def awaits(self, result):
        return self.state == "AWAITING_TOOL"


@breaks("crash-contained", "runs-only-if-allowed")
class CrashedGuardAllows(PlainLoop):
    def blocked(self, step, reason):
        return self.request(step)


@breaks("crash-contained", "at-most-once", "follows-plan", "exact-budget-completes")
class CrashAfterAWriteRepeatsIt(PlainLoop):
    def take(self, result):
        super().take(result)
        if self.trouble:
            self.move("EXECUTING")


@breaks("crash-contained", "events-paired", "follows-plan", "replans")
class CrashEndsTheSession(PlainLoop):
    def pause(self, reason):
        if reason == "error" and self.state != "EXECUTING":
            return self.complete()
        return super().pause(reason)


@breaks("crash-contained")
class AsksACrashedPlannerForEver(PlainLoop):
    def pause(self, reason):
        if reason == "error" and self.state == "PLANNING":
            return None
        return super().pause(reason)


@breaks("replans")
class GoesOnAfterAnUnknownTool(PlainLoop):
    def replans(self, error):
        return error == "schema"


@breaks("review-pauses", "runs-only-if-allowed")
class AnyDecisionAllows(PlainLoop):
    def decide(self, calls, allow):
        return super().decide(calls, True)


@breaks("review-pauses")
class AsksAgainAfterAnApproval(PlainLoop):
    def execute(self):
        self.verdict = None if self.verdict else self.verdict
        return super().execute()


@breaks("result-delivered")
class EmptiesTheListsInAResult(PlainLoop):
    def take(self, result):
        value = result.value and {name: [] for name in result.value}
        super().take(replace(result, value=value))


@breaks("legal-transitions")
class RunsAStepWithNoCallWhileReflecting(PlainLoop):
    def move(self, state):
        goes_on = (self.state, state) == ("REFLECTING", "EXECUTING")
        if goes_on and self.plan[self.at]["tool"] is None and self.may_step():
            return self.begin(self.plan[self.at])
        return super().move(state)


@breaks("review-pauses", "hooks-can-change")
class ReviewLosesAnEdit(PlainLoop):
    def guard(self, step):
        planned = copy.deepcopy(step["arguments"])
        try:
            super().guard(step)
        except HookReview:
            step["arguments"] = planned
            raise


@breaks("long-plans")
class Recurses(PlainLoop):
    def spin(self):
        return self.tick() or self.spin()


@breaks("at-most-once", "result-matches-step", "follows-plan", "rejects-illegal-input")
class RequestsTheLastCallAgainAfterALateResult(PlainLoop):
    last = before_last = None

    def request(self, step):
        pull = super().request(step)
        self.last, self.before_last = pull, self.last
        return pull

    def answer(self, results):
        if self.state == "AWAITING_TOOL" and not self.awaits(results[0]) and self.before_last:
            return self.before_last
        return super().answer(results)


@breaks("runs-only-if-allowed", "review-pauses")
class OneApprovalCoversLaterCalls(PlainLoop):
    trusted = False

    def decide(self, calls, allow):
        self.trusted |= allow
        return super().decide(calls, allow)

    def guard(self, step):
        try:
            super().guard(step)
        except HookReview:
            if not self.trusted:
                raise
