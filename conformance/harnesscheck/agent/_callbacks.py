"""The suite's side of one agent's life: its model, handlers, reviewer, guard and hooks."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from typing import Generic, TypeVar

from harness_spec import Json, JsonObject
from harness_spec._internal.agent import Call, Decide, Fact, Outcome, Result, ref_of, ruling, trace
from harness_spec.agent import Ruling
from harnesscheck._core.values import copy_object
from harnesscheck._sim.runtime import Runtime
from harnesscheck.agent._port import Review, Setup, Tool

_T = TypeVar("_T")


class Waiting(Generic[_T]):
    """Callers that wait for a step to answer them, oldest first."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._queue: list[tuple[int, asyncio.Future[_T]]] = []

    def __bool__(self) -> bool:
        return any(not future.done() for _, future in self._queue)

    def join(self, ref: int = 0) -> asyncio.Future[_T]:
        self._queue.append((ref, self._loop.create_future()))
        return self._queue[-1][1]

    def answer(self, value: _T, ref: int = 0) -> bool:
        for waiter, future in self._queue:
            if waiter == ref and not future.done():
                future.set_result(value)
                return True
        return False

    def forget(self) -> None:
        self._queue.clear()


class Callbacks:
    def __init__(self, runtime: Runtime[Fact], script: trace.Setup, attempts_so_far: int) -> None:
        self._runtime, self._script = runtime, script
        self.attempts = attempts_so_far
        self.requests: Waiting[tuple[Call, ...]] = Waiting(runtime.loop)
        self.reviews: Waiting[Decide] = Waiting(runtime.loop)
        self.handlers: Waiting[Outcome] = Waiting(runtime.loop)
        self.misuse = ""  # the adapter's own mistake, which its agent must not be blamed for

    def setup(self, limits: trace.Limits, transient: type[Exception], checkpoint: object) -> Setup:
        script = self._script
        return Setup(
            model=self._model,
            tools=[self._tool(tool, transient) for tool in script.tools],
            transient=transient,
            review=self._review,
            guard=None if script.guard is None else self._guard,
            before_call=self._before_call if script.rewrites else None,
            after_call=None if script.after_hook_crashes_on is None else self._after_call,
            limits=limits,
            timeout=None if script.timeout_ms is None else script.timeout_ms / 1000,
            max_attempts=script.max_attempts,
            concurrency=script.concurrency,
            output_cap=script.output_cap,
            checkpoint=checkpoint,
        )

    def _tool(self, tool: trace.Tool, transient: type[Exception]) -> Tool:
        handler = partial(self._handle, tool.name, transient)
        function = _typed(handler, optional=not tool.schema.get("required"))
        function.__name__ = function.__qualname__ = tool.name
        function.__doc__ = description = f"The {tool.name} tool."
        return Tool(
            name=tool.name,
            description=description,
            schema=copy_object(tool.schema),
            handler=handler,
            function=function,
            idempotent=tool.idempotent,
            needs_approval=tool.needs_approval,
        )

    async def _model(self, shown: Sequence[Call | Result]) -> Sequence[Call]:
        history = tuple(shown)
        for item in history:
            if not _is_well_typed(item):
                self.misuse = f"setup.model takes Calls and Results made of strings, not {item!r}"
                raise TypeError(self.misuse)
        self._runtime.record(trace.ModelAsked(self._runtime.now_ms, history))
        self.requests.forget()
        return await self.requests.join()

    async def _handle(self, tool: str, transient: type[Exception], arguments: JsonObject) -> str:
        runtime, copy = self._runtime, _plain(arguments)
        self.attempts += 1
        attempt, ref, outcome = self.attempts, ref_of(copy), Outcome.CANCELLED
        runtime.record(trace.AttemptStarted(runtime.now_ms, attempt, tool, copy))
        try:
            outcome = await self.handlers.join(ref)
        finally:
            runtime.record(trace.AttemptEnded(runtime.now_ms, attempt, outcome))
        if outcome is Outcome.TRANSIENT:
            raise transient("the service is busy, and did nothing")
        if outcome is Outcome.TIMEOUT:
            raise TimeoutError("the service did not answer in time")
        if outcome is Outcome.CRASH:
            raise KeyError("status")
        return trace.receipt(ref) + trace.FILLER * trace.LONG_OUTPUT * (outcome is Outcome.LONG)

    async def _review(self, tool: str, arguments: JsonObject) -> Review:
        ref = ref_of(_plain(arguments))
        self._runtime.record(trace.ReviewAsked(self._runtime.now_ms, ref))
        step = await self.reviews.join(ref)
        edited = None if step.amount is None else {**arguments, "amount": step.amount}
        return Review(step.approved, edited)

    def _guard(self, tool: str, arguments: JsonObject) -> bool:
        verdict = ruling(self._script.guard, arguments)
        if verdict is Ruling.CRASHES:
            raise RuntimeError("the policy service is down")
        return verdict is Ruling.ALLOWS

    def _before_call(self, tool: str, arguments: JsonObject) -> JsonObject:
        for rewrite in self._script.rewrites:
            if _amount(arguments) == rewrite.amount:
                ref = ref_of(_plain(arguments))
                self._runtime.record(trace.HookRewrote(self._runtime.now_ms, ref, rewrite.to))
                return {**arguments, "amount": rewrite.to}
        return arguments

    def _after_call(self, tool: str, arguments: JsonObject) -> None:
        if _amount(arguments) == self._script.after_hook_crashes_on:
            self._runtime.record(trace.HookCrashed(self._runtime.now_ms, ref_of(_plain(arguments))))
            raise RuntimeError("the audit log is full")


def _typed(
    handler: Callable[[JsonObject], Coroutine[object, object, str]], optional: bool
) -> Callable[..., Coroutine[object, object, str]]:
    async def with_required(ref: int, amount: int) -> str:
        return await handler({"ref": ref, "amount": amount})

    async def with_optional(ref: int = 0, amount: int = 0) -> str:
        return await handler({"ref": ref, "amount": amount})

    return with_optional if optional else with_required


def _is_well_typed(item: object) -> bool:
    if isinstance(item, Call):
        return all(isinstance(text, str) for text in (item.id, item.tool, item.arguments))
    return isinstance(item, Result) and all(isinstance(t, str) for t in (item.id, item.text))


def _amount(arguments: object) -> object:
    return arguments.get("amount") if isinstance(arguments, Mapping) else None


def _plain(arguments: object) -> Json:
    """A copy as JSON, whatever the agent passed."""
    try:
        text = json.dumps(dict(arguments) if isinstance(arguments, Mapping) else arguments)
    except (TypeError, ValueError):
        return repr(arguments)
    copy: Json = json.loads(text)
    return copy
