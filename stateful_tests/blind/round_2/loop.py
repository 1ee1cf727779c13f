"""A loop, its defects and an unusual relative."""

import json
import math
import time
from copy import deepcopy
from dataclasses import asdict, dataclass, field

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


@dataclass
class Progress:
    """All of a session but its plan and its clock. It is logged at each pull point."""

    limits: dict
    state: str = "IDLE"
    paused_in: str | None = None
    plans: int = 0
    cursor: int = 0
    batch: list | None = None  # the calls of the step that is under way
    replan: bool = False
    turns: int = 0
    tool_calls: int = 0
    approved: list = field(default_factory=list)


def as_calls(records):
    return [Call(each["tool"], deepcopy(each["arguments"]), each["id"]) for each in records]


class Loop:
    """A call is `new`, then under `review` or `cleared`, then `requested`, and at last `over`."""

    def __init__(self, setup):
        self.setup = setup
        self.at = Progress(asdict(setup.limits))
        self.plan, self.log = [], []
        self.began = time.monotonic()
        for event in setup.log or ():
            self.replay(event)

    def port(self):
        return Session(
            state=lambda: self.at.state,
            events=lambda: [Event(kind, json.loads(data), when) for kind, data, when in self.log],
            run=self.run,
            answer=self.answer,
            resume=self.resume,
            decide=self.decide,
            close=self.close,
        )

    def replay(self, event):
        self.log.append((event.type, json.dumps(event.data), event.when))
        self.began = time.monotonic() - event.when
        if event.type == "plan.commit":
            self.plan = deepcopy(event.data["steps"])
        elif event.type == "progress":
            self.at = Progress(**deepcopy(event.data))

    def emit(self, kind, **data):
        self.log.append((kind, json.dumps(data), time.monotonic() - self.began))

    def move(self, state):
        self.at.state = state
        self.setup.moved()

    def hooks(self, topic):
        return [hook for its, hook in self.setup.hooks if its == topic]

    def fire(self, topic, name="", message="", value=None):
        for hook in self.hooks(topic):
            try:
                hook(name, None, message, deepcopy(value))
            except Exception:
                self.emit("hook.crash", topic=topic)

    def calls(self, *statuses):
        return [call for call in self.at.batch or () if call["status"] in statuses]

    def run(self, goal):
        if self.at.state != "IDLE" or self.at.paused_in:
            raise ValueError("the session is not fresh")
        self.began = time.monotonic()
        self.emit("session.start", goal=goal)
        self.move("PLANNING")
        return self.drive()

    def answer(self, results):
        self.check(results)
        for result in results:
            self.record(result)
        self.move("REFLECTING")
        for result in results:
            if result.error is None:
                self.fire("after_tool_call", result.call.tool, value=result.value)
            else:
                self.fire("on_error", result.call.tool, result.error)
        return self.drive()

    def check(self, results):
        awaited = sorted(call["id"] for call in self.calls("requested"))
        if not awaited or awaited != sorted(result.call.id for result in results):
            raise ValueError("these results are not awaited")

    def record(self, result):
        (call,) = (call for call in self.calls("requested") if call["id"] == result.call.id)
        call["status"] = "over"
        if result.error is None:
            self.emit("tool.result", id=call["id"], value=result.value)
        else:
            self.emit("tool.error", id=call["id"], error=result.error)
        self.at.replan |= result.error in {"schema", "not_found"}

    def resume(self, extension):
        if self.at.state == "DONE":
            return FinalResult()
        if not self.at.paused_in or self.calls("review"):
            raise ValueError("the session is not paused, or needs a decision")
        if extension is not None:
            self.at.limits = asdict(extension.total)
        self.wake(limits=self.at.limits)
        return self.drive()

    def decide(self, calls, allow):
        held = self.calls("review")
        if not self.at.paused_in or not held or [each.id for each in calls] != [held[0]["id"]]:
            raise ValueError("these calls are not under review")
        self.wake(allow=allow)
        if allow:
            self.approve(held[0])
        else:
            self.stop(held[0], "the reviewer said no")
        return self.drive()

    def approve(self, call):
        call["status"] = "cleared"
        self.at.approved.append(call["id"])

    def close(self):
        if self.at.state == "DONE":
            return
        if not self.at.paused_in:
            raise ValueError("only a paused session can be closed")
        self.at.paused_in = None
        self.finish()
        self.save()

    def wake(self, **data):
        self.emit("session.resume", **data)
        state, self.at.paused_in = self.at.paused_in, None
        self.move(state)

    def save(self):
        self.emit("progress", **asdict(self.at))

    def drive(self):
        phases = {"PLANNING": self.make_plan, "EXECUTING": self.execute, "REFLECTING": self.reflect}
        reply = None
        while reply is None:
            reply = phases[self.at.state]()
        self.save()
        return reply

    def make_plan(self):
        self.fire("before_plan")
        try:
            steps = [
                {"name": step.name, "calls": [asdict(call) for call in step.calls]}
                for step in self.setup.planner()
            ]
        except Exception:
            return self.pause("error")
        self.plan = steps
        self.at.plans, self.at.cursor, self.at.replan = self.at.plans + 1, 0, False
        self.emit("plan.commit", steps=steps)
        self.fire("after_plan")
        return self.move("EXECUTING") if steps else self.finish()

    def left(self, limit, used):
        return math.inf if self.at.limits[limit] is None else self.at.limits[limit] - used

    def late(self):
        return self.left("seconds", time.monotonic() - self.began) <= 0

    def room(self):
        return self.left("tool_calls", self.at.tool_calls)

    def execute(self):
        if self.at.batch is None:
            if self.late() or self.left("turns", self.at.turns) <= 0:
                return self.pause("budget_exceeded")
            self.begin_step()
        for call in self.calls("new"):
            if self.late() or len(self.calls("cleared")) >= self.room():
                break
            self.screen(call)
            if call["status"] == "review":
                return self.pause("review", [call])
        if self.calls("cleared") and not self.late():
            return self.request(self.calls("cleared"))
        if self.calls("new", "cleared"):
            return self.pause("budget_exceeded")
        return self.move("REFLECTING")

    def begin_step(self):
        step = self.plan[self.at.cursor]
        self.at.turns, self.at.approved = self.at.turns + 1, []
        self.at.batch = [
            deepcopy(call) | {"id": self.call_id(place), "status": "new"}
            for place, call in enumerate(step["calls"])
        ]
        self.emit("step.start", name=step["name"])
        self.fire("before_step", step["name"])

    def call_id(self, place):
        return f"{self.at.plans}.{self.at.cursor}.{place}"

    def screen(self, call):
        call["status"] = "cleared"
        for hook in self.hooks("before_tool_call"):
            self.consult(hook, call)
            if call["status"] == "over":
                break
        call["arguments"] = deepcopy(call["arguments"])

    def consult(self, hook, call):
        try:
            hook(call["tool"], call["arguments"], "", None)
        except HookReview:
            call["status"] = "review"
        except HookAbort as abort:
            self.stop(call, str(abort))
        except Exception:
            self.stop(call, "a hook crashed")

    def stop(self, call, reason):
        call["status"] = "over"
        self.emit("tool.error", id=call["id"], error=reason)
        self.fire("on_error", call["tool"], reason)

    def request(self, calls):
        for call in calls:
            call["status"] = "requested"
            self.at.tool_calls += 1
            self.emit("tool.call", **call)
        self.move("AWAITING_TOOL")
        return PullRequest("tool_call", as_calls(calls))

    def reflect(self):
        if self.calls("new", "cleared"):
            return self.move("EXECUTING")
        name = self.plan[self.at.cursor]["name"]
        self.at.batch, self.at.cursor = None, self.at.cursor + 1
        self.emit("step.end", name=name)
        self.fire("after_step", name)
        if self.at.replan:
            return self.move("PLANNING")
        return self.move("EXECUTING") if self.at.cursor < len(self.plan) else self.finish()

    def pause(self, reason, calls=()):
        self.at.paused_in = self.at.state
        self.emit("session.pause", reason=reason)
        self.move("IDLE")
        if reason == "budget_exceeded":
            self.fire("on_budget_exceeded")
        self.fire("on_pause")
        return PullRequest(reason, as_calls(calls))

    def finish(self):
        self.emit("session.complete")
        self.move("DONE")
        self.fire("on_complete")
        return FinalResult()


