"""Judges the event log, by the types and the order of its events. Their payloads are free."""

from collections import Counter

from harness_spec._judges.loop.monitor import Court
from harness_spec._judges.loop.plan import Progress
from harness_spec.loop import _rules as rules
from harness_spec.loop._trace import Logged

TYPES = frozenset(
    {
        *("session.start", "session.pause", "session.resume", "session.complete"),
        *("plan.draft", "plan.commit", "step.start", "step.end"),
        *("tool.call", "tool.result", "tool.error", "budget.warn"),
    }
)


class Events:
    def __init__(self, court: Court, progress: Progress) -> None:
        self._court = court
        self._progress = progress
        self._length = 0
        self._count: Counter[str] = Counter()
        self._off = False

    @property
    def results(self) -> int:
        return self._count["tool.result"] + self._count["tool.error"]

    def rewritten(self, fact: Logged) -> bool:
        return fact.kept != self._length

    def see(self, fact: Logged, *, ran: bool) -> None:
        if self._length:
            message = f"event {fact.kept + 1} of {self._length} was changed or removed"
            kept = not self.rewritten(fact)
            self._off |= not self._court.check(rules.EVENTS_APPEND_ONLY, kept, message)
        known, self._length = self._length - fact.kept, fact.kept + len(fact.events)
        fault, events = None, fact.events[max(known, 0) :]
        repeats = self._repeated_calls(sum(event.type == "tool.call" for event in events))
        for event in events:
            if event.type in TYPES:
                self._count[event.type] += 1
                fault = fault or (self._early_end(repeats) if event.type == "step.end" else None)
        if ran and not self._off:
            fault = fault or self._miscount()
            self._off = not self._court.check(rules.EVENTS_PAIRED, fault is None, fault or "")

    def _repeated_calls(self, new: int) -> int:
        """A call may be logged more than once: before a pause and after it, say."""
        progress = self._progress
        made = progress.answered + len(progress.awaited()) + progress.stopped + progress.handed_back
        return max(self._count["tool.call"] + new - made, 0)

    def _early_end(self, repeats: int) -> str | None:
        progress = self._progress
        unanswered = self._count["tool.call"] - repeats - progress.stopped - progress.handed_back
        if self.results < unanswered:
            return "step.end came before the step's tool.result or tool.error"
        if self._count["step.end"] > self._count["step.start"] > 0:  # no rule asks for step.start
            return "step.end came without a step.start of its own"
        return None

    def _miscount(self) -> str | None:
        count, progress = self._count, self._progress
        if count["session.start"] != 1:
            return f"session.start was logged {count['session.start']} times"
        if count["session.complete"] > 1:
            return f"session.complete was logged {count['session.complete']} times"
        if count["step.end"] < progress.finished:
            return f"steps finished: {progress.finished}; step.end events: {count['step.end']}"
        if not progress.settled_results <= self.results <= progress.answered + progress.stopped:
            return f"results given: {progress.answered}; events for them: {self.results}"
        return None
