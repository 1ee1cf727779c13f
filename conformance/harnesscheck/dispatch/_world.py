"""Runs dispatch steps against a target."""

import asyncio
import inspect
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from enum import Enum
from pathlib import Path
from typing import cast

from harness_spec._internal import canonical
from harness_spec._internal.dispatch import trace
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.part import Binding
from harnesscheck._core.values import as_json, copy_object, describe
from harnesscheck._sim.runtime import Runtime, open_runtime
from harnesscheck.dispatch._handlers import Handlers
from harnesscheck.dispatch._neighbour import SecondDispatcher
from harnesscheck.dispatch._port import Adapter, Call, Dispatch, Error, Ok, Setup

_UNLIMITED = 100
_SPIN_TURNS = 300


class World:
    """One process. With a `store` it has two dispatchers, and may follow one that has died."""

    def __init__(
        self,
        target: Binding,
        setup: trace.Setup,
        seed: int,
        store: Path | None = None,
        after: "World | None" = None,
    ) -> None:
        adapter, features = cast(Adapter, target.adapter), target.features
        self._sync = "sync" in features
        if self._sync and (target.clock != "real" or "cancel" in features):
            raise AdapterError('the feature "sync" needs clock="real", and rules out "cancel"')
        if {"flat-schemas", "full-schema"} <= features:
            raise AdapterError('the feature "flat-schemas" rules out "full-schema"')
        setup = setup.with_manner(trace.Manner.BLOCKING) if self._sync else setup
        self._runtime: Runtime[trace.Fact] = open_runtime(target.clock, seed, _SPIN_TURNS)
        self._handlers = Handlers(self._runtime, target, setup.timeout_ms / 1000)
        self._requests: dict[int, trace.Submit] = {}
        if after is not None:
            self._runtime.start_at(after.now_ms)
            self._handlers.numbers, self._requests = after._handlers.numbers, after._requests
        self._waiting: dict[int, asyncio.Task[None]] = {}
        self._fault: AdapterError | None = None
        settings = Setup(
            tools=tuple(map(self._handlers.tool, setup.tools)),
            max_attempts=setup.max_attempts,
            timeout=setup.timeout_ms / 1000,
            concurrency=setup.concurrency or _UNLIMITED,
            key_lifetime=setup.key_lifetime_ms / 1000,
            call_budget=setup.call_budget,
            deadline=setup.deadline_ms and setup.deadline_ms / 1000,
            store=store,
        )
        self._first = self._build(adapter, settings)
        self._second = self._first if store is None else self._build(adapter, settings)
        self._environment, self._neighbour = setup.environment, None
        if setup.environment.neighbour:
            self._neighbour = SecondDispatcher(self._runtime, target, settings)

    @property
    def now_ms(self) -> int:
        return self._runtime.now_ms

    def _build(self, adapter: Adapter, settings: Setup) -> Dispatch:
        dispatch: Dispatch = self._runtime.build(lambda: adapter(settings))
        if not callable(dispatch):
            self._runtime.close()
            raise AdapterError(f"it must return its dispatch function, not {dispatch!r:.60}")
        return dispatch

    def step(self, step: trace.Step) -> Sequence[trace.Fact]:
        runtime = self._runtime
        if isinstance(step, trace.Restart):  # only a durable set-up has one: see `_durable`
            step = trace.Advance(0)
        runtime.step_wall_clock(self._environment.clock_step_ms)
        match step:
            case trace.Submit():
                self._submit(step)
            case trace.Finish():
                self._finish(step)
            case trace.Cancel():
                if (task := self._waiting.pop(step.call, None)) is not None:
                    runtime.record(trace.Cancelled(runtime.now_ms, step.call))
                    _cancel(task)
        if isinstance(step, trace.Advance) and step.stall:
            runtime.stall(step.ms)
            runtime.settle()
        elif isinstance(step, trace.Advance):
            runtime.advance(step.ms, until_fact=step.until_fact)
        elif step.turns is None:
            runtime.settle()
        else:
            runtime.hurry(step.turns)
        if isinstance(step, trace.Advance) or step.turns is None:
            runtime.record(trace.Idle(runtime.now_ms))
        if self._fault is not None:
            raise self._fault
        return runtime.take()

    def close(self) -> None:
        self._waiting.clear()
        self._runtime.close()

    def _submit(self, step: trace.Submit) -> None:
        if step.call not in self._requests:
            self._requests[step.call] = step
            at = self._runtime.now_ms
            self._runtime.record(
                trace.Submitted(at, step.call, step.tool, step.arguments, step.key, step.valid)
            )
            if self._neighbour is not None:
                self._neighbour.imitate(step)
            self._waiting[step.call] = self._runtime.spawn(self._call(step))

    def _finish(self, step: trace.Finish) -> None:
        running = list(self._handlers.running)
        if step.call is not None:
            request = self._requests.get(step.call)
            wanted = request and (request.tool, canonical(request.arguments))
            running = [r for r in running if (r.tool, canonical(r.arguments)) == wanted]
        if running:
            self._handlers.finish(running[-1 if step.newest else 0], step)

    async def _call(self, step: trace.Submit) -> None:
        call = Call(step.tool, copy_object(step.arguments), step.key)
        try:
            dispatch = self._second if step.second else self._first
            reply = _in_a_thread(dispatch, call) if self._sync else dispatch(call)
            if not inspect.isawaitable(reply):
                raise AdapterError('its dispatch is not async: declare "sync" and clock="real"')
            envelope = await reply
            fact: trace.Fact = _answered(self._runtime.now_ms, step.call, envelope)
        except AdapterError as fault:
            self._fault = fault
            return
        except (SystemExit, KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as error:
            fact = trace.Raised(self._runtime.now_ms, step.call, describe(error))
        if self._waiting.pop(step.call, None) is not None:
            self._runtime.record(fact)


def _in_a_thread(dispatch: Dispatch, call: Call) -> asyncio.Future[object]:
    reply: Future[object] = Future()
    reply.set_running_or_notify_cancel()

    def work() -> None:
        try:
            reply.set_result(dispatch(call))
        except BaseException as error:
            reply.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(reply)


def _cancel(task: asyncio.Task[None]) -> None:
    try:
        task.cancel()  # runs the target's code, if the call awaits a future of its own making
    except Exception as error:
        raise AdapterError("cancelling a call raised") from error


def _answered(at: int, call: int, envelope: object) -> trace.Answered:
    if not isinstance(envelope, Ok | Error):
        name = f"{type(envelope).__module__}.{type(envelope).__qualname__}"
        raise AdapterError(f"its dispatch returned a {name}, not harnesscheck.dispatch.Ok or Error")
    if envelope.attempts is not None and type(envelope.attempts) is not int:
        raise AdapterError(f"`attempts` must be an int or None, not {envelope.attempts!r:.60}")
    if isinstance(envelope, Ok):
        return trace.Answered(at, call, None, envelope.attempts, as_json(envelope.result))
    kind = envelope.kind.value if isinstance(envelope.kind, Enum) else envelope.kind
    code = int(envelope.code) if isinstance(envelope.code, int) else None
    return trace.Answered(at, call, str(kind), envelope.attempts, code=code)
