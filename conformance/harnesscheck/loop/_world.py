"""Runs steps against one session of a loop, and records what happens."""

import json
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeAlias, cast

from harness_spec import Json
from harness_spec._internal.loop import extended, trace
from harness_spec.loop import Budget, Input, Reason, State
from harnesscheck._core.errors import AbortedRun, AdapterError
from harnesscheck._core.part import Binding
from harnesscheck._sim.runtime import Runtime, open_runtime, resolve
from harnesscheck.loop import _port as port
from harnesscheck.loop._fakes import Fakes, Runaway, as_text, scribble_on, snapshot
from harnesscheck.loop._neighbour import SecondSession

_STATES = {state.value: state for state in State}
_REASONS = {reason.value: reason for reason in Reason}

_Results: TypeAlias = Sequence[tuple[port.Result, trace.Result]]  # for the loop, and for the trace


class World:
    def __init__(self, target: Binding, setup: trace.Setup, seed: int) -> None:
        self._adapter = cast(port.Adapter, target.adapter)
        self._setup, self._budget = setup, setup.budget
        self._features = target.features
        self._runtime: Runtime[trace.Fact] = open_runtime(target.clock, seed)
        self._fakes = Fakes(target, setup, self._runtime, self._state)
        self._neighbour = SecondSession(target) if setup.environment.neighbour else None
        self._live: port.Session | None = None  # None while one is being built
        self._seen = self._reported = State.IDLE
        self._last: port.PullRequest | port.FinalResult | None = None
        self._open: Sequence[str] = ()  # the names of its calls
        self._answers: list[_Results] = []
        self._requested: set[str] = set()
        self._values: list[Json] = []
        self._log: list[tuple[str, str]] = []  # as last read: each event's type, and data as text
        self._times: list[Json] = []
        build: Callable[[], port.Session | Awaitable[port.Session]] = partial(self._build, None)
        self._session: port.Session = self._runtime.build(build)
        self._live = self._session

    def close(self) -> None:
        self._runtime.close()

    def step(self, step: trace.Step) -> Sequence[trace.Fact]:
        self._runtime.step_wall_clock(self._setup.environment.clock_step_ms)
        if isinstance(step, trace.Arm):
            self._fakes.acts.armed[step.topic].append(step)
        elif isinstance(step, trace.Wait):
            self._runtime.keep_silent(step.ms)
        else:
            self._fakes.new_input()
            take: Callable[[], Awaitable[None] | None] = partial(self._take, step)
            self._runtime.call(take)
        # Hooks that two sessions share are told the other's names, which is no slip of the adapter.
        if self._fakes.misuse is not None and self._neighbour is None:
            raise self._fakes.misuse
        return self._runtime.take()

    async def _build(self, log: Sequence[port.Event] | None) -> port.Session:
        fakes, limits = self._fakes, _limits(self._setup.budget)
        setup = port.Setup(fakes.planner, fakes.hooks, limits, self._moved, log)
        session = await resolve(lambda: self._adapter(setup))
        if not isinstance(session, port.Session):
            raise AdapterError(f"a loop's adapter must return a Session, not {session!r:.60}")
        for feature, name in (("close", "close"), ("review", "decide")):
            if feature in self._features and getattr(session, name) is None:
                raise AdapterError(f"the feature {feature!r} needs Session.{name}")
        return session

    def _state(self) -> State:
        if self._live is not None:
            try:
                self._seen = _STATES[self._live.state()]
            except Exception as error:
                self._fakes.misuse = AdapterError(f"state() must give one of {', '.join(State)}")
                self._fakes.misuse.__cause__ = error
        return self._seen

    def _moved(self) -> None:
        if self._state() is not self._reported:
            self._reported = self._seen
            self._runtime.record(trace.Moved(self._reported))

    async def _take(self, step: trace.Step) -> None:
        if self._neighbour is not None:
            await self._neighbour.go_on()
        session, last = self._session, self._last
        reason = last.reason if isinstance(last, port.PullRequest) else None
        calls = last.calls if isinstance(last, port.PullRequest) else ()
        now = self._runtime.now_ms
        match step:
            case trace.Run():
                await self._give(trace.Gave(now, Input.RUN), lambda: session.run("pay the bills"))
            case trace.Answer() if reason == Reason.TOOL_CALL:
                results = self._results(step, calls)
                self._answers.append(results[::-1] if step.reverse else results)
                await self._answer(self._answers[-1])
            case trace.Repeat() if reason != Reason.TOOL_CALL or self._can_tell_a_repeat():
                earlier = self._answers[-1 - step.back :]
                await self._answer(
                    earlier[0] if earlier else [self._result(port.Call("pay1", {}), "pay1")]
                )
            case trace.Resume() if last and reason not in (Reason.TOOL_CALL, Reason.REVIEW):
                await self._resume(step.extra)
            case trace.Decide() if reason == Reason.REVIEW and session.decide is not None:
                gave = trace.Gave(now, Input.RESUME, allow=step.allow)
                await self._give(gave, partial(session.decide, calls, step.allow))
            case trace.Close() if session.close is not None:
                await self._give(trace.Gave(now, Input.CLOSE), partial(_close, session.close))
            case trace.Scribble():
                self._scribble()
            case trace.Rebuild() if self._log:
                await self._rebuild()

    def _can_tell_a_repeat(self) -> bool:
        return bool(self._answers) and "step-ids" in self._features

    def _results(self, step: trace.Answer, calls: Sequence[port.Call]) -> _Results:
        errors = [step.error, *[step.others] * (len(calls) - 1)][:: -1 if step.last else 1]
        each = zip(calls, self._open, errors, strict=True)
        return [self._result(call, name, error, step.value) for call, name, error in each]

    def _result(
        self, call: port.Call, name: str, error: str | None = None, chosen: Json = None
    ) -> tuple[port.Result, trace.Result]:
        if error:
            return port.Result(call, None, error), trace.Result(name, error)
        self._fakes.tools.succeeded(call.tool, name)
        if chosen is None:
            self._values.append(value := trace.value_for(name))
            return port.Result(call, value), trace.Result(name)
        return port.Result(call, snapshot(chosen)), trace.Result(name, None, chosen)

    async def _answer(self, results: _Results) -> None:
        gave = trace.Gave(self._runtime.now_ms, Input.RESULT, tuple(fact for _, fact in results))
        await self._give(gave, lambda: self._session.answer([result for result, _ in results]))

    async def _resume(self, extra: Budget | None) -> None:
        extension = None
        if extra is not None:
            self._budget = extended(self._budget, extra)
            extension = port.Extension(_limits(extra), _limits(self._budget))
        gave = trace.Gave(self._runtime.now_ms, Input.RESUME, extra=extra)
        await self._give(gave, lambda: self._session.resume(extension))

    async def _give(self, gave: trace.Gave, send: Callable[[], object]) -> None:
        runtime = self._runtime
        runtime.record(gave)
        try:
            reply = await resolve(send)
        except (AdapterError, AbortedRun):
            raise
        except (Exception, Runaway) as error:
            runtime.record(trace.Raised(runtime.now_ms, self._state(), _describe(error)))
        else:
            self._note(reply)
        self._read_log()

    def _note(self, reply: object) -> None:
        reason, calls = None, []
        if isinstance(reply, port.PullRequest):
            reason = _reason(reply)
            self._open = [self._fakes.tools.of_call(c.tool, c.arguments) for c in reply.calls]
            for call, name in zip(reply.calls, self._open, strict=True):
                calls.append(trace.Call(name, snapshot(call.arguments)))
                if reason is Reason.TOOL_CALL:
                    self._requested.add(name)
                    self._fakes.copies[name].append(call.arguments)
        elif not isinstance(reply, port.FinalResult):
            raise AdapterError(
                f"a Session must give back a PullRequest or FinalResult, not {reply!r:.60}"
            )
        self._last = reply
        self._runtime.record(
            trace.Returned(self._runtime.now_ms, self._state(), reason, tuple(calls))
        )

    def _read_log(self) -> None:
        if not self._setup.subscribers:
            return
        try:
            events = list(self._session.events())
            log = [(str(event.type), as_text(event.data)) for event in events]
            self._times = [event.when for event in events]
        except AdapterError:
            raise
        except Exception as error:
            raise AdapterError("events() must give the log as Events") from error
        kept = 0
        for old, new in zip(self._log, log, strict=False):
            if old != new and (old[0], json.loads(old[1])) != (new[0], json.loads(new[1])):
                break
            kept += 1
        self._log = log
        fresh = tuple(trace.Event(kind, json.loads(data)) for kind, data in log[kept:])
        self._runtime.record(trace.Logged(kept, fresh))

    def _scribble(self) -> None:
        for name in self._requested:
            for arguments in self._fakes.copies[name]:
                scribble_on(arguments)
        for value in self._values:
            scribble_on(value)
        self._runtime.record(trace.Scribbled())
        self._read_log()

    async def _rebuild(self) -> None:
        self._runtime.record(trace.Rebuilding(self._runtime.now_ms))
        events = zip(self._log, self._times, strict=True)
        log = [port.Event(kind, json.loads(data), snapshot(when)) for (kind, data), when in events]
        self._live = None
        try:
            self._session = self._live = await self._build(log)
        except (AdapterError, AbortedRun):
            raise
        except (Exception, Runaway) as error:
            self._live = self._session
            self._runtime.record(trace.Rebuilt(None, _describe(error)))
        else:
            self._runtime.record(trace.Rebuilt(self._state()))
            self._read_log()


async def _close(close: Callable[[], object]) -> port.FinalResult:
    await resolve(close)
    return port.FinalResult()


def _reason(pull: port.PullRequest) -> Reason:
    if not isinstance(pull.reason, str) or pull.reason not in _REASONS:
        raise AdapterError(
            f"a PullRequest's reason is one of {', '.join(Reason)}, not {pull.reason!r}"
        )
    if not isinstance(pull.calls, Sequence) or not all(
        isinstance(call, port.Call) and isinstance(call.tool, str) for call in pull.calls
    ):
        raise AdapterError(f"a PullRequest's calls must be a list of Call, not {pull.calls!r:.60}")
    if pull.reason == Reason.TOOL_CALL and not pull.calls:
        raise AdapterError("a tool_call PullRequest must hold the calls that are requested")
    return _REASONS[pull.reason]


def _limits(budget: Budget) -> port.Limits:
    seconds = None if budget.time_ms is None else budget.time_ms / 1000
    return port.Limits(budget.turns, budget.tool_calls, seconds)


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"[:200]