class IdsRestartWithEachPlan(Loop):
    """Numbers calls by their place in the plan, so that a new plan uses the old ids."""

    def call_id(self, place):
        return f"{self.at.cursor}.{place}"


class ApprovalCoversTheTool(Loop):
    """An approval also clears the batch's later calls of the same tool."""

    def screen(self, call):
        super().screen(call)
        tools = {each["tool"] for each in self.at.batch if each["id"] in self.at.approved}
        if call["status"] == "review" and call["tool"] in tools:
            call["status"] = "cleared"


class ReplayForgetsExtensions(Loop):
    """A rebuilt session takes its limits from its configuration."""

    def replay(self, event):
        super().replay(event)
        self.at.limits = asdict(self.setup.limits)


class ReplayForgetsEdits(Loop):
    """A rebuilt session takes the arguments of a waiting call from the plan."""

    def replay(self, event):
        super().replay(event)
        if event.type == "progress":
            for place, call in enumerate(self.at.batch or ()):
                planned = self.plan[self.at.cursor]["calls"][place]
                call["arguments"] = deepcopy(planned["arguments"])


class DeadlineOnlyBetweenSteps(Loop):
    """Looks at the clock before each step, but not before the rest of a batch."""

    def late(self):
        return self.at.batch is None and super().late()


class LastResultDecidesReplan(Loop):
    """Whether to plan again is decided by the last result of a batch."""

    def record(self, result):
        self.at.replan = False
        super().record(result)


class ReviewSkipsLaterHooks(Loop):
    """The subscribers after one that asks for review never see the call."""

    def consult(self, hook, call):
        if call["status"] != "review":
            super().consult(hook, call)


class RejectsHalfWay(Loop):
    """Finds a result that nobody awaits only after it has recorded those ahead of it."""

    def check(self, results):
        if not self.calls("requested") or len(results) < len(self.calls("requested")):
            raise ValueError("these results are not awaited")


class Stepwise(Loop):
    """Requests a batch one call at a time, from its end, and stops the clock in a pause."""

    def room(self):
        return min(1, super().room())

    def begin_step(self):
        super().begin_step()
        self.at.batch.reverse()

    def wake(self, **data):
        self.began = time.monotonic() - self.log[-1][2]
        super().wake(**data)


def target(implementation):
    return Target(
        loop=lambda setup: implementation(setup).port(),
        features={
            *("replay", "close", "step-ids", "replan"),
            *("review", "batches", "result-values", "every-state"),
        },
    )


BROKEN = (
    (IdsRestartWithEachPlan, "result-matches-step"),
    (ApprovalCoversTheTool, "runs-only-if-allowed"),
    (ReplayForgetsExtensions, "replays"),
    (ReplayForgetsEdits, "replays"),
    (DeadlineOnlyBetweenSteps, "budget-never-overspent"),
    (LastResultDecidesReplan, "replans"),
    (ReviewSkipsLaterHooks, "hook-order"),
    (RejectsHalfWay, "rejects-illegal-input"),
)
SOUND = (Loop, Stepwise)
