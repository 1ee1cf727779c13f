"""A loop that keeps every MUST and breaks every SHOULD.

Each step calls the next. The budget is also checked after the last step, and a bare `resume` renews
it. Subscribers fire last first, if at all, and their exceptions are passed on. No step is ended in
the log. Ids and the kinds of errors are ignored, and a request for review is taken for an abort.
"""

import copy
import time

from harnesscheck import Target
from harnesscheck.loop import Call, Event, FinalResult, HookAbort, HookReview, PullRequest, Session
from stateful_tests.variants.variant import Variant


class Loop:
    def __init__(self, setup):
        self.setup, self.limits, self.state, self.log = setup, setup.limits, "IDLE", []
        self.todo = self.paused_in = None
        self.renew()

    def renew(self):
        self.turns, self.calls, self.began = 0, 0, time.perf_counter()

    def fire(self, topic, *details):
        for its_topic, hook in reversed(self.setup.hooks):
            if its_topic == topic:
                hook(*details)

    def spent(self):
        wants_tool = not self.todo or self.todo[0].calls
        meters = [
            (self.turns, self.limits.turns),
            (self.calls, self.limits.tool_calls if wants_tool else None),
            (time.perf_counter() - self.began, self.limits.seconds),
        ]
        return any(limit is not None and used >= limit for used, limit in meters)

    def go_on(self):
        if (self.todo or self.state == "REFLECTING") and self.spent():
            self.paused_in, self.state = self.state, "IDLE"
            self.fire("on_budget_exceeded")
            return PullRequest("budget_exceeded")
        if not self.todo:
            self.state = "DONE"
            return FinalResult()
        step, self.state, self.turns = self.todo.pop(0), "EXECUTING", self.turns + 1
        self.log.append(Event("step.start", step.name))
        for planned in step.calls:
            call = Call(planned.tool, copy.deepcopy(planned.arguments), "call")
            try:
                self.fire("before_tool_call", call.tool, call.arguments)
            except (HookAbort, HookReview) as abort:
                self.fire("on_error", call.tool, None, str(abort))
            else:
                self.state, self.calls = "AWAITING_TOOL", self.calls + 1
                return PullRequest("tool_call", [call])
        self.state = "REFLECTING"
        return self.go_on()

    def run(self, goal):
        if self.state != "IDLE" or self.paused_in:
            raise RuntimeError("already run")
        self.renew()
        self.state = "PLANNING"
        self.todo = list(self.setup.planner())
        return self.go_on()

    def answer(self, results):
        if self.state != "AWAITING_TOOL":
            raise RuntimeError("no call is open")
        self.state = "REFLECTING"
        self.fire("after_tool_call", results[0].call.tool)
        return self.go_on()

    def resume(self, extension):
        if self.state != "IDLE" or not self.paused_in:
            raise RuntimeError("not paused")
        if extension:
            self.limits = extension.total
        else:
            self.renew()
        self.state = self.paused_in
        return self.go_on()

    def close(self):
        self.state = "DONE"


def adapter(setup):
    loop = Loop(setup)
    return Session(
        state=lambda: loop.state,
        events=lambda: loop.log,
        run=loop.run,
        answer=loop.answer,
        resume=loop.resume,
        decide=lambda calls, approved: loop.resume(None),
        close=loop.close,
    )


UNMET = (
    "resume-needs-extension",
    "exact-budget-completes",
    "hook-order",
    "events-paired",
    "result-matches-step",
    "crash-contained",
    "replans",
    "review-pauses",
    "long-plans",
)
VARIANT = Variant(
    Target(loop=adapter, features={"close", "step-ids", "replan", "review"}),
    unmet={f"loop.{name}" for name in UNMET},
)
