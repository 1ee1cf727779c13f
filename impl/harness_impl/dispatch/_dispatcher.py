"""The dispatcher: it admits a call, and hands it to an execution."""

import asyncio
import contextvars
from collections.abc import Callable, Iterable
from functools import lru_cache

from harness_impl.dispatch._decisions import admit, within_budget
from harness_impl.dispatch._execution import AdmittedCall, Execution, Shared, recalled
from harness_impl.dispatch._handlers import describe
from harness_impl.dispatch._keys import Keys
from harness_impl.dispatch._registry import Registered, prepare
from harness_impl.dispatch._settings import check_count, check_seconds
from harness_impl.dispatch._slots import Slots
from harness_impl.dispatch._store import KeyRow, database_at
from harness_impl.dispatch._values import (
    KEY_CONFLICT,
    Call,
    Envelope,
    Error,
    Load,
    Observer,
    Tool,
    check_options,
)
from harness_spec import Json, JsonObject
from harness_spec._json import copy_json
from harness_spec.dispatch._admission import Admission
from harness_spec.dispatch._keys import KeyState
from harness_spec.dispatch._step import CallState, Event, Line, replay
from harness_spec.dispatch._values import Kind

# An object of its own, and not a shared literal, so that a user's 60.0 is told from the default.
_LIFETIME_IN_MEMORY = float("60")
_LIFETIME_IN_A_STORE = 86_400.0
_FREE, _EXECUTE, _ADMITTED = KeyState.FREE, Admission.EXECUTE, Event.ADMITTED  # quicker in 3.11


