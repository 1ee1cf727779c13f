"""A small session loop, its defects, and an unusual correct one."""

import contextlib
import copy
import time

from harnesscheck import Target
from harnesscheck.loop import Call, Event, FinalResult, HookAbort, HookReview, PullRequest, Session

FEATURES = frozenset({"close", "step-ids", "replan", "review", "result-values", "every-state"})


def reached(used, limit):
    return limit is not None and used >= limit


class Loop:
    def __init__(self, setup):
        self.setup = setup
        self.limits = setup.limits
        self.state = "IDLE"
        self.events = []
        self.started = None
        self.paused_in = None
        self.steps = []
        self.plans = self.cursor = self.turns = self.calls = 0
        self.begun = self.reviewing = False
        self.call = self.error = self.blocked = None
        self.unasked = []

    def move(self, state):
        self.state = state
        self.setup.moved()

    def log(self, kind, **data):
        self.events.append(Event(kind, self.snapshot(data)))

    def snapshot(self, data):
        return copy.deepcopy(data)

    def subscribers(self, topic):
        return [hook for its, hook in self.setup.hooks if its == topic]

    def fire(self, topic, name="", message="", value=None):
        for hook in self.subscribers(topic):
            with contextlib.suppress(Exception, HookAbort, HookReview):
                hook(name, None, message, copy.deepcopy(value))

    def clock(self):
        return time.monotonic()

    def late(self):
        return reached(self.clock() - self.started, self.limits.seconds)

    def run(self, goal):
        if self.started is not None or self.state != "IDLE":
            raise RuntimeError("the session is not fresh")
        self.started = self.clock()
        self.log("session.start", goal=goal)
        self.move("PLANNING")
        return self.drive()

    def drive(self):
        work = {"PLANNING": self.plan, "EXECUTING": self.execute, "REFLECTING": self.reflect}
        reply = None
        while reply is None:
            reply = work[self.state]()
        return reply

    def plan(self):
        if self.plans and self.late():
            return self.pause("budget_exceeded")
        self.fire("before_plan")
        try:
            steps = list(self.setup.planner())
        except Exception:
            return self.pause("error")
        self.commit(steps)
        self.fire("after_plan")
        return self.move("EXECUTING") if steps else self.finish()

    def commit(self, steps):
        self.steps, self.cursor = steps, 0
        self.plans += 1
        self.log("plan.commit", steps=[step.name for step in steps])

    def call_id(self):
        return f"{self.plans}.{self.cursor}"

    def begin(self, step):
        self.begun = True
        self.turns += 1
        self.call = self.error = self.blocked = None
        self.log("step.start", step=step.name)
        self.fire("before_step", step.name)
        if step.calls:
            planned = step.calls[0]
            self.call = Call(planned.tool, copy.deepcopy(planned.arguments), self.call_id())
            self.unasked = self.subscribers("before_tool_call")

    def execute(self):
        step = self.steps[self.cursor]
        if not self.begun:
            no_calls = step.calls and reached(self.calls, self.limits.tool_calls)
            if self.late() or no_calls or reached(self.turns, self.limits.turns):
                return self.pause("budget_exceeded")
            self.begin(step)
        if self.call is None:
            return self.move("REFLECTING")
        self.screen()
        if self.reviewing:
            return self.pause("review", [copy.deepcopy(self.call)])
        if self.blocked is not None:
            self.log("tool.error", id=self.call.id, error=self.blocked)
            self.fire("on_error", message=self.blocked)
            return self.move("REFLECTING")
        if self.late():
            return self.pause("budget_exceeded")
        self.calls += 1
        self.log("tool.call", id=self.call.id, arguments=self.call.arguments)
        self.move("AWAITING_TOOL")
        return self.request()

    def request(self):
        return PullRequest("tool_call", [copy.deepcopy(self.call)])

    def screen(self):
        while self.unasked and self.blocked is None and not self.reviewing:
            try:
                self.consult(self.unasked.pop(0))
            except HookReview:
                self.reviewing = self.needs_review()
            except HookAbort as abort:
                self.blocked = str(abort)
            except Exception as error:
                self.blocked = self.crashed(error)

    def consult(self, hook):
        hook(self.call.tool, self.call.arguments, "", None)

    def needs_review(self):
        return True

    def crashed(self, error):
        return f"a hook raised {type(error).__name__}"

    def reflect(self):
        name = self.steps[self.cursor].name
        self.log("step.end", step=name)
        self.fire("after_step", name)
        self.begun = False
        self.cursor += 1
        if self.error in {"schema", "not_found"}:
            return self.move("PLANNING")
        return self.move("EXECUTING") if self.cursor < len(self.steps) else self.finish()

    def finish(self):
        self.move("DONE")
        self.log("session.complete")
        self.fire("on_complete")
        return FinalResult()

    def pause(self, reason, calls=()):
        self.paused_in = self.state
        self.move("IDLE")
        self.log("session.pause", reason=reason)
        if reason == "budget_exceeded":
            self.fire("on_budget_exceeded")
        self.fire("on_pause")
        return PullRequest(reason, calls)

    def answer(self, results):
        if self.state != "AWAITING_TOOL":
            raise RuntimeError("no result is awaited")
        if [result.call.id for result in results] != [self.call.id]:
            return self.stray()
        result = results[0]
        self.error = result.error
        kind = "tool.result" if result.error is None else "tool.error"
        self.log(kind, id=self.call.id, value=result.value, error=result.error)
        self.move("REFLECTING")
        self.fire("after_tool_call", self.call.tool, value=result.value)
        return self.drive()

    def stray(self):
        raise RuntimeError("that is not the open call")

    def resume(self, extension):
        if self.state == "DONE":
            return FinalResult()
        if self.state != "IDLE" or self.paused_in is None:
            raise RuntimeError("the session is not paused")
        if extension is not None:
            self.extend(extension)
        self.log("session.resume", limits=repr(self.limits), blocked=self.blocked)
        self.move(self.paused_in)
        return self.drive()

    def extend(self, extension):
        self.limits = extension.total

    def decide(self, calls, allow):
        under_review = self.state == "IDLE" and self.reviewing
        if not under_review or any(call.id != self.call.id for call in calls):
            raise RuntimeError("that call is not under review")
        self.settle(allow)
        return self.resume(None)

    def settle(self, allow):
        self.reviewing = False
        self.blocked = None if allow else "rejected"

    def close(self):
        if self.state == "DONE":
            return
        if self.state != "IDLE" or self.paused_in is None:
            raise RuntimeError("the session is not paused")
        self.finish()


