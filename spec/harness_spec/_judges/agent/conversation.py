"""The state of a conversation, rebuilt from the facts. It only keeps count: the judge checks."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_spec._judges.agent.calls import Attempt, Batch, Record, find
from harness_spec._judges.blame import Situation
from harness_spec._rule import Level, Rule
from harness_spec.agent import _rules as rules
from harness_spec.agent import _trace as trace
from harness_spec.agent._decisions import Standing, fits
from harness_spec.agent._reading import SHORTEST_TIMER_MS, SUCCESSES, Replies, parse, same_call
from harness_spec.agent._trace import Call, Limits, Outcome, Setup, Start, Stop, ref_of

HORIZON = 6  # calls and model requests that an agent with limits of its own must still allow
_AMPLE_CALLS, _AMPLE_REQUESTS = 64, 16  # the same, where a limit is declared and not set
_TIME_TO_SAVE_MS = 250  # a result that is younger when the process dies may be lost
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
    replies_when_spent: int = 0  # in this run, since the limit on calls was reached
    batches: list[Batch] = field(default_factory=list)
    situations: list[Rule] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Conversation:
    setup: Setup
    features: frozenset[str]
    limits: Limits
    others: list["Conversation"] = field(default_factory=list)
    replies: Replies = field(default_factory=Replies)
    records: list[Record] = field(default_factory=list)
    by_id: dict[str, list[Record]] = field(default_factory=dict)
    by_ref: dict[int, Record] = field(default_factory=dict)
    attempts: dict[int, Attempt] = field(default_factory=dict)
    used: Usage = field(default_factory=Usage)
    batch: Batch | None = None  # the last reply's, until the model is asked again
    run: int = 0
    under_way: bool = False
    cancelled: bool = False  # the current run, or the last
    raised: bool = False  # the last run ended in an exception
    overlapped: bool = False  # a second caller has come since the last prompt
    by: Start = Start.PROMPT  # what began the current run, or the last
    asked: bool = False  # the model, in this run
    lost: bool = False  # a tool's connection has dropped
    cut_short: bool = False  # some streamed call was left unfinished
    reviews: int = 0  # that wait for an answer
    guards: dict[int, int] = field(default_factory=dict)  # since when each ref's check waits
    # The most that any agent may count, over the whole conversation.
    requests: int = 0
    calls: int = 0
    problems: int = 0  # refusals, failures and interruptions, after which a run may end

    def join(self, others: Sequence["Conversation"]) -> None:
        self.others = list(others)
        for other in others:
            other.others.append(self)

    def start_run(self, fact: trace.RunStarted) -> None:
        if fact.by is Start.PROMPT:
            self.used, self.batch, self.overlapped = Usage(), None, False
        elif fact.by is Start.RESTART:
            self.restart(fact.at_ms)
        elif self.batch is not None:
            self._resume(self.batch)
        self.run, self.limits = self.run + 1, declared(fact.limits, self.features)
        self.under_way, self.cancelled, self.reviews = True, False, 0
        self.by, self.asked, self.guards, self.used.replies_when_spent = fact.by, False, {}, 0

    def restart(self, now_ms: int) -> None:
        self.raised, self.under_way = self.raised and not self.under_way, False
        self.enter(rules.RESTART_NEVER_RERUNS)
        for attempt in self.attempts.values():
            attempt.dropped = attempt.outcome is None
            attempt.record.restarted = True
            attempt.heard &= now_ms - (attempt.ended_ms or 0) >= _TIME_TO_SAVE_MS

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

    def hear_model(self, fact: trace.Fact) -> None:
        """Take in whatever the model, or a sub-agent's, says with this fact."""
        self.cut_short |= bool(self.replies.partial) and isinstance(fact, trace.ModelAsked)
        calls = self.replies.see(fact)
        match fact:
            case trace.ModelReplied():
                self.batch = self._new_batch()
                self._add_calls(self.batch, calls)
                self._end_reply()
            case trace.ModelStreamed() | trace.StreamEnded():
                if self.batch is None or not self.batch.incomplete:
                    self.batch = self._new_batch()
                self.batch.streamed = self.batch.incomplete = True
                self._add_calls(self.batch, calls)
                if isinstance(fact, trace.StreamEnded):
                    self._end_reply() if fact.stop is Stop.DONE else self.fail()
            case trace.RequestFailed():
                self.fail()
            case trace.DelegateReplied():
                batch = self._new_batch()
                batch.delegated = True
                self._add_calls(batch, calls)

    def fail(self) -> None:
        self.problems += 1
        if self.batch is not None:
            self.batch.failed = True

    def notice_time(self, now_ms: int) -> None:
        """An agent may give up on a guard that keeps it waiting, and refuse the call."""
        if any(now_ms - since >= SHORTEST_TIMER_MS for since in self.guards.values()):
            self.guards.clear()
            self.fail()

    def _new_batch(self) -> Batch:
        batch = Batch()
        self.used.batches.append(batch)
        if self.cancelled or not self.under_way:
            batch.situations.append(rules.CANCEL_STOPS_TOOLS)
        return batch

    def _end_reply(self) -> None:
        used = self.used
        used.replies += self.under_way  # the agent never sees a reply that comes after its run
        used.replies_when_spent += not fits(used.calls + 1, self.limits.tool_calls)
        if self.batch is not None:
            self.batch.incomplete = False
            self.batch = self.batch if self.batch.records else None

    def _add_calls(self, batch: Batch, calls: Sequence[Call]) -> None:
        self.calls += len(calls)
        for call in calls:
            if self.setup.delegate and call.tool == trace.DELEGATE:
                batch.failed = True  # the suite does not see this call run, so nothing is due
                self.problems += 1
            else:
                self._add_call(batch, call)

    def _add_call(self, batch: Batch, call: Call) -> None:
        for sibling in self.by_id.get(call.id, ()):
            if sibling.batch is batch and same_call(sibling.call, call):
                sibling.duplicated = True
                self.enter(rules.DUPLICATE_ID_RUNS_ONCE)
                return
        arguments = parse(call.arguments)
        record = Record(call, ref_of(arguments), find(self.setup, call.tool), arguments, batch)
        self._relate(record)
        batch.records.append(record)
        self.records.append(record)
        self.by_id.setdefault(call.id, []).append(record)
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
        for other in self.by_id.get(record.call.id, ()):
            if other.batch is record.batch:
                record.skipped = other.skipped = record.shares_id = other.shares_id = True
                self.enter(rules.DUPLICATE_ID_RUNS_ONCE)
            elif not record.reuses_id:
                record.reuses_id = True
                record.batch.situations.append(rules.REUSED_ID_STILL_RUNS)
        earlier = self.by_ref.get(record.ref)
        record.repeats_ref = earlier is not None
        if earlier is not None and (
            earlier.skipped or earlier.call.id == record.call.id or not self._is_over(earlier)
        ):
            record.skipped = earlier.skipped = True

    def _is_over(self, record: Record) -> bool:
        """Whether an attempt with this call's `ref` can from now on only be a new call's."""
        return (
            record.batch is not self.batch
            and not self.overlapped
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
        attempt.heard = self.under_way and attempt.run == self.run and not self.cancelled
        self.lost |= fact.outcome is Outcome.LOST
        if fact.outcome not in SUCCESSES:
            self.problems += 1
            attempt.record.batch.failed |= fact.outcome is not Outcome.CANCELLED

    def carried_over(self, record: Record) -> bool:
        """Whether this call last ran before a limit stopped its run."""
        return record.batch.held and record.attempts[-1].run != self.run

    def only_refusals(self) -> bool:
        records = [record for batch in self.used.batches for record in batch.records]
        return bool(records) and all(
            r.standing(self.setup) is not Standing.ALLOWED for r in records
        )

    def running(self) -> list[Attempt]:
        """The attempts of the current or last run that have not ended."""
        return [a for a in self.attempts.values() if a.running and a.run == self.run]

    def _effective_limits(self) -> tuple[int, int]:
        calls, requests = self.limits.tool_calls, self.limits.model_requests
        if calls is None:
            calls = _AMPLE_CALLS if self.features & CALL_LIMIT else HORIZON
        if requests is None:
            requests = _AMPLE_REQUESTS if self.features & REQUEST_LIMIT else HORIZON
        return calls, requests

    def batch_fits(self) -> bool:
        """Whether no way of counting puts the open batch beyond a limit."""
        calls, requests = self._effective_limits()
        return fits(self.calls, calls) and fits(self.requests + 1, requests)

    def limit_reached(self) -> bool:
        """Whether some way of counting leaves a limit with no room."""
        return not (self.batch_fits() and fits(self.calls + 1, self._effective_limits()[0]))
