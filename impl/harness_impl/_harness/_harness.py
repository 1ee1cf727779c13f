"""One session, from goal to result."""

import os
import time
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import UTC, datetime
from io import BufferedReader, FileIO
from typing import Self

from harness_impl import gate
from harness_impl._harness._calls import Calls
from harness_impl._harness._deploy import Deployment, difference, name_of, unsafe_change
from harness_impl._harness._output import forgiving
from harness_impl._harness._planning import without_repeats
from harness_impl._harness._policy import Policy, describe
from harness_impl._harness._restore import Past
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
from harness_spec.loop import Choice, Reason, State, Topic, Usage

_DEFAULT_POLICY = Policy()


class Harness:
    """Runs one session: the planner plans, and the harness gates, runs and books each call.

    The planner is asked again when its plan is used up, or as soon as a step has had an error.
    The session ends when it returns no steps.

    A synchronous planner runs on the event loop, so make a model request async. Put the model's
    call id in `Call(..., ref=id)`: the same call twice in one step under one `ref` is planned once.
    If arguments do not parse as JSON, pass the text as it is, and the schema refuses it.

    A tool fails by raising. Whatever it returns is a success, and reaches the planner as text: a
    string as it is, anything else as JSON. That takes in Pydantic models, and dataclasses and attrs
    classes less the fields that their `repr` hides. An inner value with no JSON form, such as a
    Decimal, is given as its `str`. The `after_tool_call` hooks hear of each call as it finishes,
    or, if any hook is async, once the whole batch has.

    `used.tool_calls` counts a call once, when the hooks have passed it, whether it is then refused
    or retried. The session's events and results stay in memory until the harness is dropped.

    `log` is a new file, readable by its owner only (on Windows it takes its folder's access list).
    Syncing it blocks the event loop. If a write fails, no further handler starts and `run` raises
    LogError: restore the session once there is room. `redact` lists texts and patterns to keep out
    of the log and the key store; see docs/log.md.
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
        retired: Collection[str] = (),
    ) -> Self:
        """The session that wrote `log`, where it stopped. Nothing runs until `resume`.

        `retired` names safeguards that the session had and may now do without, as "hook:review".

        The safeguards are each `before_tool_call` hook ("hook:NAME"), each tool's derived key
        ("key:TOOL") and the "key_store". Only names are compared. A log of release 1.0 names none;
        if it shows a review, the session needs some `before_tool_call` hook.

        The limits come from the log, and the time for which the process was down is not counted.
        The harness that wrote the log before can no longer go on.
        """
        harness = cls.__new__(cls)
        harness._assemble(planner, tools, policy, os.fspath(log), redact, key_store, key_lifetime)
        assert harness._writer is not None
        names = {retired} if isinstance(retired, str) else set(retired)
        with harness._writer.opened() as file:
            harness._read_log(harness._writer, file, names)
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

    def on(self, topic: str, hook: Callable[[Occasion], object], *, name: str = "") -> None:
        """The log knows a `before_tool_call` hook by `name`, or else by the function's own."""
        self._loop.on(topic, hook)
        if topic == Topic.BEFORE_TOOL_CALL:
            self._deployment.safeguards.append(f"hook:{name or name_of(hook)}")

    def events(self, offset: int = 0) -> Iterator[JsonObject]:
        return self._loop.events(offset)

    async def run(self, goal: Json) -> PullRequest | FinalResult:
        """Start the session, and go on until it pauses or ends.

        To stop it, cancel the task that awaits this or `resume`. Each open call gets its outcome,
        and the cancel returns once every handler has exited; cancel again to stop waiting for a
        stubborn one. If calls were open, the session's clock runs until the next `resume`.
        """
        with self._driving():
            return await self._go_on(await self._loop.arun(goal))

    async def resume(
        self, *, extend: Limits | None = None, decision: Allow | Reject | Edit | None = None
    ) -> PullRequest | FinalResult:
        """Go on after a pause, a cancel or a restore. `extend` is added to the limits."""
        with self._driving():
            self._check_safeguards()
            stop = self._loop.pending
            plain = extend is None and decision is None
            if stop is None or self.state is not State.AWAITING_TOOL or not plain:
                stop = await self._loop.aresume(extend=extend, decision=decision)
            return await self._go_on(stop)

    async def follow_up(self, message: Json) -> PullRequest | FinalResult:
        """Give a session that has answered the user's next message, and go on as `run` does."""
        with self._driving():
            self._check_safeguards()
            return await self._go_on(await self._loop.afollow_up(message))

    def close(self) -> FinalResult:
        """End the session for good."""
        with self._driving():
            return self._loop.close()

    async def aclose(self) -> FinalResult:
        """`close`, for hooks that have to be awaited."""
        with self._driving():
            return await self._loop.aclose()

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

    def _check_safeguards(self) -> None:
        if self._writer is not None and (missing := self._deployment.missing()):
            raise LogError(
                f"{self._writer.path} was written under safeguards that are missing now: "
                f"{', '.join(missing)}. Put them back, or restore with retired={missing}"
            )

    def _reflect(self, outcomes: Sequence[Outcome]) -> Choice:
        as_planned = all(outcome.error is None for outcome in outcomes)
        return Choice.NEXT if as_planned and self._loop.steps_left else Choice.REPLAN

    def _journal(self, event: JsonObject) -> None:
        if self._writer is not None:
            riders, self._calls.riders = self._calls.riders, {}
            safeguards = self._deployment.rider()
            self._writer.write({"type": event["type"], **event, **riders, **safeguards})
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
            clock=time.monotonic,
        )
        self._loop._trust(self._journal)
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
        settings = {"redacted": bool(redactor), **describe(policy, chain.gates, tools)}
        keys = [f"key:{tool.name}" for tool in tools if tool.key is not None]
        self._deployment = Deployment(settings, keys + ["key_store"] * (key_store is not None))

    def _begin_log(self, writer: Writer) -> None:
        writer.keep(0)
        opening: JsonObject = {"format": FORMAT, "type": "header", "session": self.session}
        writer.write({**opening, "time": _now(), **self._deployment.settings})

    def _read_log(self, writer: Writer, file: FileIO, retired: Collection[str]) -> None:
        buffered = BufferedReader(file)
        try:
            reader = Reader(buffered, writer.path)
            records, past = self._deployment.read(reader, retired), self._calls.past
            if header := reader.json if next(records, None) else None:
                self._check_redaction(writer, header)
                self._replay(writer, past.events(records, reader))
        except ValueError as error:
            raise reader.error(str(error)) from None
        finally:
            buffered.detach()
        if header is None:  # the process died before its first line was whole
            self._begin_log(writer)
            return
        changes = self._check_settings(writer)
        gates, cap = self._calls.session.chain.gates, self._calls.session.chain.cap
        self._calls.session.chain = GateChain(
            gates, cap=cap, count=self._count, rows=past.rows, refusals=past.refusals
        )
        self._calls.session.id = str(header["session"])
        writer.keep(reader.size)
        writer.write({"type": "restored", "time": _now(), **changes})

    def _replay(self, writer: Writer, events: Iterable[Json]) -> None:
        try:
            self._loop.replay(events)
        except ValueError:  # under other settings a sound log can look damaged, so name those first
            self._check_settings(writer, limits=False)
            raise

    def _check_redaction(self, writer: Writer, header: JsonObject) -> None:
        if header["redacted"] != bool(writer.redactor):
            advice = "with redact; pass it again" if header["redacted"] else "without redact"
            raise LogError(f"{writer.path} was written {advice}")

    def _check_settings(self, writer: Writer, limits: bool = True) -> JsonObject:
        """What a deploy has changed, if the session can go on under that."""
        logged, given = self._deployment.logged, writer.redactor.line(self._deployment.settings)
        found = unsafe_change(logged, given)
        if limits and not self.started:  # no event holds the limits yet
            found = found or difference(logged["limits"], given["limits"], "limits")
        if found:
            raise LogError(f"{writer.path} was written under other settings: {found}")
        now = {name: given[name] for name in ("policy", "tools")}
        return now if any(logged[name] != now[name] for name in now) else {}


def _deny_redacted(call: gate.Call, ledger: Ledger) -> str | None:
    """A restored session knows a secret only as the marker, which no tool must be sent."""
    if is_redacted(call.arguments):
        return f"the arguments hold {MARKER} in place of a value that was kept out of the log"
    return None


_NOTHING_REDACTED = CustomGate("redaction", _deny_redacted)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
