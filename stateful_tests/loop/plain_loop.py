"""A correct loop that shares no code with the spec or the reference, and its adapter.

Its methods are small so that a mutant or a variant can replace one.
"""

import copy
import time

from harnesscheck import Target
from harnesscheck.loop import Call, Event, FinalResult, HookAbort, HookReview, PullRequest, Session

FEATURES = {"replay", "close", "step-ids", "replan", "review", "result-values", "every-state"}
_SAVED = ("state", "paused_in", "plan", "at", "begun", "turns", "calls", "limits")
_SAVED += ("verdict", "error", "trouble")


class Rejected(Exception):
    pass


class PlainLoop:
    def __init__(self, setup):
        self.setup, self.log = setup, []
        self.hooks = {}
        for topic, hook in setup.hooks:
            self.hooks.setdefault(topic, []).append(hook)
        self.state, self.paused_in = "IDLE", None
        self.plan, self.at, self.begun = [], 0, False
        self.turns = self.calls = self.spent = 0
        self.limits = self.limits_of(setup.limits)
        self.since = None  # when the clock was started
        self.verdict = self.error = None
        self.trouble = False
        if setup.log is not None:
            self.rebuild(setup.log)

    @staticmethod
    def limits_of(limits):
        return [limits.turns, limits.tool_calls, limits.seconds]

    def rebuild(self, log):
        self.log = list(log)
        vars(self).update(copy.deepcopy(log[-1].data), spent=log[-1].when)

    def emit(self, kind, **data):
        self.log.append(Event(kind, copy.deepcopy(data)))

    def move(self, state):
        self.state = state
        self.setup.moved()

    def fire(self, topic, **told):
        for hook in self.hooks.get(topic, ()):
            hook(**told)

    def notify(self, topic, **told):
        try:
            self.fire(topic, **told)
        except Exception:
            self.trouble = self.state not in ("IDLE", "DONE")

    def elapsed(self):
        return self.spent + (0 if self.since is None else time.monotonic() - self.since)

    def start_clock(self):
        self.spent, self.since = self.elapsed(), time.monotonic()

    def out_of(self, which, used):
        return self.limits[which] is not None and used >= self.limits[which]

    def may_step(self):
        return not (self.out_of(0, self.turns) or self.out_of(2, self.elapsed()))

    def may_call(self):
        return not (self.out_of(1, self.calls) or self.out_of(2, self.elapsed()))

    def run(self, goal):
        if not self.is_fresh():
            raise Rejected("not fresh")
        self.move("PLANNING")
        self.emit("session.start", goal=goal)
        return self.drive()

    def is_fresh(self):
        return self.state == "IDLE" and self.paused_in is None

    def answer(self, results):
        (result,) = results
        if not self.awaits(result):
            raise Rejected("nobody awaits this")
        self.move("REFLECTING")
        self.take(result)
        return self.drive()

    def awaits(self, result):
        return self.state == "AWAITING_TOOL" and result.call.id == str(self.calls)

    def take(self, result):
        self.error = result.error
        self.emit("tool.error" if result.error else "tool.result", value=result.value)
        self.notify("after_tool_call", name=self.plan[self.at]["tool"], value=result.value)

    def resume(self, extension):
        if self.paused_in is None:
            raise Rejected("not paused")
        self.extend(extension)
        self.move(self.paused_in)
        self.paused_in = None
        self.emit("session.resume", limits=self.limits)
        return self.drive()

    def extend(self, extension):
        if extension is not None:
            self.limits = self.limits_of(extension.total)

    def decide(self, calls, allow):
        self.verdict = allow
        return self.resume(None)

    def close(self):
        if self.state == "DONE":
            raise Rejected("done")
        self.paused_in = None
        self.save(self.complete())

    def drive(self):
        self.start_clock()
        return self.save(self.spin())

    def spin(self):
        while (reply := self.tick()) is None:
            pass
        return reply

    def save(self, reply):
        saved = {name: getattr(self, name) for name in _SAVED}
        if self.setup.hooks:
            self.log.append(Event("checkpoint", copy.deepcopy(saved), self.elapsed()))
        return reply

    def tick(self):
        if self.trouble:
            self.trouble = False
            return self.pause("error")
        if self.state == "PLANNING":
            return self.make_plan()
        return self.execute() if self.state == "EXECUTING" else self.reflect()

    def make_plan(self):
        try:
            self.fire("before_plan")
            steps = self.setup.planner()
        except Exception:
            return self.pause("error")
        return self.adopt(steps)

    def adopt(self, steps):
        self.plan, self.at = [self.step_of(step) for step in steps], 0
        self.emit("plan.draft", steps=self.plan)
        self.notify("after_plan")
        if not self.plan:
            return self.complete()
        self.emit("plan.commit")
        return self.move("EXECUTING")

    @staticmethod
    def step_of(step):
        call = step.calls[0] if step.calls else Call(None, None)
        return {"name": step.name, "tool": call.tool, "arguments": copy.deepcopy(call.arguments)}

    def execute(self):
        step = self.plan[self.at]
        if not self.begun:
            if not self.may_step():
                return self.out_of_budget()
            self.begin(step)
            return None
        if step["tool"] is None or self.verdict is False:
            return self.skip()
        if not self.may_call():
            return self.out_of_budget()
        return self.request(step) if self.verdict else self.clear(step)

    def begin(self, step):
        self.begun, self.turns = True, self.turns + 1
        self.notify("before_step", name=step["name"])
        self.emit("step.start", name=step["name"])

    def clear(self, step):
        try:
            self.guard(step)
        except HookReview:
            return self.pause("review")
        except HookAbort as abort:
            return self.aborted(step, str(abort))
        except Exception as error:
            return self.blocked(step, str(error))
        return self.request(step)

    def guard(self, step):
        self.fire("before_tool_call", name=step["tool"], arguments=step["arguments"])

    def aborted(self, step, reason):
        self.notify("on_error", message=reason)
        return self.skip()

    def blocked(self, step, reason):
        self.trouble = True
        return self.skip()

    def skip(self):
        self.move("REFLECTING")

    def request(self, step):
        self.calls += 1
        self.move("AWAITING_TOOL")
        self.emit("tool.call", tool=step["tool"], arguments=step["arguments"])
        return PullRequest("tool_call", [Call(step["tool"], step["arguments"], str(self.calls))])

    def reflect(self):
        if self.begun:
            self.end(self.plan[self.at])
            return None
        error, self.error = self.error, None
        if self.replans(error):
            return self.move("PLANNING")
        return self.move("EXECUTING") if self.at < len(self.plan) else self.complete()

    def end(self, step):
        self.emit("step.end", name=step["name"])
        self.at, self.begun, self.verdict = self.at + 1, False, None
        self.notify("after_step", name=step["name"])

    def replans(self, error):
        return error in ("schema", "not_found")

    def out_of_budget(self):
        pull = self.pause("budget_exceeded")
        self.notify("on_budget_exceeded")
        return pull

    def pause(self, reason):
        self.spent, self.since = self.elapsed(), None
        self.paused_in = self.state
        self.move("IDLE")
        self.emit("session.pause", reason=reason)
        self.notify("on_pause")
        return PullRequest(reason)

    def complete(self):
        self.move("DONE")
        self.emit("session.complete")
        self.notify("on_complete")
        return FinalResult()


def session_of(loop):
    return Session(
        state=lambda: loop.state,
        events=lambda: loop.log,
        run=loop.run,
        answer=loop.answer,
        resume=loop.resume,
        decide=loop.decide,
        close=loop.close,
    )


def target_of(kind, without=()):
    return Target(loop=lambda setup: session_of(kind(setup)), features=FEATURES - set(without))
