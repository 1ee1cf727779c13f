"""A loop that is one generator, seen only at its hooks and returns.

Every hook fires before its transition. All limits are checked before a step begins, the clock runs
during a pause, and an aborted call is charged. A crashed hook is logged and the session goes on. A
tool's internal error ends the session. It logs each call twice, and no `step.start`.
"""

import copy
import time

from harnesscheck import Target
from harnesscheck.loop import Call, Event, FinalResult, HookAbort, HookReview, PullRequest, Session
from stateful_tests.variants.variant import Variant


class Loop:
    def __init__(self, setup):
        self.setup, self.limits, self.state, self.log = setup, setup.limits, "IDLE", []
        self.turns = self.calls = 0
        self.began = self.body = self.open = None

    def emit(self, kind, data=None):
        self.log.append(Event(kind, copy.deepcopy(data), time.time()))

    def subscribers(self, topic):
        return [hook for its_topic, hook in self.setup.hooks if its_topic == topic]

    def fire(self, topic, name="", message=""):
        for hook in self.subscribers(topic):
            try:
                hook(name, message=message)
            except Exception:
                self.emit("hook.crash", topic)

    def pause(self, reason, calls=()):
        if reason == "budget_exceeded":
            self.fire("on_budget_exceeded")
        self.fire("on_pause")
        self.emit("session.pause", reason)
        before, self.state = self.state, "IDLE"
        approved = yield PullRequest(reason, calls)
        self.state = before
        return approved

    def afford(self, turns=0, calls=0):
        def over(limit, used):
            return limit is not None and used > limit

        while (
            over(self.limits.turns, self.turns + turns)
            or over(self.limits.tool_calls, self.calls + calls)
            or over(self.limits.seconds, time.time() - self.began)
        ):
            yield from self.pause("budget_exceeded")
        self.turns, self.calls = self.turns + turns, self.calls + calls

    def session(self):
        outcome = "replan"
        while outcome == "replan":
            outcome = None
            for step in (yield from self.plan()):
                error = yield from self.step(step)
                if error:
                    outcome = "give up" if error == "internal" else "replan"
                    break
        self.finish()
        yield FinalResult()

    def plan(self):
        self.fire("before_plan")
        self.state = "PLANNING"
        try:
            steps = list(self.setup.planner())
        except Exception:
            yield from self.pause("error")
            return (yield from self.plan())
        if steps:
            self.fire("after_plan")
            self.emit("plan.commit", [step.name for step in steps])
        return steps

    def step(self, step):
        yield from self.afford(1, len(step.calls))
        self.fire("before_step", step.name)
        self.state, error = "EXECUTING", None
        for planned in step.calls:
            call = Call(planned.tool, copy.deepcopy(planned.arguments), f"#{self.calls}")
            self.emit("tool.call", {"planned": call.arguments})
            if (objection := (yield from self.vet(call))) is not None:
                self.fire("on_error", call.tool, objection)
                continue
            yield from self.afford()  # the hooks, or a review, may have taken long
            self.emit("tool.call", {"requested": call.arguments})
            self.state = "AWAITING_TOOL"
            result = yield PullRequest("tool_call", [call])
            error = result.error
            self.emit("tool.error" if error else "tool.result", error or result.value)
            if not error:
                self.fire("after_tool_call", call.tool)
        if not error:
            self.fire("after_step", step.name)
        self.emit("step.end", step.name)
        self.state = "REFLECTING"
        return error

    def vet(self, call):
        for hook in self.subscribers("before_tool_call"):
            try:
                hook(call.tool, call.arguments)
            except HookReview:
                while (approved := (yield from self.pause("review", [call]))) is None:
                    continue
                if not approved:
                    return "the reviewer said no"
            except HookAbort as abort:
                return f"blocked ({abort})"
            except Exception:
                return "a guard crashed"
        return None

    def finish(self):
        self.fire("on_complete")
        self.emit("session.complete")
        self.state, self.open = "DONE", None

    def send(self, value):
        self.open = self.body.send(value)
        return copy.deepcopy(self.open)

    def run(self, goal):
        require(self.body is None and self.state == "IDLE")
        self.began, self.body = time.time(), self.session()
        self.emit("session.start", goal)
        return self.send(None)

    def answer(self, results):
        require(self.state == "AWAITING_TOOL")
        require([result.call.id for result in results] == [self.open.calls[0].id])
        return self.send(results[0])

    def resume(self, extension, approved=None):
        require(self.body is not None and self.state == "IDLE")
        require(approved is None or self.open.reason == "review")
        self.limits = extension.total if extension else self.limits
        self.emit("session.resume", [repr(self.limits), approved])
        return self.send(approved)

    def close(self):
        require(self.state != "DONE")
        self.finish()


def require(condition):
    if not condition:
        raise RuntimeError("not now")


def adapter(setup):
    loop = Loop(setup)
    return Session(
        state=lambda: loop.state,
        events=lambda: loop.log,
        run=loop.run,
        answer=loop.answer,
        resume=loop.resume,
        decide=lambda _, approved: loop.resume(None, approved),
        close=loop.close,
    )


VARIANT = Variant(
    Target(loop=adapter, features={"close", "step-ids", "replan", "review"}),
    unmet={"loop.steady-clock"},  # its time limit goes by the wall clock
)
