"""A session loop, written as a generator, and variations on it."""

import time
from copy import deepcopy

from harnesscheck import Target
from harnesscheck.loop import (
    Call,
    Event,
    FinalResult,
    HookAbort,
    HookReview,
    PullRequest,
    Session,
)

FEATURES = "close step-ids replan review batches result-values every-state"


class Loop:
    def __init__(self, setup):
        self.setup, self.limits = setup, setup.limits
        self.state, self.events = "IDLE", []
        self.body = self.open = None
        self.turns = self.calls = self.serial = self.began = 0

    @classmethod
    def target(cls):
        return Target(loop=lambda setup: cls(setup).session(), features=set(FEATURES.split()))

    def session(self):
        return Session(
            state=lambda: self.state,
            events=lambda: list(self.events),
            run=self.run,
            answer=self.answer,
            resume=self.resume,
            decide=self.decide,
            close=self.close,
        )

    def expect(self, *reasons):
        if getattr(self.open, "reason", None) not in reasons:
            raise ValueError("this input is not awaited")

    def advance(self, value=None):
        self.open = self.body.send(value)
        return self.open

    def run(self, goal):
        if self.body is not None:
            raise ValueError("the session has begun")
        self.began, self.body = time.monotonic(), self.drive()
        self.log("session.start", goal)
        return self.advance()

    def answer(self, results):
        self.expect("tool_call")
        if [result.call.id for result in results] != [self.open.calls[0].id]:
            raise ValueError("this result is not awaited")
        return self.advance(results[0])

    def resume(self, extension):
        if self.state == "DONE":
            return FinalResult()
        self.expect("budget_exceeded", "error")
        if extension is not None:
            self.extend(extension)
        limits = self.limits
        self.log("session.resume", [limits.turns, limits.tool_calls, limits.seconds])
        return self.advance()

    def extend(self, extension):
        self.limits = extension.total

    def decide(self, calls, allow):
        self.expect("review")
        if [call.id for call in calls] not in ([], [self.open.calls[0].id]):
            raise ValueError("this call is not under review")
        self.log("session.resume", allow)
        return self.advance(allow)

    def close(self):
        if self.state != "DONE":
            self.expect("budget_exceeded", "error", "review")
            self.open = self.complete()

    def move(self, state):
        self.state = state
        self.setup.moved()

    def log(self, kind, data=None):
        self.events.append(Event(kind, deepcopy(data)))

    def hooks(self, topic):
        return [hook for name, hook in self.setup.hooks if name == topic]

    def fire(self, topic, name="", arguments=None, message="", value=None):
        for hook in self.hooks(topic):
            try:
                hook(name, arguments, message, value)
            except Exception:
                self.log("hook.error", topic)

    def pause(self, reason, calls=()):
        state = self.state
        self.move("IDLE")
        self.log("session.pause", reason)
        if reason == "budget_exceeded":
            self.fire("on_budget_exceeded")
        self.fire("on_pause")
        reply = yield PullRequest(reason, calls)
        self.move(state)
        return reply

    def late(self):
        seconds = self.limits.seconds
        return seconds is not None and time.monotonic() - self.began >= seconds

    def hold(self, limit, used):
        while self.late() or ((most := getattr(self.limits, limit)) is not None and used >= most):
            yield from self.pause("budget_exceeded")

    def complete(self):
        self.move("DONE")
        self.log("session.complete")
        self.fire("on_complete")
        return FinalResult()

    def drive(self):
        replan = True
        while replan:
            replan = False
            for step in (yield from self.plan()):
                if replan := (yield from self.step(step)):
                    break
        yield self.complete()

    def plan(self):
        self.move("PLANNING")
        while True:
            self.fire("before_plan")
            try:
                steps = deepcopy(list(self.setup.planner()))
            except Exception:
                yield from self.pause("error")
            else:
                self.fire("after_plan")
                self.log("plan.commit", [step.name for step in steps])
                return steps

    def step(self, step):
        self.move("EXECUTING")
        yield from self.hold("turns", self.turns)
        self.turns += 1
        self.log("step.start", step.name)
        self.fire("before_step", step.name)
        errors = []
        for call in step.calls:
            if errors:
                self.move("EXECUTING")
            errors.append((yield from self.call(call)))
        if not errors:
            self.move("REFLECTING")
        self.end(step, errors)
        return self.must_replan(errors)

    def end(self, step, errors):
        self.log("step.end", step.name)
        self.fire("after_step", step.name)

    def must_replan(self, errors):
        return "schema" in errors or "not_found" in errors

    def call(self, planned):
        self.serial += 1
        call = Call(planned.tool, deepcopy(planned.arguments), f"c{self.serial}")
        yield from self.hold("tool_calls", self.calls)
        objection = yield from self.screen(call)
        if objection is not None:
            self.log("tool.error", [call.id, objection])
            self.move("REFLECTING")
            self.fire("on_error", call.tool, message=objection)
            return "stopped"
        yield from self.hold("tool_calls", self.calls)
        self.calls += 1
        self.log("tool.call", [call.id, call.tool, call.arguments])
        self.move("AWAITING_TOOL")
        result = yield PullRequest("tool_call", (call,))
        self.move("REFLECTING")
        if result.error is None:
            self.log("tool.result", [call.id, result.value])
            self.fire("after_tool_call", call.tool, call.arguments, value=result.value)
        else:
            self.log("tool.error", [call.id, result.error])
        return result.error

    def guards(self):
        return self.hooks("before_tool_call")

    def screen(self, call):
        for hook in self.guards():
            try:
                hook(call.tool, call.arguments, "", None)
            except HookReview:
                if not (yield from self.review(call)):
                    return "rejected"
            except HookAbort as abort:
                return str(abort)
            except Exception:
                return "a hook crashed"
        return None

    def review(self, call):
        return (yield from self.pause("review", (call,)))


