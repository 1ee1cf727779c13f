"""A dispatcher under load, on asyncio's own loop and the real clock, judged by the spec."""

import asyncio
import gc
import itertools
import random
import selectors
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from benchmarks.dispatch import SCHEMA
from benchmarks.measure import Trial
from harness_spec import Json
from harness_spec._judges.dispatch.judge import judge
from harness_spec._judges.dispatch.limits import LONG_REST
from harness_spec.dispatch import TransientError
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch import _trace as trace
from harness_spec.dispatch._trace import Ending, Manner, ToolSpec
from harnesscheck import dispatch as port
from harnesscheck.dispatch import _reference as reference

_Option = TypeVar("_Option")

SETUP = trace.Setup(
    tools=(
        ToolSpec("charge", SCHEMA),
        ToolSpec("read", SCHEMA, idempotent=True),
        ToolSpec("stubborn", SCHEMA, manner=Manner.STUBBORN),
        ToolSpec("blocking", SCHEMA, manner=Manner.BLOCKING),
    ),
    max_attempts=3,
    timeout_ms=600,
    key_lifetime_ms=1500,
    slack_ms=250,
    concurrency=96,
)
_TIMEOUT, _OVERRUN = SETUP.timeout_ms / 1000, (SETUP.timeout_ms + 2 * SETUP.slack_ms) / 1000
_CALLERS = 400  # at most, at once
_TOOLS = {"charge": 50, "read": 40, "stubborn": 7, "blocking": 2, "unknown": 1}
_ENDINGS = {Ending.RETURNS: 80, Ending.TRANSIENT: 12, Ending.CRASHES: 5, Ending.OWN_TIMEOUT: 3}
_ERRORS = {
    Ending.TRANSIENT: TransientError,
    Ending.CRASHES: RuntimeError,
    Ending.OWN_TIMEOUT: TimeoutError,
}


def load(calls: int = 100_000, adapter: port.Adapter = reference.adapter) -> Trial:
    world, threads = _World(), set(threading.enumerate())
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(world)) as runner:
        tasks_left = runner.run(world.run(adapter, calls))
        threads_left = set(threading.enumerate()) - threads
    seconds = world.now() / 1000
    gc.unfreeze()
    judgement = judge(SETUP, reference.FEATURES, world.facts)
    faults = [f"{finding.rule}: {finding.message}" for finding in judgement.findings]
    if faults and (pause := _longest_pause(world.facts)) > SETUP.slack_ms:
        faults.insert(0, f"the run stood still for {pause} ms, which may explain what follows")
    faults += [f"left over: {thing}" for thing in (*tasks_left, *threads_left)]
    if not judgement.exercised[rules.SLOTS_RETURN.id]:
        faults.append("the dispatcher never came to rest, so its slots were not counted")
    return Trial(f"{calls:,} calls in {seconds:.0f} s: {_mix(world.facts)}", faults)


