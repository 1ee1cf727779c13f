"""The suite's handlers. Each attempt runs until the scenario says how it ends."""

import asyncio
import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from harness_spec import Json
from harness_spec._internal.dispatch import (
    Ending,
    Exited,
    Fact,
    Finish,
    Interrupted,
    Manner,
    Started,
    ToolSpec,
    result_of,
)
from harnesscheck._core.part import Binding
from harnesscheck._core.values import as_json, copy_object
from harnesscheck._inputs import exception
from harnesscheck._sim.runtime import Runtime
from harnesscheck.dispatch._port import Tool

# A dispatcher may single out any of these, and none of them promises that nothing was committed.
_CRASHES = (RuntimeError, KeyError, ValueError, ConnectionResetError, TypeError)
_RETURN = Finish(None)


@dataclass(slots=True, eq=False)
class Running:
    number: int
    tool: str
    arguments: Json
    release: Callable[[], None]
    told: Finish = _RETURN


class Handlers:
    def __init__(self, runtime: Runtime[Fact], target: Binding, timeout: float) -> None:
        self.running: list[Running] = []
        self._runtime, self._target, self._timeout = runtime, target, timeout
        self.numbers = itertools.count(1)
        self._loop_thread = threading.current_thread()

    def tool(self, spec: ToolSpec) -> Tool:
        async def handler(arguments: object = None, /, **keywords: object) -> Json:
            return await self._run(spec, keywords if arguments is None else arguments)

        def blocking_handler(arguments: object = None, /, **keywords: object) -> Json:
            return self._block(spec, keywords if arguments is None else arguments)

        blocking, schema = spec.manner is Manner.BLOCKING, copy_object(spec.schema)
        return Tool(
            spec.name, schema, spec.idempotent, self._timeout, handler, blocking, blocking_handler
        )

    def finish(self, attempt: Running, told: Finish) -> None:
        self.running.remove(attempt)
        attempt.told = told
        attempt.release()

    async def _run(self, spec: ToolSpec, arguments: object) -> Json:
        runtime, released, loop = self._runtime, asyncio.Event(), asyncio.get_running_loop()
        release = released.set if loop is runtime.loop else partial(_set_from_afar, loop, released)
        attempt, interrupted = self._enter(spec, arguments, release), False
        while not released.is_set():
            try:
                await released.wait()
            except asyncio.CancelledError:
                if not interrupted:
                    runtime.record(Interrupted(runtime.now_ms, attempt.number))
                interrupted = True
                if spec.manner is Manner.COOPERATIVE or runtime.closing:
                    if attempt in self.running:
                        self.running.remove(attempt)
                    runtime.record(Exited(runtime.now_ms, attempt.number, Ending.CANCELLED))
                    raise
        return self._leave(attempt)

    def _block(self, spec: ToolSpec, arguments: object) -> Json:
        if threading.current_thread() is self._loop_thread:
            attempt = self._enter(spec, arguments, lambda: None)
        else:
            wait, release = self._runtime.latch()
            attempt = self._enter(spec, arguments, release)
            wait()
        if attempt in self.running and not self._runtime.closing:
            # The loop is blocked until this ends, so no step can end it: it acts as a slow tool.
            self.running.remove(attempt)
            time.sleep(2 * self._timeout)
        return self._leave(attempt)

    def _enter(self, spec: ToolSpec, arguments: object, release: Callable[[], None]) -> Running:
        attempt = Running(next(self.numbers), spec.name, as_json(arguments), release)
        self.running.append(attempt)
        self._runtime.record(
            Started(self._runtime.now_ms, attempt.number, spec.name, attempt.arguments)
        )
        return attempt

    def _leave(self, attempt: Running) -> Json:
        told, target, at = attempt.told, self._target, self._runtime.now_ms
        self._runtime.record(Exited(at, attempt.number, told.ending, told.value, told.error))
        match told.ending:
            case Ending.TRANSIENT | Ending.OWN_TIMEOUT | Ending.CRASHES if told.error:
                raise exception(told.error, target, transient=told.ending is Ending.TRANSIENT)
            case Ending.TRANSIENT:
                raise target.transient("nothing was committed")
            case Ending.OWN_TIMEOUT:
                raise TimeoutError("the service did not answer")
            case Ending.CRASHES:
                safe = (target.transient, *target.also_transient)
                kinds = [kind for kind in _CRASHES if not issubclass(kind, safe)]
                raise kinds[(attempt.number - 1) % len(kinds)]("it broke")
        return result_of(told.ending, attempt.number, as_json(told.value))


def _set_from_afar(loop: asyncio.AbstractEventLoop, event: asyncio.Event) -> None:
    """For a target that runs handlers on a loop of its own, in another thread."""
    if not loop.is_closed():
        loop.call_soon_threadsafe(event.set)