class IdsRestartWithPlan(Loop):
    """Numbers calls within a plan, so that an old result fits a call of the next plan."""

    def plan(self):
        self.serial = 0
        return super().plan()


class ApprovalCoversTwins(Loop):
    """Remembers an approval by tool and arguments, so that it covers an equal call."""

    def __init__(self, setup):
        super().__init__(setup)
        self.approved = []

    def review(self, call):
        what = call.tool, deepcopy(call.arguments)
        allow = what in self.approved or (yield from super().review(call))
        if allow:
            self.approved.append(what)
        return allow


class ApprovalEndsScreening(Loop):
    """After an approval, the subscribers behind the one that asked never see the call."""

    def guards(self):
        self.pending = super().guards()
        return self.pending

    def review(self, call):
        self.pending.clear()
        return super().review(call)


class ExtensionRestartsClock(Loop):
    """An extension that adds only turns or calls also starts the time limit afresh."""

    def extend(self, extension):
        super().extend(extension)
        if extension.added.seconds is None:
            self.began = time.monotonic()


class FirstErrorDecides(Loop):
    """Reflects on a batch's first error alone, and misses a bad call behind it."""

    def must_replan(self, errors):
        return super().must_replan([error for error in errors if error][:1])


class StoppedBatchNeverEnds(Loop):
    """A batch whose calls were all stopped returns early, without its step.end."""

    def end(self, step, errors):
        if len(errors) < 2 or set(errors) != {"stopped"}:
            super().end(step, errors)


class BackwardsAndFrozen(Loop):
    """Requests a batch from its last call to its first, and stops the clock in a pause."""

    def step(self, step):
        return super().step(type(step)(step.name, list(step.calls)[::-1]))

    def pause(self, reason, calls=()):
        since = time.monotonic()
        reply = yield from super().pause(reason, calls)
        self.began += time.monotonic() - since
        return reply