class _World(selectors.DefaultSelector):
    """Callers and handlers. It is the loop's selector too, and so sees when the loop is idle."""

    def __init__(self) -> None:
        super().__init__()
        self.facts = []
        self._rng, self._attempts = random.Random(0), itertools.count(1)
        self._origin, self._lock = time.monotonic(), threading.Lock()
        self._requests, self._waiting = [], {}
        self._idle, self._counting_slots = asyncio.Event(), False

    def now(self) -> int:
        return int((time.monotonic() - self._origin) * 1000)

    def record(self, kind: Callable[..., trace.Fact], *fields: object) -> None:
        with self._lock:  # blocking handlers record too, and time must not run backwards
            self.facts.append(kind(self.now(), *fields))

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout != 0:
            self.record(trace.Idle)
            if not self._idle.is_set():
                self._idle.set()
                timeout = 0
        return super().select(timeout)

    async def run(self, adapter: port.Adapter, calls: int) -> set[asyncio.Task[object]]:
        """The tasks that are left at the end."""
        tools, lifetime = tuple(map(self._tool, SETUP.tools)), SETUP.key_lifetime_ms / 1000
        settings = (SETUP.max_attempts, _TIMEOUT, SETUP.concurrency, lifetime, None, None)
        self._dispatch = adapter(port.Setup(tools, *settings))
        for number in range(calls):
            while len(self._waiting) >= _CALLERS:
                await asyncio.sleep(0.001)
            self._submit(*self._request(number))
            if self._rng.random() < 0.05:
                self._cancel(self._rng.choice(list(self._waiting)))
            # Calls come a few at a time, and in bursts that fill the slots on any machine.
            if number % 1000 > 250 and self._rng.random() < 0.5:
                await self._until_idle()
            if number % 1000 == 0:
                gc.freeze()  # a collection of the whole trace would stall the clock
        await self._rest(_OVERRUN + LONG_REST * lifetime + 0.5)
        self._counting_slots = True  # the judge wants to see all of them taken at once
        for number in range(calls, calls + SETUP.concurrency):
            self._submit("charge", {"order": "A-17", "cents": number}, None, True)
        await self._rest(0.1)
        return asyncio.all_tasks() - {asyncio.current_task()}

    async def _until_idle(self) -> None:
        self._idle.clear()
        await self._idle.wait()

    async def _rest(self, seconds: float) -> None:
        if self._waiting:
            await asyncio.wait(self._waiting.values(), timeout=30)
        await asyncio.sleep(seconds)

    def _request(self, number: int) -> tuple[str, Mapping[str, Json], str | None, bool]:
        """A handler sees only arguments, so every new call has an amount of its own."""
        rng, arguments = self._rng, {"order": "A-17", "cents": number}
        if self._requests and rng.random() < 0.2:
            reach = min(rng.choice((3, 100, 30_000)), len(self._requests))  # live, stored, expired
            tool, same, key = self._requests[-rng.randint(1, reach)]
            return tool, arguments if rng.random() < 0.03 else same, key, True
        tool = _pick(rng, _TOOLS)
        if rng.random() < 0.01:
            return tool, {"cents": number}, None, False
        if tool in ("blocking", "unknown") or rng.random() < 0.4:
            return tool, arguments, None, True
        self._requests.append((tool, arguments, f"key/{number}"))
        return *self._requests[-1], True

    def _submit(
        self, tool: str, arguments: Mapping[str, Json], key: str | None, valid: bool
    ) -> None:
        number = len(self.facts)
        self.record(trace.Submitted, number, tool, arguments, key, valid)
        call = self._call(number, port.Call(tool, dict(arguments), key))
        self._waiting[number] = asyncio.create_task(call, name=tool)

    def _cancel(self, number: int) -> None:
        # A thread starts when the system lets it, so its start could not be ordered with a cancel.
        if self._waiting[number].get_name() != "blocking":
            self.record(trace.Cancelled, number)
            self._waiting.pop(number).cancel()

    async def _call(self, number: int, call: port.Call) -> None:
        try:
            match await self._dispatch(call):
                case port.Ok(result, attempts):
                    fact = trace.Answered, number, None, attempts, result
                case port.Error(kind, _, attempts, code):
                    fact = trace.Answered, number, str(kind), attempts, None, code
        except (Exception, asyncio.CancelledError) as error:
            fact = trace.Raised, number, repr(error)
        if self._waiting.pop(number, None) is not None:
            self.record(*fact)

    def _tool(self, spec: ToolSpec) -> port.Tool:
        async def handler(arguments: Mapping[str, Json]) -> dict[str, int]:
            attempt, seconds = self._enter(spec, arguments)
            until, interrupted = time.monotonic() + seconds, False
            while True:
                try:
                    await asyncio.sleep(until - time.monotonic())
                    await self._until_idle()  # the judge cannot order facts with no idle between
                    return self._leave(attempt)
                except asyncio.CancelledError:
                    if not interrupted:
                        self.record(trace.Interrupted, attempt)
                    interrupted = True
                    if spec.manner is Manner.COOPERATIVE:
                        self.record(trace.Exited, attempt, Ending.CANCELLED)
                        raise

        def blocking_handler(arguments: Mapping[str, Json]) -> dict[str, int]:
            attempt, seconds = self._enter(spec, arguments)
            time.sleep(seconds)
            return self._leave(attempt)

        blocks = spec.manner is Manner.BLOCKING
        return port.Tool(
            spec.name, SCHEMA, spec.idempotent, _TIMEOUT, handler, blocks, blocking_handler
        )

    def _enter(self, spec: ToolSpec, arguments: Mapping[str, Json]) -> tuple[int, float]:
        attempt = next(self._attempts)
        self.record(trace.Started, attempt, spec.name, dict(arguments))
        slow = self._counting_slots or self._rng.random() < 0.04
        return attempt, _OVERRUN if slow else self._rng.random() / 50

    def _leave(self, attempt: int) -> dict[str, int]:
        ending = _pick(self._rng, _ENDINGS)
        self.record(trace.Exited, attempt, ending)
        if ending is not Ending.RETURNS:
            raise _ERRORS[ending]("it failed")
        return {"attempt": attempt}


def _pick(rng: random.Random, weights: Mapping[_Option, int]) -> _Option:
    return rng.choices(list(weights), weights.values())[0]


def _longest_pause(facts: Sequence[trace.Fact]) -> int:
    """While calls were coming in. The rest before the closing burst is meant."""
    starts = [index for index, fact in enumerate(facts) if isinstance(fact, trace.Submitted)]
    busy = facts[: starts[-SETUP.concurrency - 1]]
    return max(after.at - before.at for before, after in itertools.pairwise(busy))


def _mix(facts: Sequence[trace.Fact]) -> str:
    ends, keys = Counter(), Counter()
    for fact in facts:
        if isinstance(fact, trace.Answered):
            ends[f"`{fact.kind or 'ok'}`"] += 1
        elif isinstance(fact, trace.Cancelled):
            ends["cancelled"] += 1
        elif isinstance(fact, trace.Submitted) and fact.key is not None:
            keys[fact.key] += 1
    counts = ", ".join(f"{count:,} {end}" for end, count in ends.most_common())
    return f"{counts}; {keys.total() - len(keys):,} repeated a key"