class Dispatcher:
    """Runs tool calls on one event loop at a time. Times are in seconds.

    - `max_attempts` includes the first. The wait before retry n is 0.1 s * 4**(n-1), times a jitter
      in [1, 1.5), and at most 30 s. No slot is held while waiting.
    - `concurrency` handlers run at once, and the rest queue in order.
    - `timeout` is for each attempt, without queueing. A tool's overrides it, and a call's both.
    - `key_store` is the URL of a SQLite or PostgreSQL database, for keys that outlast the process.
      It is opened, and its tables are made, at the first call that has a key. It needs no closing.
    - `key_lifetime` counts from when the key's last handler exited: 60 s, or a day with a store.
      Expired keys are freed as new calls come.
    - `call_budget` limits the calls in all. Checks run in the order tool, schema, key, budget, so
      refused calls and repeats are free, and a call is charged once however many attempts it takes.
      A repeat that is answered from a store does wait for a slot, and is charged.

    A call with the key of an unfinished call shares its execution, under the first call's timeout.
    A call with a kept key gets the stored outcome, with `attempts` 0. Each caller gets its own copy
    of the result, unless `copy.deepcopy` cannot make one.

    A cancel or a deadline affects that caller alone. When the last caller has gone, the handler is
    cancelled and no attempt follows. If a non-idempotent handler had been entered, the key then
    answers that the outcome is unknown.

    A wrong setting raises ValueError or TypeError at once. From another thread, call it through
    `asyncio.run_coroutine_threadsafe`.
    """

    def __init__(
        self,
        tools: Iterable[Tool] = (),
        *,
        max_attempts: int = 3,
        concurrency: int = 8,
        timeout: float = 30.0,
        key_lifetime: float | None = _LIFETIME_IN_MEMORY,
        key_store: str | None = None,
        call_budget: int | None = None,
        observer: Observer | None = None,
    ) -> None:
        check_count("max_attempts", max_attempts, least=1)
        check_count("concurrency", concurrency, least=1)
        check_seconds("timeout", timeout)
        if key_lifetime is None or key_lifetime is _LIFETIME_IN_MEMORY:
            key_lifetime = _LIFETIME_IN_MEMORY if key_store is None else _LIFETIME_IN_A_STORE
        check_seconds("key_lifetime", key_lifetime)
        self._store = None if key_store is None else database_at(key_store)
        self._key_lifetime = key_lifetime
        self._redact: Callable[[JsonObject], JsonObject] = dict  # for what goes into the store
        # With a store, memory holds only the calls under way: an operator may settle the others.
        keys = Keys(key_lifetime if key_store is None else 0)
        self._shared = Shared(Slots(concurrency), keys, observer)
        self._max_attempts = max_attempts
        self._timeout = timeout
        self._calls_used = 0
        self.call_budget = call_budget
        self._tools: dict[str, Registered] = {}
        for tool in tools:
            self.register(tool)

    def register(self, tool: Tool) -> None:
        registered = prepare(tool)
        if self._tools.setdefault(tool.name, registered) is not registered:
            raise ValueError(f"a tool named {tool.name!r} is already registered")

    @property
    def call_budget(self) -> int | None:
        """How many calls may be charged in all, or None for no limit. Set it to extend it."""
        return self._call_budget

    @call_budget.setter
    def call_budget(self, calls: int | None) -> None:
        if calls is not None:
            check_count("call_budget", calls, least=0)
        self._call_budget = calls

    @property
    def calls_used(self) -> int:
        return self._calls_used

    @property
    def load(self) -> Load:
        slots = self._shared.slots
        return Load(slots.busy, len(slots.waiting), len(self._shared.keys.entries))

    async def dispatch(
        self,
        tool: str,
        arguments: Json,
        *,
        key: str | None = None,
        timeout: float | None = None,
        deadline: float | None = None,
    ) -> Envelope:
        """Run one call. Whatever becomes of it, the answer is an envelope.

        Calls with the same `key` share one execution. `timeout` is for each attempt; `deadline`
        is the seconds from now for the whole call, queueing and retries included.
        """
        check_options(key, timeout, deadline)
        return await self._submit(tool, arguments, key, timeout, deadline, 0)

    async def gather(self, calls: Iterable[Call]) -> list[Envelope]:
        """Admit the calls in order, and run them as slots allow. The envelopes keep the order."""
        batch = list(calls)
        for call in batch:  # all of them first: an error halfway would orphan those under way
            self._check(call)
        return await asyncio.gather(*map(self.submit, batch))

    async def drain(self) -> None:
        """Wait for every handler, even one that has timed out or been cancelled, and the store."""
        while self._shared.under_way:
            await asyncio.wait(self._shared.under_way)

    def submit(self, call: Call) -> asyncio.Future[Envelope]:
        """Admit a call now, and return its future envelope. To cancel that cancels the call."""
        self._check(call)
        options = call.key, call.timeout, call.deadline, call.attempts_made
        return self._submit(call.tool, call.arguments, *options)

    def _submit(
        self,
        tool: str,
        given: Json,
        key: str | None,
        timeout: float | None,
        deadline: float | None,
        attempts_made: int,
    ) -> asyncio.Future[Envelope]:
        admitted = self._admit(tool, given, key, timeout, deadline, attempts_made)
        if not isinstance(admitted, Execution):
            return admitted
        caller = admitted.first_caller(deadline)
        admitted.feed(_ADMITTED)
        return caller

    def _check(self, call: Call) -> None:
        if not isinstance(call, Call):
            raise TypeError(f"expected a Call(tool, arguments), not {call!r}")
        if call.attempts_made >= self._max_attempts:
            raise ValueError(f"attempts_made is {call.attempts_made}, which leaves no attempt")

    def _admit(
        self,
        tool: str,
        given: Json,
        key: str | None,
        timeout: float | None = None,
        deadline: float | None = None,
        attempts_made: int = 0,
        execution: Execution | None = None,
    ) -> Execution | asyncio.Future[Envelope]:
        """The execution, to be fed ADMITTED at once; or the answer that the call gets instead.

        A session brings its own execution, which has been through its review and its gates.
        Nothing here yields: a key is reserved and the budget charged in the step that checks.
        """
        loop, keys = asyncio.get_running_loop(), self._shared.keys
        if keys.entries:
            keys.sweep(loop.time())
        registered = self._tools.get(tool) if isinstance(tool, str) else None
        arguments, complaint = registered.check(given) if registered else (None, None)
        if registered and complaint is None and registered.tool.key is not None:
            key, complaint = _derived_key(registered.tool, arguments, key)
        entry = None if key is None else keys.entries.get(key)
        admission = admit(
            registered is not None,
            complaint is None,
            _FREE if entry is None else entry.state,
            entry is not None and entry.is_for(tool, arguments),
            self._call_budget is None or within_budget(self._calls_used, self._call_budget),
        )
        if admission is _EXECUTE:
            assert registered is not None
            self._calls_used += 1
            if execution is None:
                idempotent = registered.tool.idempotent
                execution = Execution(_ungated(idempotent, self._max_attempts, attempts_made))
            execution.job = self._job(loop, registered, arguments, timeout, key, execution)
            return execution
        if admission is Admission.SHARE:
            assert entry is not None and entry.join is not None
            return entry.join(deadline)
        answer: asyncio.Future[Envelope] = loop.create_future()
        if admission is Admission.RECALL:
            assert entry is not None and entry.outcome is not None
            answer.set_result(recalled(entry.outcome))
        else:
            answer.set_result(self._refusal(admission, tool, complaint))
        return answer

    def _job(
        self,
        loop: asyncio.AbstractEventLoop,
        registered: Registered,
        arguments: Json,
        timeout: float | None,
        key: str | None,
        execution: Execution,
    ) -> AdmittedCall:
        tool, row = registered.tool, None
        if self._store is not None and key is not None:
            lifetime, redact = self._key_lifetime, self._redact
            row = KeyRow(self._store, loop, key, tool, arguments, lifetime, redact, execution.feed)
        timeout = timeout or tool.timeout or self._timeout
        context = contextvars.copy_context()
        return AdmittedCall(self._shared, loop, context, registered, arguments, timeout, key, row)

    def _refusal(self, admission: Admission, tool: str, complaint: str | None) -> Error:
        if admission is Admission.UNKNOWN_TOOL:
            return Error(Kind.NOT_FOUND, f"there is no tool named {tool!r:.200}")
        if admission is Admission.BAD_ARGUMENTS:
            return Error(Kind.SCHEMA, f"invalid arguments for {tool}: {complaint}")
        if admission is Admission.KEY_CONFLICT:
            return Error(KEY_CONFLICT.kind, KEY_CONFLICT.message)
        return Error(Kind.BUDGET_EXCEEDED, f"the budget of {self._call_budget} calls is spent")


@lru_cache(256)
def _ungated(idempotent: bool, max_attempts: int, attempts_made: int) -> CallState:
    """A dispatcher alone has no gates, so each call comes to it allowed."""
    return replay(CallState(idempotent, max_attempts, attempts=attempts_made), Line.ALLOWED)


def _derived_key(tool: Tool, arguments: Json, given: str | None) -> tuple[str | None, str | None]:
    """The call's key, and why there is none, if so. A call that lacks its key must not run."""
    assert tool.key is not None
    try:
        key: object = tool.key(copy_json(arguments))
    except Exception as error:
        return None, f"no key can be made of them: {describe(error):.200}"
    if key is None:
        return given, None
    if not isinstance(key, str):
        return None, f"the tool's key function gave a {type(key).__name__}, not text"
    return f"{tool.name}:{key}", None
