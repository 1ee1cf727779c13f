"""The state of a conversation, rebuilt from the facts. It only keeps count: the judge checks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_spec._judges.agent.calls import SUCCESSES, Attempt, Batch, Record, parse
from harness_spec._judges.blame import Situation
from harness_spec._rule import Level, Rule
from harness_spec.agent import _rules as rules
from harness_spec.agent import _trace as trace
from harness_spec.agent._decisions import Standing, fits
from harness_spec.agent._trace import Call, Limits, Outcome, Setup, Start, ref_of

HORIZON = 6  # calls and model requests that an agent with limits of its own must still allow
CALL_LIMIT = frozenset({"limits", "call-limit"})
REQUEST_LIMIT = frozenset({"limits", "request-limit"})
_CONTEXT = {
    rules.CANCEL_STOPS_TOOLS: "after a cancel, ",
    rules.RESTART_NEVER_RERUNS: "after a restart, ",
    rules.GUARD_CRASH_REFUSES: "after a guard has raised, ",
    rules.DUPLICATE_ID_RUNS_ONCE: "with an id twice in a batch, ",
    rules.EDITED_CALL_RECHECKED: "after an edit, ",
}


def during(situations: Sequence[Rule]) -> list[Situation]:
    return [Situation(rule, tuple(Level), prefix=_CONTEXT.get(rule, "")) for rule in situations]


def declared(limits: Limits, features: frozenset[str]) -> Limits:
    """Those of the limits that a target with these features takes."""
    return Limits(
        limits.tool_calls if features & CALL_LIMIT else None,
        limits.model_requests if features & REQUEST_LIMIT else None,
    )


@dataclass(slots=True)
class Usage:
    """What has been used since the last prompt: the least that any agent must count."""

    calls: int = 0
    replies: int = 0
    batches: list[Batch] = field(default_factory=list)
    situations: list[Rule] = field(default_factory=list)


@dataclass(slots=True)
class Conversation:
    setup: Setup
    features: frozenset[str]
    limits: Limits
    records: list[Record] = field(default_factory=list)
    by_ref: dict[int, Record] = field(default_factory=dict)
    attempts: dict[int, Attempt] = field(default_factory=dict)
    used: Usage = field(default_factory=Usage)
    batch: Batch | None = None  # the last reply's, until the model is asked again
    run: int = 0
    under_way: bool = False
    cancelled: bool = False  # the current run, or the last
    raised: bool = False  # the last run ended in an exception
    reviews: int = 0  # that wait for an answer
    # The most that any agent may count, over the whole conversation.
    requests: int = 0
    calls: int = 0
    problems: int = 0  # refusals, failures and interruptions, after which a run may end

    def start_run(self, fact: trace.RunStarted) -> None:
        if fact.by is Start.PROMPT:
            self.used, self.batch = Usage(), None
        elif fact.by is Start.RESTART:
            self._restart()
        elif self.batch is not None:
            self._resume(self.batch)
        self.run, self.limits = self.run + 1, declared(fact.limits, self.features)
        self.under_way, self.cancelled, self.reviews = True, False, 0

    def _restart(self) -> None:
        self.enter(rules.RESTART_NEVER_RERUNS)
        for attempt in self.attempts.values():
            attempt.dropped = attempt.outcome is None
            attempt.record.restarted = True

    def _resume(self, batch: Batch) -> None:
        batch.reopened = True
        batch.held = self.limits != Limits() and self.limit_reached()
        for record in batch.records:
            record.released = self.raised and (batch.failed or self.cancelled or not batch.held)

    def enter(self, situation: Rule) -> None:
        """Note a cancel, a restart or the like, as the context of any failure that follows."""
        self.problems += 1
        self.used.situations.append(situation)
        if self.batch is not None:
            self.batch.situations.append(situation)

    def add_batch(self, calls: tuple[Call, ...]) -> None:
        self.used.replies += self.under_way  # the agent never sees a reply that comes after its run
        self.calls += len(calls)
        self.batch = Batch() if calls else None
        if self.batch is not None:
            self.used.batches.append(self.batch)
            if self.cancelled or not self.under_way:
                self.batch.situations.append(rules.CANCEL_STOPS_TOOLS)
            for call in calls:
                self._add_call(self.batch, call)

    def _add_call(self, batch: Batch, call: Call) -> None:
        for sibling in batch.records:
            if sibling.call == call:
                sibling.duplicated = True
                self.enter(rules.DUPLICATE_ID_RUNS_ONCE)
                return
        arguments = parse(call.arguments)
        tool = next((tool for tool in self.setup.tools if tool.name == call.tool), None)
        record = Record(call, ref_of(arguments), tool, arguments, batch)
        self._relate(record)
        batch.records.append(record)
        self.records.append(record)
        if record.ref:
            self.by_ref[record.ref] = record
        standing = record.standing(self.setup)
        if standing is Standing.BAD:
            batch.situations.append(rules.BAD_CALL_SURVIVED)
        elif standing is Standing.GUARD_CRASHED:
            batch.situations.append(rules.GUARD_CRASH_REFUSES)
            batch.failed = True
        self.problems += standing not in (Standing.ALLOWED, Standing.REJECTED)

    def _relate(self, record: Record) -> None:
        """Note how a new call's id and `ref` stand to those of earlier calls."""
        for other in self.records:
            same_id = other.call.id == record.call.id
            if same_id and other.batch is record.batch:  # no rule says what that should do
                record.skipped = other.skipped = True
                self.enter(rules.DUPLICATE_ID_RUNS_ONCE)
            elif same_id and not record.reuses_id:
                record.reuses_id = True
                record.batch.situations.append(rules.REUSED_ID_STILL_RUNS)
            if record.ref and other.ref == record.ref and (same_id or not self._is_over(other)):
                record.skipped = other.skipped = True

    def _is_over(self, record: Record) -> bool:
        """Whether an attempt with this call's `ref` can from now on only be a new call's."""
        return (
            record.batch is not self.batch
            and bool(record.attempts)
            and all(a.run == self.run and not a.running for a in record.attempts)
        )

    def start_attempt(self, record: Record, fact: trace.AttemptStarted) -> None:
        if record.attempts:
            self.calls += 1
        elif any(batch is record.batch for batch in self.used.batches):
            self.used.calls += 1
        if record.released or record.restarted:
            record.counted_from = len(record.attempts)
        record.released = record.restarted = False
        self.attempts[fact.attempt] = Attempt(record, self.run, fact.at_ms)
        record.attempts.append(self.attempts[fact.attempt])

    def end_attempt(self, fact: trace.AttemptEnded) -> None:
        attempt = self.attempts.get(fact.attempt)
        if attempt is None:
            return
        attempt.outcome, attempt.ended_ms = fact.outcome, fact.at_ms
        if fact.outcome not in SUCCESSES:
            self.problems += 1
            attempt.record.batch.failed |= fact.outcome is not Outcome.CANCELLED

    def carried_over(self, record: Record) -> bool:
        """Whether this call last ran before a limit stopped its run."""
        return record.batch.held and record.attempts[-1].run != self.run

    def running(self) -> list[Attempt]:
        """The attempts of the current or last run that have not ended."""
        return [a for a in self.attempts.values() if a.running and a.run == self.run]

    def _effective_limits(self) -> tuple[int | None, int | None]:
        calls = self.limits.tool_calls if self.features & CALL_LIMIT else HORIZON
        requests = self.limits.model_requests if self.features & REQUEST_LIMIT else HORIZON
        return calls, requests

    def batch_fits(self) -> bool:
        """Whether no way of counting puts the open batch beyond a limit."""
        calls, requests = self._effective_limits()
        return fits(self.calls, calls) and fits(self.requests + 1, requests)

    def limit_reached(self) -> bool:
        """Whether some way of counting leaves a limit with no room."""
        return not (self.batch_fits() and fits(self.calls + 1, self._effective_limits()[0]))
