"""Feeds the spec's monitors with what the joined harness really does, through every restore."""

import json
from collections import Counter

from harness_spec.dispatch import _invariants as dispatch
from harness_spec.dispatch._trace import Ending, Exited, Started, Submitted
from harness_spec.gate import GateDecision
from harness_spec.gate._trace import Asked, Decided, Dispatched, Ended


class Handlers:
    """The dispatch monitors, told of each planned call and of each entry into a handler."""

    def __init__(self, unsafe_tools, timeout_ms):
        self.at_most_once = dispatch.AtMostOnce(unsafe_tools, key_lifetime_ms=0)
        self.no_retry = dispatch.UnsafeTimeoutNeverRetries(unsafe_tools, timeout_ms)
        self.breaches = {}  # the first message of each monitor
        self.successes = Counter()  # by tool
        self._running, self._attempts = {}, 0

    def planned(self, tool, n):
        self._tell(Submitted(0, n, tool, {"n": n}, None, True))

    def started(self, now, tool, n):
        self._attempts += 1
        self._running[self._attempts] = tool
        self._tell(Started(now, self._attempts, tool, {"n": n}))
        return self._attempts

    def exited(self, now, attempt, ending):
        if attempt in self._running:
            self.successes[self._running.pop(attempt)] += ending is Ending.RETURNS_NULL
            self._tell(Exited(now, attempt, ending))

    def power_cut(self, now):
        for attempt in list(self._running):
            self.exited(now, attempt, Ending.CANCELLED)

    def _tell(self, fact):
        for monitor in (self.at_most_once, self.no_retry):
            if breach := monitor.see(fact):
                self.breaches.setdefault(monitor, breach.message)


def gate_breach(monitor, log, harness, truth):
    """Tells a gate monitor of each refusal in the log: whether it ran, and the rows left over.

    A row names no call, so one that no handler's success accounts for is taken to be a refusal's.
    """
    unbooked, left_over = truth.handlers.successes.copy(), []
    for row in harness.ledger:
        unbooked[row.tool] -= 1
        left_over += [row] * (unbooked[row.tool] < 0)
    outcomes = (json.loads(line) for line in log.splitlines() if b'"gate.outcome"' in line)
    for number, record in enumerate(outcomes, 1):
        decisions = record["decisions"]
        if denials := [GateDecision(d["gate"], False, "") for d in decisions if not d["allowed"]]:
            ran = truth.entries.get(f"{harness.session}/{record['call']}")
            facts = [Asked(number, 0, "", {}), Decided(number, 0, "", False, tuple(denials))]
            facts += [Dispatched(number)] * bool(ran) + [Ended(number, None, tuple(left_over))]
            if breach := next(filter(None, map(monitor.see, facts)), None):
                return breach.message
    return None
