"""Runs an agent scenario's steps against an adapter, and records what happens."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import cast

from harness_spec._internal.agent import Fact, Limits, Start, Step, declared, trace
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.part import Binding
from harnesscheck._sim.runtime import Runtime, open_runtime
from harnesscheck.agent._callbacks import Callbacks
from harnesscheck.agent._port import Adapter, Agent

PROMPT = "Please settle the open invoices."


class AgentWorld:
    def __init__(self, target: Binding, setup: trace.Setup, seed: int) -> None:
        self._target, self._setup, self._seed = target, setup, seed
        self._limits = declared(setup.limits, target.features)
        self._run: asyncio.Task[None] | None = None
        self._unfinished = self._hung = False
        self._epoch_ms = 0  # when the current runtime began: a restart gets a new one
        self._release: Callable[[], object] | None = None
        self._build(checkpoint=None, attempts_so_far=0)

    def _build(self, checkpoint: object, attempts_so_far: int) -> None:
        adapter = cast(Adapter, self._target.adapter)
        self._runtime: Runtime[Fact] = open_runtime(self._target.clock, self._seed)
        self._callbacks = Callbacks(self._runtime, self._setup, attempts_so_far)
        setup = self._callbacks.setup(self._limits, self._target.transient, checkpoint)
        agent: object = self._runtime.build(lambda: adapter(setup))
        if not isinstance(agent, Agent):
            self.close()
            raise AdapterError(
                f"the adapter must return harnesscheck.agent.Agent, not {agent!r:.80}"
            )
        self._agent, self._release = agent, agent.close

    def close(self) -> None:
        self._runtime.close()
        release, self._release = self._release, None
        try:
            if release is not None:
                release()
        except Exception as error:
            raise AdapterError("Agent.close raised") from error

    def step(self, step: Step, /) -> Sequence[Fact]:
        self._apply(step)
        self._runtime.settle()
        facts = [*self._runtime.take(), *self._await_next_need()]
        if self._callbacks.misuse:
            raise AdapterError(self._callbacks.misuse)
        if self._epoch_ms:
            return [replace(fact, at_ms=fact.at_ms + self._epoch_ms) for fact in facts]
        return facts

    def _apply(self, step: Step) -> None:
        runtime, waiting = self._runtime, self._callbacks
        match step:
            case trace.Prompt() if self._run is None:
                self._start(Start.PROMPT, lambda: self._agent.run(PROMPT))
            case trace.Reply(calls) if waiting.requests.answer(calls):
                self._unfinished = bool(calls)
                runtime.record(trace.ModelReplied(runtime.now_ms, calls))
            case trace.Finish(ref, outcome):
                waiting.handlers.answer(outcome, ref)
            case trace.Decide(ref, approved, amount) if waiting.reviews.answer(step, ref):
                runtime.record(trace.Reviewed(runtime.now_ms, ref, approved, amount))
            case trace.Advance(ms):
                runtime.advance(ms)
                runtime.record(trace.Waited(runtime.now_ms, ms))
            case trace.Cancel() if self._run is not None:
                runtime.record(trace.CancelRequested(runtime.now_ms))
                self._run.cancel()
            case trace.Resume(extra) if self._run is None and self._unfinished:
                self._limits = _raised(self._limits, extra)
                self._resume(Start.RESUME)
            case trace.Restart() if self._run is not None:
                self._restart()

    def _await_next_need(self) -> list[Fact]:
        runtime, waiting = self._runtime, self._callbacks
        facts: list[Fact] = []
        give_up_ms = runtime.now_ms + runtime.patience_ms
        while self._run is not None and not self._hung:
            if waiting.requests or waiting.reviews or waiting.handlers:
                break
            if runtime.now_ms >= give_up_ms:
                self._hung = True
                return [*facts, trace.Hung(runtime.now_ms)]
            runtime.advance(give_up_ms - runtime.now_ms, until_fact=True)
            facts += runtime.take()
        return facts

    def _start(self, by: Start, run: Callable[[], Awaitable[object]]) -> None:
        self._callbacks.requests.forget()
        self._callbacks.reviews.forget()
        self._unfinished, self._hung = True, False
        self._runtime.record(trace.RunStarted(self._runtime.now_ms, by, self._limits))
        self._run = self._runtime.spawn(self._watch(run))

    async def _watch(self, run: Callable[[], Awaitable[object]]) -> None:
        error = None
        try:
            running = run()
            if not inspect.isawaitable(running):
                self._callbacks.misuse = "Agent.run and Agent.resume must be async"
            await running
        except (Exception, asyncio.CancelledError, BaseExceptionGroup) as raised:
            first_line = str(raised).partition("\n")[0][:160]
            error = f"{type(raised).__name__}: {first_line}".removesuffix(": ")
        self._run = None
        self._runtime.record(trace.RunEnded(self._runtime.now_ms, error))

    def _resume(self, by: Start) -> None:
        resume = self._agent.resume
        if resume is None:
            raise AdapterError("`resume`, `recover` and `restore` need Agent(resume=...)")
        self._start(by, lambda: resume(self._limits))

    def _restart(self) -> None:
        if self._agent.checkpoint is None:
            raise AdapterError("the feature `restore` needs Agent(checkpoint=...)")
        checkpoint = self._runtime.build(self._agent.checkpoint)
        self._epoch_ms += self._runtime.now_ms
        self.close()  # nothing that the old agent does while it is torn down is recorded
        self._build(checkpoint, self._callbacks.attempts)
        self._resume(Start.RESTART)


def _raised(limits: Limits, extra: int) -> Limits:
    calls, requests = limits.tool_calls, limits.model_requests
    return Limits(
        None if calls is None else calls + extra, None if requests is None else requests + extra
    )
