"""An async loop that runs as a task of its own, and talks to its caller through queues.

Hooks fire after their transition, and every move is reported and logged. A batch is requested one
call at a time, last call first. The call limit is checked after the hooks, and the clock stops
during a pause. A crash pauses. It plans again after any error, and once more when it has finished.
"""

import asyncio
import copy
import math
from collections import Counter

from harnesscheck import Target
from harnesscheck.loop import Call, Event, FinalResult, HookAbort, PullRequest, Session
from stateful_tests.variants.variant import Variant


class Actor:
    def __init__(self, setup):
        self.setup, self.state, self.log, self.task = setup, "IDLE", [], None
        self.inbox, self.outbox = asyncio.Queue(), asyncio.Queue()
        self.now, self.crashed, self.open = asyncio.get_running_loop().time, False, None
        self.left = Counter()
        for name in ("turns", "tool_calls", "seconds"):
            limit = getattr(setup.limits, name)
            self.left[name] = math.inf if limit is None else limit

    def emit(self, kind, **data):
        self.log.append(Event(kind, copy.deepcopy(data) | {"seq": len(self.log)}, self.now()))

    def move(self, state):
        self.emit("state.change", old=self.state, new=state)
        self.state = state
        self.setup.moved()

    def fire(self, topic, *details):
        """The reason, if a subscriber raised. Those after it are left out."""
        self.emit("hook.fire", topic=topic)
        try:
            for hook in (hook for its_topic, hook in self.setup.hooks if its_topic == topic):
                hook(*details)
        except Exception as error:
            self.crashed |= not isinstance(error, HookAbort)
            return str(error) or "no reason"
        return None

    async def pull(self, request):
        self.open = request
        await self.outbox.put(request)
        return await self.inbox.get()

    async def pause(self, reason):
        before, since = self.state, self.now()
        self.move("IDLE")
        self.emit("session.pause", reason=reason)
        self.fire("on_pause")
        if reason == "budget_exceeded":
            self.fire("on_budget_exceeded")
        extension = await self.pull(PullRequest(reason))
        added = {name: getattr(extension.added, name) or 0 for name in self.left if extension}
        self.left.update(added)
        self.began += self.now() - since
        self.emit("session.resume", **added)
        self.crashed = False
        self.move(before)

    async def spend(self, what):
        if self.crashed:
            await self.pause("error")
        while self.left[what] < 1 or self.now() - self.began >= self.left["seconds"]:
            self.emit("budget.warn", limit=what)
            await self.pause("budget_exceeded")
        self.left[what] -= 1

    async def live(self, goal):
        self.began, second_thoughts = self.now(), 1
        self.emit("session.start", goal=goal)
        while steps := await self.plan():
            for step in steps:
                if await self.step(step):
                    break
            else:
                if not second_thoughts:
                    break
                second_thoughts -= 1
        self.move("DONE")
        self.fire("on_complete")
        self.emit("session.complete")
        await self.outbox.put(FinalResult())

    async def plan(self):
        self.move("PLANNING")
        while True:
            self.fire("before_plan")
            try:
                steps = copy.deepcopy(list(self.setup.planner()))
            except Exception:
                await self.pause("error")
                continue
            self.emit("plan.draft", steps=len(steps))
            self.emit("plan.commit", steps=len(steps))
            self.fire("after_plan")
            return steps

    async def step(self, step):
        self.move("EXECUTING")
        await self.spend("turns")
        self.emit("step.start", step=step.name)
        self.fire("before_step", step.name)
        failed = False
        for planned in reversed(step.calls):
            if self.state == "REFLECTING":
                self.move("EXECUTING")
            failed |= await self.call(Call(planned.tool, planned.arguments, f"c{len(self.log)}"))
        if not step.calls:
            self.move("REFLECTING")
        self.emit("step.end", step=step.name)
        self.fire("after_step", step.name)
        return failed

    async def call(self, call):
        if objection := self.fire("before_tool_call", call.tool, call.arguments):
            self.move("REFLECTING")
            self.emit("tool.error", id=call.id, error=objection)
            self.fire("on_error", call.tool, None, objection)
            return False
        await self.spend("tool_calls")
        self.move("AWAITING_TOOL")
        self.emit("tool.call", id=call.id, arguments=call.arguments)
        result = await self.pull(PullRequest("tool_call", [call]))
        self.move("REFLECTING")
        self.emit("tool.error" if result.error else "tool.result", id=call.id, value=result.value)
        self.fire("after_tool_call", call.tool)
        if result.error:
            self.fire("on_error", call.tool, None, result.error)
        return bool(result.error)

    def reject_unless(self, legal):
        if not legal:
            self.emit("input.rejected")
            self.fire("on_error", "", None, "illegal input")
            raise ValueError("illegal input")

    async def run(self, goal):
        self.reject_unless(self.task is None)
        self.task = asyncio.create_task(self.live(goal))
        return await self.outbox.get()

    async def answer(self, results):
        self.reject_unless(self.state == "AWAITING_TOOL")
        if results[0].call.id != self.open.calls[0].id:
            return self.open
        await self.inbox.put(results[0])
        return await self.outbox.get()

    async def resume(self, extension):
        self.reject_unless(self.task is not None and self.state == "IDLE")
        await self.inbox.put(extension)
        return await self.outbox.get()


async def adapter(setup):
    actor = Actor(setup)
    return Session(
        state=lambda: actor.state,
        events=lambda: iter(actor.log),
        run=actor.run,
        answer=actor.answer,
        resume=actor.resume,
    )


VARIANT = Variant(Target(loop=adapter, features={"step-ids", "replan", "batches", "every-state"}))