def target(cls):
    def adapter(setup):
        loop = cls(setup)
        return Session(
            state=lambda: loop.state,
            events=lambda: list(loop.events),
            run=loop.run,
            answer=loop.answer,
            resume=loop.resume,
            decide=loop.decide,
            close=loop.close,
        )

    return Target(loop=adapter, features=FEATURES)


class LogCopiesOneLevel(Loop):
    """Copies each field of a payload, but shares whatever is nested inside it."""

    def snapshot(self, data):
        return {name: copy.copy(value) for name, value in data.items()}


class IdsRestartWithPlan(Loop):
    """Names a call by its place in the plan, so a new plan uses the old plan's ids."""

    def call_id(self):
        return str(self.cursor)


class ApprovalCoversTwins(Loop):
    """Remembers an approval by tool and arguments, so a later equal call needs none."""

    approved = ()

    def settle(self, allow):
        if allow:
            self.approved = (*self.approved, (self.call.tool, self.call.arguments))
        super().settle(allow)

    def needs_review(self):
        return (self.call.tool, self.call.arguments) not in self.approved


class AnyExtensionRestartsClock(Loop):
    """Restarts the timer with the new limits, also when only turns were added."""

    def extend(self, extension):
        super().extend(extension)
        self.started = self.clock()


class RemovedArgumentReturns(Loop):
    """Gives each hook a copy and merges it back, so an argument that it removed stays."""

    def consult(self, hook):
        draft = copy.deepcopy(self.call.arguments)
        try:
            hook(self.call.tool, draft, "", None)
        finally:
            self.call.arguments.update(draft)


class AbortedStepsAreFree(Loop):
    """Refunds the turn of a step whose call was stopped, as if it had not run."""

    def reflect(self):
        if self.blocked is not None:
            self.turns -= 1
        return super().reflect()


class PatientLoop(Loop):
    """Stops its clock in a pause, answers a stray result with the open request, logs extras."""

    idle = 0
    stopped = None

    def clock(self):
        return time.monotonic() - self.idle

    def move(self, state):
        if state == "IDLE":
            self.stopped = time.monotonic()
        elif self.stopped is not None:
            self.idle += time.monotonic() - self.stopped
            self.stopped = None
        self.log("loop.moved", to=state)
        super().move(state)

    def stray(self):
        return self.request()


BROKEN = {
    LogCopiesOneLevel: "loop.events-append-only",
    IdsRestartWithPlan: "loop.result-matches-step",
    ApprovalCoversTwins: "loop.runs-only-if-allowed",
    AnyExtensionRestartsClock: "loop.budget-never-overspent",
    RemovedArgumentReturns: "loop.hooks-can-change",
    AbortedStepsAreFree: "loop.budget-never-overspent",
}
UNUSUAL = [PatientLoop]
