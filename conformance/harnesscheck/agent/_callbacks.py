"""The suite's side of an agent: its model, handlers, reviewer, guard and hooks."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextvars import ContextVar
from functools import partial, wraps
from typing import ParamSpec, TypeVar, cast

from harness_spec import Json, JsonObject
from harness_spec._internal import Failure
from harness_spec._internal.agent import (
    Call,
    Fact,
    Fragment,
    Message,
    Outcome,
    Result,
    Stop,
    amount_of,
    ref_of,
    ruling,
    trace,
)
from harness_spec.agent import Ruling
from harnesscheck._core.part import Binding
from harnesscheck._core.values import copy_object
from harnesscheck._inputs import exception, failure_in_words
from harnesscheck._sim.runtime import Runtime
from harnesscheck.agent._folders import Folder
from harnesscheck.agent._port import History, ModelError, Review, Setup, Tool
from harnesscheck.agent._waiting import Channel, Request

_T = TypeVar("_T")
_P = ParamSpec("_P")

# Where one agent serves several conversations, this says which of them a callback is made for.
RUNNING: ContextVar[Channel | None] = ContextVar("harnesscheck.agent.channel", default=None)

_DROPPED = Failure("builtins.ConnectionResetError", "the connection to the tool was lost")
_BROKEN_STREAMS = {Stop.CUT: "the connection dropped", Stop.ERROR: "the provider is overloaded"}


class Recorder:
    """What outlasts a restart: the numbering of attempts, and whose facts are being recorded."""

    def __init__(self) -> None:
        self.attempts = self._conversation = 0
        self.misuse = ""  # the adapter's own mistake, which its agent must not be blamed for

    def address(self, runtime: Runtime[Fact], channel: Channel) -> None:
        if channel.number != self._conversation and not runtime.closing:
            self._conversation = channel.number
            runtime.record(trace.InConversation(runtime.now_ms, channel.number))

    def record(self, runtime: Runtime[Fact], channel: Channel, fact: Fact) -> None:
        self.address(runtime, channel)
        runtime.record(fact)


class Callbacks:
    """Those for one call of the adapter."""

    def __init__(
        self,
        runtime: Runtime[Fact],
        target: Binding,
        script: trace.Setup,
        recorder: Recorder,
        channel: Channel,
    ) -> None:
        self._runtime, self._target, self._script = runtime, target, script
        self._recorder, self._own = recorder, channel

    def setup(self, limits: trace.Limits, checkpoint: object, folder: Folder) -> Setup:
        script, has = self._script, self._target.features.__contains__
        return Setup(
            model=self._model,
            tools=[self._tool(tool) for tool in script.tools],
            transient=self._target.transient,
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
            stream=self._stream if has("streaming") else None,
            async_guard=self._async_guard if script.guard and has("slow-guard") else None,
            delegate_model=self._delegate_model if script.delegate else None,
            blocking=self._blocking,
            folder=folder.path,
        )

    @property
    def _channel(self) -> Channel:
        running = RUNNING.get()
        return running if running is not None and running.host is self._own else self._own

    def _record(self, kind: Callable[..., Fact], *fields: object) -> None:
        self._recorder.record(self._runtime, self._channel, kind(self._runtime.now_ms, *fields))

    def _tool(self, tool: trace.Tool) -> Tool:
        handler = partial(self._handle, tool.name)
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

    def _ask(self, shown: History, streaming: bool) -> Request:
        history = tuple(map(_with_text, shown))
        for item in history:
            if not _is_well_typed(item):
                misuse = f"the model takes Calls and Results made of strings, not {item!r:.200}"
                self._recorder.misuse = misuse
                raise TypeError(misuse)
        self._record(trace.ModelAsked, history)
        return self._channel.ask(streaming)

    async def _model(self, shown: History) -> Sequence[Call]:
        request = self._ask(shown, streaming=False)
        try:
            answer = await request.inbox.get()
        finally:
            request.open = False
        if isinstance(answer, ModelError):
            raise answer
        assert isinstance(answer, tuple)
        return answer

    async def _stream(self, shown: History) -> AsyncIterator[Fragment | Stop]:
        request = self._ask(shown, streaming=True)
        try:
            while isinstance(item := await request.inbox.get(), Fragment):
                yield item
        finally:
            request.open = False
        if isinstance(item, ModelError):
            raise item
        if not isinstance(item, Stop):
            for index, call in enumerate(item):
                yield Fragment(index, call.arguments, call.id, call.tool)
            yield Stop.DONE
        elif item in _BROKEN_STREAMS:
            raise ModelError(_BROKEN_STREAMS[item])
        elif item is not Stop.NO_REASON:
            yield item

    async def _delegate_model(self, shown: History) -> Sequence[Call]:
        self._record(trace.DelegateAsked)
        return await self._channel.delegates.join()

    async def _handle(self, tool: str, arguments: JsonObject) -> str:
        copy = _plain(arguments)
        self._recorder.attempts += 1
        attempt, ref, outcome = self._recorder.attempts, ref_of(copy), Outcome.CANCELLED
        self._record(trace.AttemptStarted, attempt, tool, copy)
        error, words = None, ""
        try:
            step = await self._channel.handlers.join(ref)
            outcome = step.outcome
            if step.error is not None:
                transient = outcome is Outcome.TRANSIENT
                error = exception(step.error, self._target, transient=transient)
                words = failure_in_words(step.error, transient=transient)
        finally:
            self._record(trace.AttemptEnded, attempt, outcome, words)
        if error is not None:
            raise error
        match outcome:
            case Outcome.TRANSIENT:
                raise self._target.transient("the service is busy, and did nothing")
            case Outcome.TIMEOUT:
                raise TimeoutError("the service did not answer in time")
            case Outcome.CRASH:
                raise KeyError("status")
            case Outcome.LOST:
                raise exception(_DROPPED, self._target)
            case Outcome.EMPTY:
                return ""
        return trace.receipt(ref) + (_long_output(ref) if outcome is Outcome.LONG else "")

    async def _review(self, tool: str, arguments: JsonObject) -> Review:
        ref = ref_of(_plain(arguments))
        self._record(trace.ReviewAsked, ref)
        step = await self._channel.reviews.join(ref)
        edited = None if step.amount is None else {**arguments, "amount": step.amount}
        return Review(step.approved, edited, step.tool)

    def _guard(self, tool: str, arguments: JsonObject) -> bool:
        guard = self._script.guard
        if guard is not None and guard.slow:
            copy = _plain(arguments)
            self._record(trace.GuardAnswered, ref_of(copy), tool, amount_of(copy))
        verdict = ruling(guard, arguments, tool)
        if verdict is Ruling.CRASHES:
            raise RuntimeError("the policy service is down")
        return verdict is Ruling.ALLOWS

    async def _async_guard(self, tool: str, arguments: JsonObject) -> bool:
        if self._script.guard is not None and self._script.guard.slow:
            ref = ref_of(_plain(arguments))
            self._record(trace.GuardAsked, ref)
            await self._channel.guards.join(ref)
        return self._guard(tool, arguments)

    def _before_call(self, tool: str, arguments: JsonObject) -> JsonObject:
        for rewrite in self._script.rewrites:
            if amount_of(arguments) == rewrite.amount:
                self._record(trace.HookRewrote, ref_of(_plain(arguments)), rewrite.to)
                return {**arguments, "amount": rewrite.to}
        return arguments

    def _after_call(self, tool: str, arguments: JsonObject) -> None:
        if amount_of(arguments) == self._script.after_hook_crashes_on:
            self._record(trace.HookCrashed, ref_of(_plain(arguments)))
            raise RuntimeError("the audit log is full")

    def _blocking(self, function: Callable[_P, Awaitable[_T]]) -> Callable[_P, _T]:
        @wraps(function)
        def blocking(*args: _P.args, **kwargs: _P.kwargs) -> _T:
            async def call() -> _T:
                return await function(*args, **kwargs)

            if _on_a_loop():
                self._recorder.misuse = (
                    "a function from setup.blocking was called on the event loop: "
                    "run the agent with asyncio.to_thread"
                )
                raise RuntimeError(self._recorder.misuse)
            wait, release = self._runtime.latch()
            future = asyncio.run_coroutine_threadsafe(call(), self._runtime.loop)
            future.add_done_callback(lambda _: release())
            wait()
            return future.result()

        return blocking


def _long_output(ref: int) -> str:
    """One long line or many short ones, since a cap may be kept for one and not for the other."""
    line = trace.FILLER if ref % 2 else trace.FILLER * 39 + "\n"
    return line * (trace.LONG_OUTPUT // len(line))


def _on_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def _typed(
    handler: Callable[[JsonObject], Coroutine[object, object, str]], optional: bool
) -> Callable[..., Coroutine[object, object, str]]:
    async def with_required(ref: int, amount: int) -> str:
        return await handler({"ref": ref, "amount": amount})

    async def with_optional(ref: int = 0, amount: int = 0) -> str:
        return await handler({"ref": ref, "amount": amount})

    return with_optional if optional else with_required


def _with_text(item: _T) -> _T | Result:
    """A result that the agent has left blank is the agent's doing, and not its adapter's."""
    if isinstance(item, Result) and cast(object, item.text) is None:
        return Result(item.id, "")
    return item


def _is_well_typed(item: object) -> bool:
    if isinstance(item, Call):
        return all(isinstance(text, str) for text in (item.id, item.tool, item.arguments))
    if isinstance(item, Message):
        return isinstance(item.role, str) and isinstance(item.text, str)
    return isinstance(item, Result) and all(isinstance(t, str) for t in (item.id, item.text))


def _plain(arguments: object) -> Json:
    """A copy as JSON, whatever the agent passed."""
    try:
        text = json.dumps(dict(arguments) if isinstance(arguments, Mapping) else arguments)
    except (TypeError, ValueError):
        return repr(arguments)
    copy: Json = json.loads(text)
    return copy
