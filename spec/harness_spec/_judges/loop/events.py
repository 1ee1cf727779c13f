"""Judges the event log, by the types and the order of its events. Their payloads are free."""

from collections import Counter

from harness_spec._judges.loop.monitor import Monitor
from harness_spec.loop import _rules as rules
from harness_spec.loop._trace import Logged

TYPES = frozenset(
    {
        *("session.start", "session.pause", "session.resume", "session.complete"),
        *("plan.draft", "plan.commit", "step.start", "step.end"),
        *("tool.call", "tool.result", "tool.error", "budget.warn"),
    }
)


class Counts:
    """What the session has been seen to do, which its log must match."""

    steps = results = values = 0  # finished steps; results given; those without an error
    settled_results = settled_values = 0  # likewise, of the steps that the loop has left
    stopped = handed_back = told = 0  # calls; `told` of a result by after_tool_call


class Events:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self.expected = Counts()
        self._length = 0
        self._count: Counter[str] = Counter()
        self._off = False

    @property
    def results(self) -> int:
        return self._count["tool.result"] + self._count["tool.error"]

    def rewritten(self, fact: Logged) -> bool:
        return fact.kept != self._length

    def see(self, fact: Logged, awaited: int, *, ran: bool) -> None:
        if self._length:
            message = f"event {fact.kept + 1} of {self._length} was changed or removed"
            kept = not self.rewritten(fact)
            self._off |= not self._monitor.check(rules.EVENTS_APPEND_ONLY, kept, message)
        known, self._length = self._length - fact.kept, fact.kept + len(fact.events)
        fault, events = None, fact.events[max(known, 0) :]
        # A call may be logged more than once: before a pause and after it, say.
        calls = self._count["tool.call"] + sum(event.type == "tool.call" for event in events)
        unrun = self.expected.stopped + self.expected.handed_back
        spare = max(calls - self.expected.results - awaited, unrun)  # these need no result
        for event in events:
            if event.type in TYPES:
                self._count[event.type] += 1
                fault = fault or (self._early_end(spare) if event.type == "step.end" else None)
        if ran and not self._off:
            fault = fault or self._miscount()
            self._off = not self._monitor.check(rules.EVENTS_PAIRED, fault is None, fault or "")

    def check_results_kept(self) -> None:
        if max(self.expected.told, self.results) < self.expected.settled_values:
            message = "neither after_tool_call nor the log tells of a result that was given"
            self._monitor.demand(rules.PAUSE_RESUMES, False, message)

    def _early_end(self, spare: int) -> str | None:
        if self.results < self._count["tool.call"] - spare:
            return "step.end came before the step's tool.result or tool.error"
        if self._count["step.end"] > self._count["step.start"] > 0:  # no rule asks for step.start
            return "step.end came without a step.start of its own"
        return None

    def _miscount(self) -> str | None:
        count, seen = self._count, self.expected
        if count["session.start"] != 1:
            return f"session.start was logged {count['session.start']} times"
        if count["session.complete"] > 1:
            return f"session.complete was logged {count['session.complete']} times"
        if count["step.end"] < seen.steps:
            return f"steps finished: {seen.steps}; step.end events: {count['step.end']}"
        if not seen.settled_results <= self.results <= seen.results + seen.stopped:
            return f"results given: {seen.results}; events for them: {self.results}"
        return None
