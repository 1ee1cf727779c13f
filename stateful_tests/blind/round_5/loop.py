"""A correct loop, its defects, and an unusual one that is correct too."""

import time
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass

from harnesscheck import Target
from harnesscheck.loop import Call, Event, FinalResult, HookReview, PullRequest, Session

FEATURES = (
    "replay",
    "close",
    "step-ids",
    "replan",
    "review",
    "batches",
    "result-values",
    "every-state",
)


def target(cls):
    return Target(loop=lambda setup: cls(setup).port(), features=FEATURES)


@dataclass
class Place:
    """All of a session but its plan. The last event before each return holds a copy."""

    limits: dict
    state: str = "IDLE"
    paused_in: str | None = None
    reason: str | None = None
    plans: int = 0
    step: int = 0
    call: int = 0
    hook: int = 0
    in_step: bool = False
    draft: dict | None = None
    verdict: bool | None = None
    replan: bool = False
    turns: int = 0
    tool_calls: int = 0


class Loop:
    def __init__(self, setup):
        self.setup = setup
        self.at = Place(asdict(setup.limits))
        self.plan, self.log = [], []
        self.began = time.monotonic()
        for event in setup.log or ():
            self.replay(deepcopy(event))

    def port(self):
        return Session(
            state=lambda: self.at.state,
            events=lambda: list(self.log),
            run=self.run,
            answer=self.answer,
            resume=self.resume,
            decide=self.decide,
            close=self.close,
        )

    def replay(self, event):
        self.log.append(event)
        self.began = time.monotonic() - event.when
        if event.type == "plan.commit":
            self.plan = deepcopy(event.data["steps"])
        if "place" in event.data:
            self.at = Place(**deepcopy(event.data["place"]))

    def emit(self, kind, **data):
        self.log.append(Event(kind, deepcopy(data), self.elapsed()))

    def elapsed(self):
        return time.monotonic() - self.began

    def move(self, state):
        self.at.state = state
        self.setup.moved()

    def hooks(self, topic):
        return [hook for each, hook in self.setup.hooks if each == topic]

    def fire(self, topic, **told):
        for hook in self.hooks(topic):
            with suppress(Exception):
                hook(**deepcopy(told))

    def run(self, goal):
        if self.log:
            raise RuntimeError("the session is not fresh")
        self.began = time.monotonic()
        self.emit("session.start", goal=goal)
        self.move("PLANNING")
        return self.drive()

    def answer(self, results):
        if self.at.state != "AWAITING_TOOL" or [r.call.id for r in results] != [self.call_id()]:
            raise RuntimeError("nobody awaits this result")
        (result,) = results
        self.note(result.error)
        if result.error is None:
            self.emit("tool.result", id=self.call_id(), value=result.value)
            self.fire("after_tool_call", **self.at.draft, value=result.value)
            self.end_call()
        else:
            self.fail(result.error)
        return self.drive()

    def note(self, error):
        self.at.replan = self.at.replan or error in {"schema", "not_found"}

    def resume(self, extension):
        if self.at.state == "DONE":
            return FinalResult()
        if self.at.reason in {None, "review"}:
            raise RuntimeError("there is no pause that a resume could end")
        if extension is not None:
            for name, added in asdict(extension.added).items():
                if added is not None and self.at.limits[name] is not None:
                    self.at.limits[name] += added
        return self.wake()

    def decide(self, _calls, allow):
        if self.at.reason != "review":
            raise RuntimeError("no review is open")
        self.at.verdict = allow
        return self.wake()

    def wake(self):
        self.emit("session.resume", limits=self.at.limits, decision=self.at.verdict)
        state, self.at.paused_in, self.at.reason = self.at.paused_in, None, None
        self.move(state)
        return self.drive()

    def close(self):
        if self.at.state == "DONE":
            return
        if self.at.reason is None:
            raise RuntimeError("only a paused session can be closed")
        self.at.paused_in = self.at.reason = None
        self.finish()

    def drive(self):
        work = {"PLANNING": self.make_plan, "EXECUTING": self.execute, "REFLECTING": self.reflect}
        reply = None
        while reply is None:
            reply = work[self.at.state]()
        return reply

    def make_plan(self):
        self.fire("before_plan")
        try:
            steps = self.setup.planner()
        except Exception:
            return self.pause("error")
        self.plan = [{"name": step.name, "calls": self.calls_of(step)} for step in steps]
        self.at.plans, self.at.step, self.at.replan = self.at.plans + 1, 0, False
        self.fire("after_plan")
        self.emit("plan.commit", steps=self.plan)
        return self.move("EXECUTING") if self.plan else self.finish()

    def calls_of(self, step):
        return [{"name": call.tool, "arguments": deepcopy(call.arguments)} for call in step.calls]

    def step(self):
        return self.plan[self.at.step]

    def reached(self, name):
        used = self.elapsed() if name == "seconds" else getattr(self.at, name)
        return self.at.limits[name] is not None and used >= self.at.limits[name]

    def may_call(self):
        return not (self.reached("tool_calls") or self.reached("seconds"))

    def execute(self):
        if not self.at.in_step:
            if self.reached("turns") or self.reached("seconds"):
                return self.pause("budget_exceeded")
            if self.step()["calls"] and not self.may_call():
                return self.pause("budget_exceeded")
            self.begin_step()
        if not self.step()["calls"]:
            return self.move("REFLECTING")
        if self.at.verdict is False:
            return self.rejected()
        return self.screen() if self.may_call() else self.pause("budget_exceeded")

    def begin_step(self):
        self.at.in_step, self.at.call = True, 0
        self.at.turns += 1
        self.emit("step.start", name=self.step()["name"])
        self.fire("before_step", name=self.step()["name"])

    def screen(self):
        if self.at.draft is None:
            self.at.draft = deepcopy(self.step()["calls"][self.at.call])
        for hook in self.hooks("before_tool_call")[self.at.hook :]:
            self.at.hook += 1
            try:
                hook(**self.at.draft)
            except HookReview:
                if self.needs_review():
                    return self.pause("review", [self.open_call()])
            except Exception as objection:
                return self.fail(str(objection))
        return self.request() if self.may_call() else self.pause("budget_exceeded")

    def needs_review(self):
        return True

    def call_id(self):
        return f"{self.at.plans}.{self.at.step}.{self.at.call}"

    def open_call(self):
        return Call(self.at.draft["name"], deepcopy(self.at.draft["arguments"]), self.call_id())

    def request(self):
        self.at.tool_calls += 1
        self.move("AWAITING_TOOL")
        self.emit("tool.call", id=self.call_id(), place=asdict(self.at))
        return PullRequest("tool_call", [self.open_call()])

    def rejected(self):
        self.fail("the reviewer said no")

    def fail(self, message):
        self.emit("tool.error", id=self.call_id(), message=message)
        self.fire("on_error", name=self.at.draft["name"], message=message)
        self.end_call()

    def end_call(self):
        self.at.call += 1
        self.at.draft, self.at.verdict, self.at.hook = None, None, 0
        self.move("REFLECTING")

    def reflect(self):
        if self.at.call < len(self.step()["calls"]):
            return self.move("EXECUTING")
        self.end_step()
        self.at.in_step = False
        self.at.step += 1
        if self.at.replan:
            return self.move("PLANNING")
        return self.move("EXECUTING") if self.at.step < len(self.plan) else self.finish()

    def end_step(self):
        self.fire("after_step", name=self.step()["name"])
        self.emit("step.end", name=self.step()["name"])

    def pause(self, reason, calls=()):
        self.at.paused_in, self.at.reason = self.at.state, reason
        self.move("IDLE")
        if reason == "budget_exceeded":
            self.fire("on_budget_exceeded")
        self.fire("on_pause")
        self.emit("session.pause", place=asdict(self.at))
        return PullRequest(reason, calls)

    def finish(self):
        self.move("DONE")
        self.fire("on_complete")
        self.emit("session.complete", place=asdict(self.at))
        return FinalResult()


