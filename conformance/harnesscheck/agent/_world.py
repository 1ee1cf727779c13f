"""Runs an agent scenario's steps against an adapter, and records what happens."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from harness_spec.agent import _trace as trace
from harness_spec.agent._conversation import declared
from harness_spec.agent._trace import Fact, Limits, Start, Step
from harnesscheck._errors import AdapterError
from harnesscheck._stage import Stage, open_stage
from harnesscheck._target import Target, offer_of
from harnesscheck.agent._callbacks import Callbacks
from harnesscheck.agent._port import Agent

PROMPT = "Please settle the open invoices."


class AgentWorld:
    def __init__(self, target: Target, setup: trace.Setup, seed: int) -> None:
        self._target, self._setup, self._seed = target, setup, seed
        self._limits = declared(setup.limits, offer_of("agent", target.features, False).features)
        self._run: asyncio.Task[None] | None = None
        self._unfinished = self._hung = False
        self._epoch_ms = 0  # when the current stage began: a restart gets a new one
        self._release: Callable[[], object] | None = None
        self._build(checkpoint=None, attempts_so_far=0)

    def _build(self, checkpoint: object, attempts_so_far: int) -> None:
        adapter = self._target.agent
        assert adapter is not None
        self._stage: Stage[Fact] = open_stage(self._target.clock, self._seed)
        self._callbacks = Callbacks(self._stage, self._setup, attempts_so_far)
        setup = self._callbacks.setup(self._limits, self._target.transient, checkpoint)
        agent: object = self._stage.build(lambda: adapter(setup))
        if not isinstance(agent, Agent):
            self.close()
            raise AdapterError(
                f"the adapter must return harnesscheck.agent.Agent, not {agent!r:.80}"
            )
        self._agent, self._release = agent, agent.close

    def close(self) -> None:
        self._stage.close()
        release, self._release = self._release, None
        try:
            if release is not None:
                release()
        except Exception as error:
            raise AdapterError("Agent.close raised") from error

    def step(self, step: Step, /) -> Sequence[Fact]:
        self._apply(step)
        self._stage.settle()
        facts = [*self._stage.take(), *self._await_next_need()]
        if self._callbacks.misuse:
            raise AdapterError(self._callbacks.misuse)
        if self._epoch_ms:
            return [replace(fact, at_ms=fact.at_ms + self._epoch_ms) for fact in facts]
        return facts

    def _apply(self, step: Step) -> None:
        stage, waiting = self._stage, self._callbacks
        match step:
            case trace.Prompt() if self._run is None:
                self._start(Start.PROMPT, lambda: self._agent.run(PROMPT))
            case trace.Reply(calls) if waiting.requests.answer(calls):
                self._unfinished = bool(calls)
                stage.record(trace.ModelReplied(stage.now_ms, calls))
            case trace.Finish(ref, outcome):
                waiting.handlers.answer(outcome, ref)
            case trace.Decide(ref, approved, amount) if waiting.reviews.answer(step, ref):
                stage.record(trace.Reviewed(stage.now_ms, ref, approved, amount))
            case trace.Advance(ms):
                stage.advance(ms)
                stage.record(trace.Waited(stage.now_ms, ms))
            case trace.Cancel() if self._run is not None:
                stage.record(trace.CancelRequested(stage.now_ms))
                self._run.cancel()
            case trace.Resume(extra) if self._run is None and self._unfinished:
                self._limits = _raised(self._limits, extra)
                self._resume(Start.RESUME)
            case trace.Restart() if self._run is not None:
                self._restart()

    def _await_next_need(self) -> list[Fact]:
        stage, waiting = self._stage, self._callbacks
        facts: list[Fact] = []
        give_up_ms = stage.now_ms + stage.patience_ms
        while self._run is not None and not self._hung:
            if waiting.requests or waiting.reviews or waiting.handlers:
                break
            if stage.now_ms >= give_up_ms:
                self._hung = True
                return [*facts, trace.Hung(stage.now_ms)]
            stage.advance(give_up_ms - stage.now_ms, until_fact=True)
            facts += stage.take()
        return facts

    def _start(self, by: Start, run: Callable[[], Awaitable[object]]) -> None:
        self._callbacks.requests.forget()
        self._callbacks.reviews.forget()
        self._unfinished, self._hung = True, False
        self._stage.record(trace.RunStarted(self._stage.now_ms, by, self._limits))
        self._run = self._stage.spawn(self._watch(run))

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
        self._stage.record(trace.RunEnded(self._stage.now_ms, error))

    def _resume(self, by: Start) -> None:
        resume = self._agent.resume
        if resume is None:
            raise AdapterError("`resume`, `recover` and `restore` need Agent(resume=...)")
        self._start(by, lambda: resume(self._limits))

    def _restart(self) -> None:
        if self._agent.checkpoint is None:
            raise AdapterError("the feature `restore` needs Agent(checkpoint=...)")
        checkpoint = self._stage.build(self._agent.checkpoint)
        self._epoch_ms += self._stage.now_ms
        self.close()  # what the old agent does as it is torn down goes unheard
        self._build(checkpoint, self._callbacks.attempts)
        self._resume(Start.RESTART)


def _raised(limits: Limits, extra: int) -> Limits:
    calls, requests = limits.tool_calls, limits.model_requests
    return Limits(
        None if calls is None else calls + extra, None if requests is None else requests + extra
    )
