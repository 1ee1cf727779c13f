"""One session, from goal to result."""

import os
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from io import BufferedReader, FileIO
from typing import Self

from harness_impl import gate
from harness_impl._harness._calls import Calls
from harness_impl._harness._output import forgiving
from harness_impl._harness._planning import without_repeats
from harness_impl._harness._policy import Policy, describe
from harness_impl._harness._restore import Past, difference
from harness_impl._log import (
    FORMAT,
    MARKER,
    LogError,
    Reader,
    Redactor,
    Secret,
    Writer,
    is_redacted,
)
from harness_impl.dispatch import Dispatcher, Tool
from harness_impl.gate import CustomGate, GateChain, Ledger
from harness_impl.loop import (
    Allow,
    Edit,
    FinalResult,
    IllegalInput,
    Limits,
    Loop,
    Occasion,
    Outcome,
    Planner,
    PullRequest,
    Reject,
)
from harness_spec import Json, JsonObject
from harness_spec.loop import Choice, Reason, State, Usage

_DEFAULT_POLICY = Policy()


class Harness:
    """Runs one session: the planner plans, and the harness gates, runs and books each call.

    The planner is asked again when its plan is used up, or as soon as a step has had an error.
    The session ends when it returns no steps.
    """

    _busy: bool
    _writer: Writer | None

    def __init__(
        self,
        planner: Planner,
        tools: Iterable[Tool],
        policy: Policy = _DEFAULT_POLICY,
        *,
        log: str | os.PathLike[str] | None = None,
        redact: Iterable[Secret] = (),
        key_store: str | None = None,
        key_lifetime: float | None = None,
    ) -> None:
        self._assemble(planner, tools, policy, log, redact, key_store, key_lifetime)
        if self._writer is not None:
            with self._writer.opened(create=True):
                self._begin_log(self._writer)

    @classmethod
    def restore(
        cls,
        planner: Planner,
        tools: Iterable[Tool],
        policy: Policy = _DEFAULT_POLICY,
        *,
        log: str | os.PathLike[str],
        redact: Iterable[Secret] = (),
        key_store: str | None = None,
        key_lifetime: float | None = None,
    ) -> Self:
        """The session that wrote `log`, where it stopped. Nothing runs until `resume`."""
        harness = cls.__new__(cls)
        harness._assemble(planner, tools, policy, os.fspath(log), redact, key_store, key_lifetime)
        assert harness._writer is not None
        with harness._writer.opened() as file:
            harness._read_log(harness._writer, file)
        return harness

    @property
    def session(self) -> str:
        """The session's id. A call's idempotency key is `session/plan.step.call`."""
        return self._calls.session.id

    @property
    def state(self) -> State:
        return self._loop.state

    @property
    def started(self) -> bool:
        return self.state is not State.IDLE or self.pending is not None

    @property
    def pending(self) -> PullRequest | FinalResult | None:
        """The pause or the result at which the session stands, if it stands at one."""
        return None if self.state is State.AWAITING_TOOL else self._loop.pending

    @property
    def limits(self) -> Limits:
        return self._loop.limits

    @property
    def used(self) -> Usage:
        return self._loop.used

    @property
    def ledger(self) -> Ledger:
        return self._calls.session.chain.ledger

    @property
    def refusals(self) -> int:
        return self._calls.session.chain.refusals

    def on(self, topic: str, hook: Callable[[Occasion], object]) -> None:
        self._loop.on(topic, hook)

    def events(self, offset: int = 0) -> Iterator[JsonObject]:
        return self._loop.events(offset)

    async def run(self, goal: Json) -> PullRequest | FinalResult:
        """Start the session, and go on until it pauses or ends."""
        with self._driving():
            return await self._go_on(await self._loop.arun(goal))

    async def resume(
        self, *, extend: Limits | None = None, decision: Allow | Reject | Edit | None = None
    ) -> PullRequest | FinalResult:
        """Go on after a pause, a cancel or a restore. `extend` is added to the limits."""
        with self._driving():
            stop = self._loop.pending
            plain = extend is None and decision is None
            if stop is None or self.state is not State.AWAITING_TOOL or not plain:
                stop = await self._loop.aresume(extend=extend, decision=decision)
            return await self._go_on(stop)

    def close(self) -> FinalResult:
        """End the session for good."""
        with self._driving():
            return self._loop.close()

    async def drain(self) -> None:
        """Wait for handlers that have run on past their timeouts."""
        await self._calls.session.dispatcher.drain()

    async def _go_on(self, stop: PullRequest | FinalResult) -> PullRequest | FinalResult:
        while isinstance(stop, PullRequest) and stop.reason is Reason.TOOL_CALL:
            await self._calls.run(stop.calls)
            stop = await self._loop.aresume()
        return stop

    @contextmanager
    def _driving(self) -> Iterator[None]:
        if self._busy:
            raise IllegalInput("the session is running; cancel it, or wait until it has returned")
        self._busy = True
        try:
            with nullcontext() if self._writer is None else self._writer.opened():
                yield
        finally:
            self._busy = False

    def _reflect(self, outcomes: Sequence[Outcome]) -> Choice:
        as_planned = all(outcome.error is None for outcome in outcomes)
        return Choice.NEXT if as_planned and self._loop.steps_left else Choice.REPLAN

    def _journal(self, event: JsonObject) -> None:
        if self._writer is not None:
            riders, self._calls.riders = self._calls.riders, {}
            self._writer.write({"type": event["type"], **event, **riders})
        self._calls.past.follow_reviews(event)

    def _assemble(
        self,
        planner: Planner,
        tools: Iterable[Tool],
        policy: Policy,
        log: str | os.PathLike[str] | None,
        redact: Iterable[Secret],
        key_store: str | None,
        key_lifetime: float | None,
    ) -> None:
        if not callable(planner):
            raise TypeError(f"the planner must be callable, not {planner!r:.60}")
        if not isinstance(policy, Policy):
            raise TypeError(f"expected a Policy, not {policy!r:.60}")
        tools, redactor = tuple(tools), Redactor(redact)
        if redactor and log is None:
            raise ValueError("redact applies to the log, and there is none")
        self._busy = False
        self._writer = None if log is None else Writer(log, redactor)
        self._loop = Loop(
            without_repeats(planner),
            limits=policy.limits,
            reflect=self._reflect,
            max_refusals=policy.max_refusals,
            journal=self._journal,
            clock=time.monotonic,
        )
        self._count = forgiving(policy.count_tokens)
        gates = (_NOTHING_REDACTED, *policy.gates) if redactor else policy.gates
        chain = GateChain(gates, cap=policy.output_cap, count=self._count)
        dispatcher = Dispatcher(
            tools,
            max_attempts=policy.max_attempts,
            concurrency=policy.concurrency,
            timeout=policy.timeout,
            key_store=key_store,
            key_lifetime=key_lifetime,
        )
        if redactor:
            dispatcher._redact = redactor.line
        past = Past({tool.name for tool in tools if tool.idempotent}, policy.max_attempts)
        self._calls = Calls(
            uuid.uuid4().hex, dispatcher, chain, self._count, self._writer, self._loop, past
        )
        self._settings = {"redacted": bool(redactor), **describe(policy, chain.gates, tools)}

    def _begin_log(self, writer: Writer) -> None:
        writer.keep(0)
        opening: JsonObject = {"format": FORMAT, "type": "header", "session": self.session}
        writer.write({**opening, "time": _now(), **self._settings})

    def _read_log(self, writer: Writer, file: FileIO) -> None:
        buffered = BufferedReader(file)
        try:
            reader = Reader(buffered, writer.path)
            records, past = iter(reader), self._calls.past
            if header := reader.json if next(records, None) else None:
                self._check_header(writer, header)
                self._loop.replay(past.events(records, reader))
        except ValueError as error:
            raise reader.error(str(error)) from None
        finally:
            buffered.detach()
        if header is None:  # the process died before its first line was whole
            self._begin_log(writer)
            return
        if not self.started:  # no event holds the limits yet
            self._check_same(writer, header, "limits")
        gates, cap = self._calls.session.chain.gates, self._calls.session.chain.cap
        self._calls.session.chain = GateChain(
            gates, cap=cap, count=self._count, rows=past.rows, refusals=past.refusals
        )
        self._calls.session.id = str(header["session"])
        writer.keep(reader.size)
        writer.write({"type": "restored", "time": _now()})

    def _check_header(self, writer: Writer, header: JsonObject) -> None:
        """The audit holds the whole log against one header. The limits come from the events."""
        if header["redacted"] != bool(writer.redactor):
            advice = "with redact; pass it again" if header["redacted"] else "without redact"
            raise LogError(f"{writer.path} was written {advice}")
        self._check_same(writer, header, "policy", "tools")

    def _check_same(self, writer: Writer, header: JsonObject, *names: str) -> None:
        given = writer.redactor.line(self._settings)
        for name in names:
            if found := difference(header[name], given[name], name):
                raise LogError(f"{writer.path} was written under other settings: {found}")


def _deny_redacted(call: gate.Call, ledger: Ledger) -> str | None:
    """A restored session knows a secret only as the marker, which no tool must be sent."""
    if is_redacted(call.arguments):
        return f"the arguments hold {MARKER} in place of a value that was kept out of the log"
    return None


_NOTHING_REDACTED = CustomGate("redaction", _deny_redacted)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
