"""A loop written from the rules, and its variants."""

import json
import math
import time
from copy import deepcopy
from dataclasses import asdict, dataclass, field

from harnesscheck import Target
from harnesscheck.loop import Call, Event, FinalResult, HookAbort, HookReview, PullRequest, Session

FEATURES = frozenset(
    {"replay", "close", "step-ids", "replan", "review", "batches", "result-values", "every-state"}
)


@dataclass
class Place:
    """All of a session but its plan and its clock. It is logged whenever control goes back."""

    limits: dict
    state: str = "IDLE"
    pause: str | None = None
    paused_in: str | None = None
    plans: int = 0
    cursor: int = 0
    begun: bool = False
    replan: bool = False
    turns: int = 0
    tool_calls: int = 0
    todo: list = field(default_factory=list)  # the step's calls that the hooks have yet to pass
    ready: list = field(default_factory=list)  # those that they have passed


def pull(reason, calls=()):
    return PullRequest(reason, [Call(c["tool"], deepcopy(c["arguments"]), c["id"]) for c in calls])


class Loop:
    def __init__(self, setup):
        self.setup = setup
        self.at = Place(asdict(setup.limits))
        self.plan = []
        self.log = list(setup.log or [])
        self.origin = time.monotonic()
        if self.log:
            self.rebuild()

    @classmethod
    def target(cls):
        return Target(loop=lambda setup: cls(setup).session(), features=FEATURES)

    def session(self):
        return Session(
            state=lambda: self.at.state,
            events=lambda: list(self.log),
            run=self.run,
            answer=self.answer,
            resume=self.resume,
            decide=self.decide,
            close=self.close,
        )

    def rebuild(self):
        latest = {event.type: event.data for event in self.log}
        self.plan = json.loads(latest.get("plan.commit", "[]"))
        self.at = Place(**json.loads(latest["session.place"]))
        self.origin -= self.log[-1].when

    # The caller's inputs

    def run(self, goal):
        self.require(self.at.state == "IDLE" and self.at.pause is None)
        self.origin = time.monotonic()
        self.emit("session.start", goal)
        self.move("PLANNING")
        return self.drive()

    def answer(self, results):
        self.require(self.at.state == "AWAITING_TOOL")
        self.require(sorted(r.call.id for r in results) == sorted(c["id"] for c in self.at.ready))
        tools = {call["id"]: call["tool"] for call in self.at.ready}
        self.at.ready = []
        for result in results:
            self.book(result)
        self.move("REFLECTING")
        for result in results:
            if result.error is None:
                self.fire("after_tool_call", tools[result.call.id], value=result.value)
            else:
                self.fire("on_error", tools[result.call.id], message=result.error)
        return self.drive()

    def book(self, result):
        kind = "tool.result" if result.error is None else "tool.error"
        self.emit(kind, {"id": result.call.id, "value": result.value, "error": result.error})
        self.at.replan |= result.error in ("schema", "not_found")

    def resume(self, extension):
        if self.at.state == "DONE":
            return FinalResult()
        self.require(self.at.pause not in (None, "review"))
        for name, amount in asdict(extension.added).items() if extension else ():
            if amount is not None and self.at.limits[name] is not None:
                self.extend(name, amount)
        self.wake(self.at.limits)
        return self.drive()

    def extend(self, name, amount):
        self.at.limits[name] += amount

    def decide(self, calls, allow):
        if self.at.state == "DONE":
            return FinalResult()
        self.require(self.at.pause == "review")
        self.require(all(call.id == self.at.todo[0]["id"] for call in calls))
        self.wake({"allow": allow})
        if allow:
            self.approve()
        else:
            self.stop_call("the reviewer said no")
        return self.drive()

    def approve(self):
        self.at.todo[0]["passed"] += 1

    def close(self):
        if self.at.state != "DONE":
            self.require(self.at.pause is not None)
            self.at.pause = None
            self.complete()
            self.save()

    def require(self, legal):
        if not legal:
            raise ValueError(f"this input is not legal in {self.at.state}")

    # The states

    def drive(self):
        work = {"PLANNING": self.make_plan, "EXECUTING": self.execute, "REFLECTING": self.reflect}
        reply = None
        while reply is None:
            reply = work[self.at.state]()
        self.save()
        return reply

    def make_plan(self):
        self.fire("before_plan")
        try:
            steps = self.setup.planner()
        except Exception:
            return self.pause("error")
        self.plan = [
            {"name": step.name, "calls": [[c.tool, deepcopy(c.arguments)] for c in step.calls]}
            for step in steps
        ]
        self.at.plans += 1
        self.at.cursor, self.at.replan = 0, False
        self.emit("plan.commit", self.plan)
        self.fire("after_plan")
        return self.move("EXECUTING") if self.plan else self.complete()

    def execute(self):
        at = self.at
        if not at.begun:
            if self.late() or at.turns >= self.limit("turns"):
                return self.pause("budget_exceeded")
            self.begin_step()
        while at.todo and len(at.ready) < self.room() and not self.late():
            if self.screen(at.todo[0]) == "review":
                return self.pause("review", at.todo[:1])
        if not at.ready and not at.todo:
            return self.move("REFLECTING")
        return self.request() if self.may_request() else self.pause("budget_exceeded")

    def begin_step(self):
        step = self.plan[self.at.cursor]
        self.at.begun = True
        self.at.turns += 1
        self.at.todo = [
            {"id": self.call_id(n), "tool": tool, "arguments": deepcopy(arguments), "passed": 0}
            for n, (tool, arguments) in enumerate(step["calls"])
        ]
        self.emit("step.start", step["name"])
        self.fire("before_step", step["name"])

    def call_id(self, position):
        return f"{self.at.plans}.{self.at.cursor}.{position}"

    def screen(self, call):
        """Asks the subscribers that have not yet passed the first call of `todo`."""
        for hook in self.subscribers("before_tool_call")[call["passed"] :]:
            try:
                self.consult(hook, call)
            except HookReview:
                return "review"
            except Exception as error:
                self.stop_call(str(error) if isinstance(error, HookAbort) else "a hook crashed")
                return "stopped"
            call["passed"] += 1
        self.at.ready.append(self.at.todo.pop(0))
        return "ready"

    def consult(self, hook, call):
        try:
            hook(call["tool"], call["arguments"], "", None)
        finally:
            call["arguments"] = deepcopy(call["arguments"])

    def stop_call(self, reason):
        call = self.at.todo.pop(0)
        self.emit("tool.error", {"id": call["id"], "error": reason})
        self.fire("on_error", call["tool"], message=reason)

    def may_request(self):
        return bool(self.at.ready) and not self.late()

    def request(self):
        self.at.tool_calls += len(self.at.ready)
        for call in self.at.ready:
            self.emit("tool.call", call)
        self.move("AWAITING_TOOL")
        return pull("tool_call", self.at.ready)

    def reflect(self):
        at = self.at
        if at.todo:
            return self.move("EXECUTING")
        self.emit("step.end", self.plan[at.cursor]["name"])
        self.fire("after_step", self.plan[at.cursor]["name"])
        at.cursor, at.begun = at.cursor + 1, False
        if at.replan:
            return self.move("PLANNING")
        return self.move("EXECUTING") if at.cursor < len(self.plan) else self.complete()

    def complete(self):
        self.move("DONE")
        self.emit("session.complete")
        self.fire("on_complete")
        return FinalResult()

    def pause(self, reason, calls=()):
        self.at.pause, self.at.paused_in = reason, self.at.state
        self.move("IDLE")
        self.emit("session.pause", reason)
        if reason == "budget_exceeded":
            self.fire("on_budget_exceeded")
        self.fire("on_pause")
        return pull(reason, calls)

    def wake(self, why):
        self.emit("session.resume", why)
        self.at.pause = None
        self.move(self.at.paused_in)

    def move(self, state):
        self.at.state = state
        self.setup.moved()

    # The budget, the hooks and the log

    def limit(self, name):
        return math.inf if self.at.limits[name] is None else self.at.limits[name]

    def room(self):
        return self.limit("tool_calls") - self.at.tool_calls

    def elapsed(self):
        return time.monotonic() - self.origin

    def late(self):
        return self.elapsed() >= self.limit("seconds")

    def subscribers(self, topic):
        return [hook for its_topic, hook in self.setup.hooks if its_topic == topic]

    def fire(self, topic, name="", message="", value=None):
        for hook in self.subscribers(topic):
            try:
                hook(name, None, message, value)
            except Exception:
                self.emit("hook.error", topic)

    def emit(self, kind, data=None):
        self.log.append(Event(kind, json.dumps(data), self.elapsed()))

    def save(self):
        self.emit("session.place", vars(self.at))