class ReplayLosesEdits(Loop):
    """A call under review is rebuilt from the plan, without what hooks had changed in it."""

    def replay(self, event):
        super().replay(event)
        if event.type == "session.pause" and self.at.draft is not None:
            self.at.draft = deepcopy(self.step()["calls"][self.at.call])


class IdsRestartWithEachPlan(Loop):
    """A call's id is its position in the plan, so a new plan repeats the old one's ids."""

    def call_id(self):
        return f"{self.at.step}.{self.at.call}"


class ApprovalCoversToolInStep(Loop):
    """An approval is filed by step and tool, so it covers a batch's later calls of that tool."""

    def __init__(self, setup):
        super().__init__(setup)
        self.approved = set()

    def decide(self, calls, allow):
        if allow and self.at.reason == "review":
            self.approved.add((self.at.turns, self.at.draft["name"]))
        return super().decide(calls, allow)

    def needs_review(self):
        return (self.at.turns, self.at.draft["name"]) not in self.approved


class BatchIgnoresDeadline(Loop):
    """The clock is read for a step's first call, and not for the rest of its batch."""

    def may_call(self):
        if self.at.in_step and self.at.call:
            return not self.reached("tool_calls")
        return super().may_call()


class LaterErrorHidesBadCall(Loop):
    """Only a batch's last error is kept, so a timeout after a schema error prevents the replan."""

    def note(self, error):
        if error is not None:
            self.at.replan = error in {"schema", "not_found"}


class RejectedStepNeverEnds(Loop):
    """A step whose last call the reviewer rejects is left by a path that logs no `step.end`."""

    def rejected(self):
        super().rejected()
        if self.at.call == len(self.step()["calls"]):
            self.at.in_step = False

    def end_step(self):
        if self.at.in_step:
            super().end_step()


class Backwards(Loop):
    """Runs a batch from its end, stops the clock in a pause, and ignores a stale result."""

    def calls_of(self, step):
        return super().calls_of(step)[::-1]

    def wake(self):
        self.began = time.monotonic() - self.log[-1].when
        return super().wake()

    def answer(self, results):
        stale = all(result.call.id != self.call_id() for result in results)
        if self.at.state == "AWAITING_TOOL" and stale:
            return PullRequest("tool_call", [self.open_call()])
        return super().answer(results)
