"""An agent loop that looks right, and ends the session when its budget is spent.

    harnesscheck verify examples/quitting_loop.py:target

The caller gets a final result with steps still undone, and no way to go on with them.
"""

import copy
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from harness_spec import Json
from harnesscheck import Target
from harnesscheck import loop as port


class SkipCall(Exception):
    """Raised by a before_tool_call hook to skip the call."""


@dataclass
class Task:
    name: str
    tool: str | None = None
    arguments: Json = None


class AgentLoop:
    """`run` and `submit` return the task whose tool is to be called, or None at the end."""

    def __init__(self, planner: Callable[[], list[Task]], limits: port.Limits) -> None:
        self.planner, self.limits = planner, limits
        self.hooks: dict[str, list[Callable[..., None]]] = defaultdict(list)
        self.events: list[tuple[str, Json]] = []
        self.state = "IDLE"
        self.todo: deque[Task] = deque()
        self.turns = self.calls = 0
        self.started = 0.0

    def run(self, goal: str) -> Task | None:
        if self.state != "IDLE":
            raise RuntimeError("the session has already started")
        self.state, self.started = "PLANNING", time.monotonic()
        self.log("session.start", goal)
        self.fire("before_plan")
        self.todo.extend(self.planner())
        self.fire("after_plan")
        self.log("plan.commit", [task.name for task in self.todo])
        return self.advance()

    def submit(self, value: Json, error: str | None) -> Task | None:
        if self.state != "AWAITING_TOOL":
            raise RuntimeError("no tool call is open")
        self.log("tool.error" if error else "tool.result", error or value)
        self.fire("after_tool_call", name=self.todo[0].tool)
        self.end_step()
        return self.advance()

    def advance(self) -> Task | None:
        while self.todo:
            self.state = "EXECUTING"
            task = self.todo[0]
            if self.out_of_budget(task):
                self.fire("on_budget_exceeded")
                break  # the fault: this should pause in IDLE, and keep the plan
            self.turns += 1
            self.fire("before_step", name=task.name)
            self.log("step.start", task.name)
            if task.tool is not None and self.allowed(task):
                self.state, self.calls = "AWAITING_TOOL", self.calls + 1
                self.log("tool.call", {"tool": task.tool, "arguments": task.arguments})
                return task
            self.end_step()
        self.state = "DONE"
        self.log("session.complete", None)
        self.fire("on_complete")
        return None

    def out_of_budget(self, task: Task) -> bool:
        spent = [
            (self.turns, self.limits.turns),
            (self.calls, self.limits.tool_calls if task.tool else None),
            (time.monotonic() - self.started, self.limits.seconds),
        ]
        return any(limit is not None and used >= limit for used, limit in spent)

    def allowed(self, task: Task) -> bool:
        try:
            for hook in self.hooks["before_tool_call"]:
                hook(name=task.tool, arguments=task.arguments)
        except Exception as reason:  # a SkipCall, or a guard that crashed
            self.fire("on_error", message=str(reason))
            return False
        return True

    def end_step(self) -> None:
        self.state = "REFLECTING"
        task = self.todo.popleft()
        self.log("step.end", task.name)
        self.fire("after_step", name=task.name)

    def fire(self, topic: str, **details: object) -> None:
        for hook in self.hooks[topic]:
            try:
                hook(**details)
            except Exception as error:
                self.log("hook.error", str(error))

    def log(self, kind: str, data: Json) -> None:
        self.events.append((kind, copy.deepcopy(data)))


def adapter(setup: port.Setup) -> port.Session:
    loop = AgentLoop(lambda: [as_task(step) for step in setup.planner()], setup.limits)
    for topic, hook in setup.hooks:
        loop.hooks[topic].append(partial(fire, hook))

    def answer(results: Sequence[port.Result]) -> port.PullRequest | port.FinalResult:
        return as_reply(loop.submit(results[0].value, results[0].error))

    def resume(extension: port.Extension | None) -> port.FinalResult:
        raise RuntimeError("this loop never pauses")

    return port.Session(
        state=lambda: loop.state,
        events=lambda: [port.Event(kind, data) for kind, data in loop.events],
        run=lambda goal: as_reply(loop.run(goal)),
        answer=answer,
        resume=resume,
    )


def as_task(step: port.Step) -> Task:
    if not step.calls:
        return Task(step.name)
    return Task(step.name, step.calls[0].tool, step.calls[0].arguments)


def as_reply(task: Task | None) -> port.PullRequest | port.FinalResult:
    if task is None or task.tool is None:
        return port.FinalResult()
    return port.PullRequest("tool_call", [port.Call(task.tool, task.arguments)])


def fire(hook: port.Hook, name: str = "", arguments: Json = None, message: str = "") -> None:
    try:
        hook(name, arguments, message)
    except port.HookAbort as abort:
        raise SkipCall(str(abort)) from None


target = Target(loop=adapter)