# Defects


class RebuildsHeldCallsFromPlan(Loop):
    """Takes the arguments of unrequested calls from the plan on replay, and so loses edits."""

    def rebuild(self):
        super().rebuild()
        for call in self.at.todo:
            position = int(call["id"].rpartition(".")[2])
            call["arguments"] = deepcopy(self.plan[self.at.cursor]["calls"][position][1])


class IdsRestartWithEachPlan(Loop):
    """Numbers calls within their plan, so a result for an old plan fits a call of the new one."""

    def call_id(self, position):
        return f"{self.at.cursor}.{position}"


class NoClockCheckAfterHooks(Loop):
    """Looks at the clock before a call's hooks alone, however long they then take."""

    def may_request(self):
        return bool(self.at.ready)


class ApprovalCoversTwins(Loop):
    """Takes an approval for all the step's calls that have the same tool and arguments."""

    def approve(self):
        first, *others = self.at.todo
        for call in others:
            if (call["tool"], call["arguments"]) == (first["tool"], first["arguments"]):
                call["approved"] = True
        super().approve()

    def consult(self, hook, call):
        try:
            super().consult(hook, call)
        except HookReview:
            if not call.get("approved"):
                raise


class LastErrorDecidesReplan(Loop):
    """Keeps only a step's last error, so another failure hides one that calls for a new plan."""

    def book(self, result):
        if result.error is not None:
            self.at.replan = False
        super().book(result)


class TimeExtensionFromNow(Loop):
    """Counts added seconds from the resume, and so drops the time that was still left."""

    def extend(self, name, amount):
        if name == "seconds" and amount:
            self.at.limits[name] = min(self.at.limits[name], round(self.elapsed(), 3))
        super().extend(name, amount)


# Unusual, but correct


class BackwardsOneByOne(Loop):
    """Requests the calls of a batch one at a time, the last first."""

    def begin_step(self):
        super().begin_step()
        self.at.todo.reverse()

    def room(self):
        return min(1, super().room())
