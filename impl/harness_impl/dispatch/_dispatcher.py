"""The dispatcher: it admits a call, and hands it to an execution."""

import asyncio
from collections.abc import Iterable

from harness_impl.dispatch._decisions import admit, within_budget
from harness_impl.dispatch._execution import Execution, Shared, recalled
from harness_impl.dispatch._keys import Keys
from harness_impl.dispatch._registry import Registered, prepare
from harness_impl.dispatch._settings import check_count, check_seconds
from harness_impl.dispatch._slots import Slots
from harness_impl.dispatch._values import Call, Envelope, Error, Load, Observer, Tool
from harness_spec import Json
from harness_spec.dispatch._admission import Admission
from harness_spec.dispatch._keys import KeyState
from harness_spec.dispatch._values import Kind


class Dispatcher:
    """Runs tool calls on one event loop at a time. Times are in seconds."""

    def __init__(
        self,
        tools: Iterable[Tool] = (),
        *,
        max_attempts: int = 3,
        concurrency: int = 8,
        timeout: float = 30.0,
        key_lifetime: float = 60.0,
        call_budget: int | None = None,
        observer: Observer | None = None,
    ) -> None:
        check_count("max_attempts", max_attempts, least=1)
        check_count("concurrency", concurrency, least=1)
        check_seconds("timeout", timeout)
        check_seconds("key_lifetime", key_lifetime)
        self._shared = Shared(max_attempts, Slots(concurrency), Keys(key_lifetime), observer)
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
        return await self.submit(Call(tool, arguments, key=key, timeout=timeout, deadline=deadline))

    async def gather(self, calls: Iterable[Call]) -> list[Envelope]:
        """Admit the calls in order, and run them as slots allow. The envelopes keep the order."""
        batch = list(calls)
        for call in batch:  # all of them first: an error halfway would orphan those under way
            self._check(call)
        return await asyncio.gather(*map(self.submit, batch))

    async def drain(self) -> None:
        """Wait until no handler is running, not even one that has timed out or been cancelled."""
        while self._shared.tasks:
            await asyncio.wait(self._shared.tasks)

    def submit(self, call: Call) -> asyncio.Future[Envelope]:
        """Admit a call now, and return its future envelope. To cancel that cancels the call."""
        self._check(call)
        # Nothing here yields: a key is reserved and the budget charged in the step that checks.
        loop, keys, tool, key = asyncio.get_running_loop(), self._shared.keys, call.tool, call.key
        keys.sweep(loop.time())
        registered = self._tools.get(tool) if isinstance(tool, str) else None
        arguments, complaint = registered.check(call.arguments) if registered else (None, None)
        entry = None if key is None else keys.entries.get(key)
        admission = admit(
            registered is not None,
            complaint is None,
            KeyState.FREE if entry is None else entry.state,
            entry is not None and entry.is_for(tool, arguments),
            self._call_budget is None or within_budget(self._calls_used, self._call_budget),
        )
        if admission is Admission.EXECUTE:
            assert registered is not None
            return self._execute(loop, registered, arguments, call)
        if admission is Admission.SHARE:
            assert entry is not None and entry.join is not None
            return entry.join(call.deadline)
        answer: asyncio.Future[Envelope] = loop.create_future()
        if admission is Admission.RECALL:
            assert entry is not None and entry.outcome is not None
            answer.set_result(recalled(entry.outcome))
        else:
            answer.set_result(self._refusal(admission, tool, complaint))
        return answer

    def _check(self, call: Call) -> None:
        if not isinstance(call, Call):
            raise TypeError(f"expected a Call(tool, arguments), not {call!r}")
        if call.attempts_made >= self._shared.max_attempts:
            raise ValueError(f"attempts_made is {call.attempts_made}, which leaves no attempt")

    def _execute(
        self, loop: asyncio.AbstractEventLoop, registered: Registered, arguments: Json, call: Call
    ) -> asyncio.Future[Envelope]:
        self._calls_used += 1
        tool, key = registered.tool, call.key
        entry = None if key is None else self._shared.keys.reserve(key, tool.name, arguments)
        timeout = call.timeout or tool.timeout or self._timeout
        execution = Execution(self._shared, loop, registered, arguments, timeout, entry)
        if entry is not None:
            entry.join = execution.join
        caller = execution.join(call.deadline)
        execution.begin(call.attempts_made)
        return caller

    def _refusal(self, admission: Admission, tool: str, complaint: str | None) -> Error:
        if admission is Admission.UNKNOWN_TOOL:
            return Error(Kind.NOT_FOUND, f"there is no tool named {tool!r:.200}")
        if admission is Admission.BAD_ARGUMENTS:
            return Error(Kind.SCHEMA, f"invalid arguments for {tool}: {complaint}")
        if admission is Admission.KEY_CONFLICT:
            return Error(Kind.SCHEMA, "the key is in use for another tool or other arguments")
        return Error(Kind.BUDGET_EXCEEDED, f"the budget of {self._call_budget} calls is spent")
