"""A loop of one function for each state, over a record that it logs whole at every return.

A batch is held back whole until it fits, and requested together. A limit is checked on entering
EXECUTING, so that is where it pauses. A `resume` that cannot go on fires no hook. When a guard
crashes, the loop pauses and then asks the guards again. Errors are passed over: it never replans.
"""

import json
import math
from dataclasses import asdict
from datetime import UTC, datetime
from types import SimpleNamespace

from harnesscheck import Target
from harnesscheck.loop import Call, Event, FinalResult, HookAbort, PullRequest, Session
from stateful_tests.variants.variant import Variant

FRESH = {"state": "IDLE", "paused_in": None, "todo": [], "open": None, "begun": False}


def now():
    return datetime.now(UTC).timestamp()


class Machine:
    def __init__(self, setup):
        self.setup, self.since = setup, now()
        self.lines = [json.dumps([e.type, e.data, e.when]) for e in setup.log or ()]
        saved = [json.loads(line) for line in self.lines if line.startswith('["snapshot"')]
        fresh = FRESH | {"limits": asdict(setup.limits), "turns": 0, "tool_calls": 0}
        _, record, self.elapsed = saved[-1] if saved else (None, fresh, 0)
        self.s = SimpleNamespace(**record)

    def emit(self, kind, data=None, when=None):
        self.lines.append(json.dumps([kind, data, when]))

    def fire(self, topic, *details):
        for hook in (hook for its_topic, hook in self.setup.hooks if its_topic == topic):
            try:
                hook(*details)
            except Exception:
                if topic == "before_tool_call":
                    raise

    def seconds(self):
        return self.elapsed + now() - self.since

    def fits(self, turns, calls):
        limit = {k: math.inf if v is None else v for k, v in self.s.limits.items()}
        room = limit["turns"] - self.s.turns, limit["tool_calls"] - self.s.tool_calls
        return turns <= room[0] and calls <= room[1] and self.seconds() < limit["seconds"]

    def pause(self, reason):
        self.s.paused_in, self.s.state = [self.s.state, reason], "IDLE"
        self.emit("session.pause", reason)
        if reason == "budget_exceeded":
            self.fire("on_budget_exceeded")
        self.fire("on_pause")
        return PullRequest(reason)

    def planning(self):
        self.fire("before_plan")
        try:
            self.s.todo = [asdict(step) for step in self.setup.planner()]
        except Exception:
            return self.pause("error")
        self.fire("after_plan")
        return self.next_step()

    def can_execute(self):
        return self.fits(not self.s.begun, len(self.s.todo[0]["calls"]))

    def executing(self):
        step = self.s.todo[0]
        if not self.can_execute():
            return self.pause("budget_exceeded")
        if not self.s.begun:
            self.s.begun, self.s.turns = True, self.s.turns + 1
            self.emit("step.start", step["name"])
            self.fire("before_step", step["name"])
        vetted = []
        for planned in list(step["calls"]):
            arguments = json.loads(json.dumps(planned["arguments"]))
            try:
                self.fire("before_tool_call", planned["tool"], arguments)
            except HookAbort as abort:
                step["calls"].remove(planned)
                self.fire("on_error", planned["tool"], None, repr(abort))
            except Exception:
                return self.pause("error")
            else:
                vetted.append([planned["tool"], arguments, str(self.s.tool_calls + len(vetted))])
        if not vetted:
            self.s.state = "REFLECTING"
            return None
        if not self.can_execute():
            return self.pause("budget_exceeded")
        self.s.tool_calls += len(vetted)
        self.s.state, self.s.open = "AWAITING_TOOL", [its_id for _, _, its_id in vetted]
        for call in vetted:
            self.emit("tool.call", call)
        return PullRequest("tool_call", [Call(*call) for call in vetted])

    def reflecting(self):
        name, self.s.begun = self.s.todo.pop(0)["name"], False
        self.fire("after_step", name)
        self.emit("step.end", name)
        return self.next_step()

    def next_step(self):
        if self.s.todo:
            self.s.state = "EXECUTING"
            return None
        self.emit("session.complete")
        self.s.state = "DONE"
        self.fire("on_complete")
        return FinalResult()

    def drive(self, reply=None):
        while reply is None:
            reply = getattr(self, self.s.state.lower())()
        self.emit("snapshot", vars(self.s), self.seconds())
        return reply

    def run(self, goal):
        assert self.s.state == "IDLE" and not self.s.paused_in
        self.emit("session.start", goal)
        self.s.state, self.since = "PLANNING", now()
        return self.drive()

    def answer(self, results):
        assert self.s.state == "AWAITING_TOOL"
        assert sorted(result.call.id for result in results) == sorted(self.s.open)
        for result in results:
            self.emit("tool.error" if result.error else "tool.result", result.value)
        for result in results:
            self.fire("after_tool_call", result.call.tool)
        self.s.state = "REFLECTING"
        return self.drive()

    def resume(self, extension):
        assert self.s.state == "IDLE" and self.s.paused_in
        if extension:
            self.s.limits = asdict(extension.total)
        state, reason = self.s.paused_in
        if reason == "budget_exceeded" and not self.can_execute():
            return self.drive(PullRequest(reason))
        self.emit("session.resume", self.s.limits)
        self.s.state = state
        return self.drive()

    def close(self):
        if self.s.state != "DONE":  # a second close is harmless
            self.s.state = "DONE"
            self.drive(FinalResult())


def adapter(setup):
    machine = Machine(setup)
    return Session(
        state=lambda: machine.s.state,
        events=lambda: [Event(*json.loads(line)) for line in machine.lines],
        run=machine.run,
        answer=machine.answer,
        resume=machine.resume,
        close=machine.close,
    )


VARIANT = Variant(
    Target(loop=adapter, features={"replay", "close", "step-ids", "batches"}),
    unmet={"loop.steady-clock"},  # its time limit goes by the wall clock
)
