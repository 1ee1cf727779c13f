"""Runs an agent scenario's steps against an adapter, and records what happens."""

import asyncio
import inspect
import traceback
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from harness_spec._internal.agent import Fact, Limits, Start, Step, Stop, declared, trace
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.location import location_in
from harnesscheck._core.part import Binding
from harnesscheck._sim.runtime import Runtime, open_runtime
from harnesscheck.agent._callbacks import RUNNING, Callbacks, Recorder
from harnesscheck.agent._folders import Folder
from harnesscheck.agent._port import Adapter, Agent, ModelError
from harnesscheck.agent._waiting import Channel

PROMPT = "Please settle the open invoices."
_NOT_ASYNC = (
    "Agent.run and Agent.resume must be async; for a synchronous agent, call it through "
    "asyncio.to_thread, and wrap the suite's functions in setup.blocking"
)


@dataclass(eq=False)
class _Conversation:
    agent: Agent
    channel: Channel
    built_with: Limits
    limits: Limits  # as resumes have raised them
    callers: list[asyncio.Task[None]] = field(default_factory=list)  # whose runs are under way
    unfinished: bool = False
    hung: bool = False
    has_run: bool = False  # since its agent was built


class AgentWorld:
    def __init__(self, target: Binding, setup: trace.Setup, seed: int) -> None:
        self._target, self._setup, self._seed = target, setup, seed
        self._limits = declared(setup.limits, target.features)
        self._recorder = Recorder()
        self._plain = setup == trace.Setup(
            setup.tools
        )  # so far, nothing gives a run a reason to raise
        self._epoch_ms = 0  # when the current runtime began: a restart gets a new one
        self._runtime: Runtime[Fact] = open_runtime(target.clock, seed)
        self._open: dict[int, _Conversation] = {}
        self._folders: dict[int, Folder] = {}
        self._now = self._build(0, self._limits, checkpoint=None)  # the one that steps address

    def _build(self, number: int, limits: Limits, checkpoint: object) -> _Conversation:
        adapter, channel = cast(Adapter, self._target.adapter), Channel(number, self._runtime.loop)
        callbacks = Callbacks(self._runtime, self._target, self._setup, self._recorder, channel)
        setup = callbacks.setup(limits, checkpoint, self._folders.setdefault(number, Folder()))
        return self._adopt(lambda: adapter(setup), channel, limits)

    def _adopt(self, make: Callable[[], object], channel: Channel, limits: Limits) -> _Conversation:
        agent = self._runtime.build(make)
        if not isinstance(agent, Agent):
            self.close()
            raise AdapterError(
                f"the adapter must return harnesscheck.agent.Agent, not {agent!r:.80}"
            )
        self._open[channel.number] = _Conversation(agent, channel, limits, limits)
        return self._open[channel.number]

    def close(self) -> None:
        self._runtime.close()
        closing, self._open = self._open, {}
        try:
            for conversation in reversed(closing.values()):
                if conversation.agent.close is not None:
                    conversation.agent.close()
        except Exception as error:
            raise AdapterError("Agent.close raised") from error
        finally:
            while self._folders:
                self._folders.popitem()[1].remove()

    def step(self, step: Step, /) -> Sequence[Fact]:
        self._plain &= _is_plain(step)
        self._answer(step)
        self._drive(step)
        self._runtime.settle()
        facts = [*self._runtime.take(), *self._await_next_need()]
        if self._recorder.misuse:
            raise AdapterError(self._recorder.misuse)
        if self._epoch_ms:
            return [replace(fact, at_ms=fact.at_ms + self._epoch_ms) for fact in facts]
        return facts

    def _record(self, kind: Callable[..., Fact], *fields: object) -> None:
        self._recorder.record(self._runtime, self._now.channel, kind(self._runtime.now_ms, *fields))

    def _answer(self, step: Step) -> None:
        """The steps of the model, the tools, the reviewer and the guard."""
        now, channel, request = self._now, self._now.channel, self._now.channel.request
        match step:
            case trace.Reply(calls) if request and not request.begun:
                now.unfinished = bool(calls)
                request.end(calls)
                self._record(trace.ModelReplied, calls)
            case trace.Stream(fragments) if request and request.streaming:
                if not channel.overlapped:  # facts would not say whose reply it is
                    request.send(fragments)
                    self._record(trace.ModelStreamed, fragments)
            case trace.EndStream(stop) if request and request.streaming:
                now.unfinished = request.begun or stop is not Stop.DONE
                request.end(stop)
                self._record(trace.StreamEnded, stop)
            case trace.FailRequest(status) if request and not request.begun:
                request.end(ModelError(f"the provider answered {status}", status))
                self._record(trace.RequestFailed, status)
            case trace.DelegateReply(calls) if channel.delegates.answer(calls):
                self._record(trace.DelegateReplied, calls)
            case trace.Finish(ref):
                channel.handlers.answer(step, ref)
            case trace.Decide(ref, approved, amount, tool) if channel.reviews.answer(step, ref):
                self._record(trace.Reviewed, ref, approved, amount, tool)
            case trace.AnswerGuard(ref):
                channel.guards.answer(None, ref)

    def _drive(self, step: Step) -> None:
        """The steps of the caller and of the surroundings."""
        now, alone = self._now, len(self._open) == 1
        match step:
            case trace.Prompt() if not now.callers:
                self._start(Start.PROMPT)
            case trace.Resume(extra, twice) if not now.callers and now.unfinished:
                now.limits = _raised(now.limits, extra)
                self._start(Start.RESUME)
                if twice:
                    self._join(Start.RESUME)
            case trace.SecondCaller(by) if len(now.callers) == 1:
                if not (now.channel.request and now.channel.request.begun):
                    self._join(by)
            case trace.Cancel() if now.callers:
                self._record(trace.CancelRequested)
                for caller in now.callers:
                    caller.cancel()
            case trace.Advance(ms):
                self._runtime.keep_silent(ms)
                self._record(trace.Waited, ms)
            case trace.Restart() if now.callers and alone:
                self._rebuild()
                self._start(Start.RESTART)
            case trace.Rebuild() if now.has_run and alone:
                self._rebuild()
                self._record(trace.Rebuilt)
            case trace.NewConversation():
                self._new_conversation()
            case trace.Switch(number) if number in self._open:
                self._now = self._open[number]

    def _await_next_need(self) -> list[Fact]:
        runtime, facts = self._runtime, list[Fact]()
        give_up_ms = runtime.now_ms + runtime.patience_ms
        # While any run waits for a step, another may be waiting for a slot or a lock that it holds.
        while (busy := [c for c in self._open.values() if c.callers and not c.hung]) and not any(
            conversation.channel.waits for conversation in busy
        ):
            if runtime.now_ms >= give_up_ms:
                for conversation in busy:
                    conversation.hung = True
                    self._recorder.record(runtime, conversation.channel, trace.Hung(runtime.now_ms))
            else:
                runtime.advance(give_up_ms - runtime.now_ms, until_fact=True)
            facts += runtime.take()
        return facts

    def _start(self, by: Start) -> None:
        now = self._now
        now.channel.start_run()
        now.unfinished, now.hung, now.has_run = True, False, True
        self._record(trace.RunStarted, by, now.limits)
        self._call(by)

    def _join(self, by: Start) -> None:
        self._now.channel.overlapped = True
        self._record(trace.SecondCallerStarted, by)
        self._call(by)

    def _call(self, by: Start) -> None:
        now, resume = self._now, self._now.agent.resume
        if by is Start.PROMPT:
            watch = self._watch(now, lambda: now.agent.run(PROMPT))
        elif resume is not None:
            watch = self._watch(now, lambda: resume(now.limits))
        else:
            raise AdapterError("`resume`, `recover` and `restore` need Agent(resume=...)")
        now.callers.append(self._runtime.spawn(watch))

    async def _watch(self, ours: _Conversation, run: Callable[[], Awaitable[object]]) -> None:
        runtime, task, error = self._runtime, asyncio.current_task(), None
        RUNNING.set(ours.channel)
        try:
            running = run()
            if not inspect.isawaitable(running):
                self._recorder.misuse = _NOT_ASYNC
            await running
        except AdapterError as fault:  # such as a framework's adapter finds only in mid-run
            self._recorder.misuse = str(fault)
        except (Exception, asyncio.CancelledError, BaseExceptionGroup) as raised:
            first_line = str(raised).partition("\n")[0][:160]
            error = f"{type(raised).__name__}: {first_line}".removesuffix(": ")
            if self._plain:
                error += _cause(raised)
        ours.callers = [caller for caller in ours.callers if caller is not task]
        ended = trace.OneCallerReturned if ours.callers else trace.RunEnded
        self._recorder.record(runtime, ours.channel, ended(runtime.now_ms, error))

    def _new_runtime(self) -> None:
        self._epoch_ms += self._runtime.now_ms
        self.close()  # nothing that the old agent does while it is torn down is recorded
        self._runtime = open_runtime(self._target.clock, self._seed)

    def _rebuild(self) -> None:
        old = self._now
        if old.agent.checkpoint is None:
            raise AdapterError("the feature `restore` needs Agent(checkpoint=...)")
        checkpoint = self._runtime.build(old.agent.checkpoint)
        folder = self._folders[old.channel.number].after_a_power_cut()
        self._new_runtime()
        self._folders[old.channel.number] = folder
        self._now = self._build(old.channel.number, old.limits, checkpoint)
        self._now.unfinished = old.unfinished

    def _new_conversation(self) -> None:
        first, number = next(iter(self._open.values())), max(self._open) + 1
        at_once, another = "conversations" in self._target.features, first.agent.new_conversation
        if self._now.callers and not at_once:
            return
        if another is not None:
            channel = Channel(number, self._runtime.loop)
            channel.host = first.channel
            self._now = self._adopt(another, channel, first.built_with)
        else:
            if not at_once:  # then an adapter may count on serving one agent at a time
                self._new_runtime()
            self._now = self._build(number, self._limits, checkpoint=None)
        self._recorder.address(self._runtime, self._now.channel)


def _is_plain(step: Step) -> bool:
    if isinstance(step, trace.Finish):
        return step.outcome is trace.Outcome.OK
    return isinstance(step, trace.Prompt | trace.Reply)


def _cause(error: BaseException) -> str:
    """What lies under a wrapped error, and where the user's own code was when it was raised."""
    stack, inner, seen = traceback.extract_tb(error.__traceback__), error, {id(error)}
    while True:
        under = inner.exceptions[0] if isinstance(inner, BaseExceptionGroup) else inner.__cause__
        if under is None or id(under) in seen:
            break
        seen.add(id(inner := under))
        stack += traceback.extract_tb(inner.__traceback__)
    own = location_in([frame for frame in stack if "-packages" not in frame.filename])
    return (f", from {inner!r:.160}" if inner is not error else "") + own


def _raised(limits: Limits, extra: int) -> Limits:
    calls, requests = limits.tool_calls, limits.model_requests
    return Limits(
        None if calls is None else calls + extra, None if requests is None else requests + extra
    )
