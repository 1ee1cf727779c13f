"""The monitors of the dispatch invariants.

A handler is given only its arguments, so an attempt cannot be tied to one of several equal calls.
Both monitors therefore count: for each tool and arguments, attempts against the calls that asked.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import TypeAlias

from harness_spec._json import canonical
from harness_spec._monitor import Breach, Monitor
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch._trace import (
    Answered,
    Cancelled,
    Ending,
    Exited,
    Fact,
    Raised,
    Restarted,
    Setup,
    Started,
    Submitted,
)

_Request: TypeAlias = tuple[str, str]  # a tool, and its arguments as canonical JSON

_KEEP_THE_KEY = (
    "Reserve the key before the first `await`, and keep it for its lifetime once a handler has "
    "started: after a timeout, a crash or a cancel too. Only a transient error may free it."
)
_STORE_THE_KEY = (
    "Claim the key in the store, in one atomic step, and make that durable before the handler "
    "starts. A claim whose owner has died has an unknown outcome: do not take it over."
)


def monitors(setup: Setup) -> list[Monitor[Fact]]:
    unsafe = {tool.name for tool in setup.tools if not tool.idempotent}
    # Once two clocks disagree, a key may have expired by either. That is `steady-clock`'s affair.
    lifetime_ms = 0 if setup.environment.clock_step_ms else setup.key_lifetime_ms - setup.slack_ms
    return [
        AtMostOnce(unsafe, lifetime_ms, setup.durable),
        UnsafeTimeoutNeverRetries(unsafe, setup.timeout_ms - setup.slack_ms),
    ]


class AtMostOnce(Monitor[Fact]):
    """Each call earns one attempt, unless it repeats a live key. A transient error refunds it."""

    rule = rules.AT_MOST_ONCE

    def __init__(
        self, unsafe_tools: Collection[str], key_lifetime_ms: int, durable: bool = False
    ) -> None:
        self._advice = _STORE_THE_KEY if durable else _KEEP_THE_KEY
        self._unsafe, self._lifetime = unsafe_tools, key_lifetime_ms
        self._earned: dict[_Request, int] = {}  # and not yet used
        self._running: dict[int, _Request] = {}
        self._expiry: dict[tuple[_Request, str], int] = {}  # by request and key
        self._repeats: defaultdict[_Request, dict[int, Submitted]] = defaultdict(dict)  # waiting
        self._waiting: dict[int, _Request] = {}
        self._bad_calls: set[int] = set()  # waiting; a faulty target may run one as anything

    def see(self, fact: Fact) -> Breach | None:
        match fact:
            case Submitted() if not fact.valid:
                self._bad_calls.add(fact.call)
            case Submitted() if fact.tool in self._unsafe:
                self._waiting[fact.call] = request = _request(fact)
                if not self._earns(request, fact, fact.at):
                    self._repeats[request][fact.call] = fact
            case Started() if (request := _request(fact)) in self._earned and not self._bad_calls:
                return self._started(request, fact)
            case Exited() if (ran := self._running.pop(fact.attempt, None)) is not None:
                self._earned[ran] += fact.ending is Ending.TRANSIENT
            case Answered() | Raised() | Cancelled():
                self._bad_calls.discard(fact.call)
                if (asked := self._waiting.pop(fact.call, None)) is not None:
                    self._repeats[asked].pop(fact.call, None)
            case Restarted():
                self._repeats.clear()
                self._bad_calls.clear()
        return None

    def _earns(self, request: _Request, call: Submitted, now: int) -> bool:
        if call.key is not None:
            if now < self._expiry.get((request, call.key), now):
                return False
            self._expiry[request, call.key] = call.at + self._lifetime
        self._earned[request] = self._earned.get(request, 0) + 1
        return True

    def _started(self, request: _Request, fact: Started) -> Breach | None:
        repeats = self._repeats[request]
        for call in list(repeats.values()):  # its key may have expired while it was queued
            if self._earns(request, call, fact.at):
                del repeats[call.call]
        self.exercised += 1
        self._running[fact.attempt] = request
        self._earned[request] -= 1
        if self._earned[request] >= 0:
            return None
        repeat = next(iter(repeats.values()), None)
        whose = "one call" if repeat is None else f"the key {repeat.key!r:.60}"
        message = f"{fact.tool} runs again for {whose}, though an attempt may have committed"
        return Breach(message, "" if repeat is None else self._advice)


class UnsafeTimeoutNeverRetries(Monitor[Fact]):
    """An attempt starts although every call that asked for it has had one that timed out."""

    rule = rules.UNSAFE_TIMEOUT_NEVER_RETRIES

    def __init__(self, unsafe_tools: Collection[str], timeout_ms: int) -> None:
        self._unsafe, self._timeout = unsafe_tools, timeout_ms
        self._calls: Counter[_Request] = Counter()  # less those whose attempt ended in a timeout
        self._running: dict[int, tuple[_Request, int]] = {}  # with when its time is up

    def see(self, fact: Fact) -> Breach | None:
        match fact:
            case Submitted() if fact.tool in self._unsafe:
                self._calls[_request(fact)] += 1
            case Started() if (request := _request(fact)) in self._calls:
                overdue = sum(r == request and due <= fact.at for r, due in self._running.values())
                self._running[fact.attempt] = request, fact.at + self._timeout
                if self._calls[request] <= overdue:
                    what = "after an attempt that timed out and may have committed"
                    return Breach(f"{fact.tool} runs again {what}")
            case Exited() if fact.attempt in self._running:
                request, due = self._running.pop(fact.attempt)
                timed_out = due <= fact.at or fact.ending is Ending.OWN_TIMEOUT
                if timed_out and fact.ending is not Ending.TRANSIENT:
                    self.exercised += 1
                    self._calls[request] -= 1
            case Restarted():
                self._running.clear()
        return None


def _request(fact: Submitted | Started) -> _Request:
    return fact.tool, canonical(fact.arguments)
