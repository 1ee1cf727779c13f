"""Hands each line to the judges that it concerns, and forgets each call as it ends."""

from collections.abc import Callable
from typing import cast

from harness_impl._log import records
from harness_spec._internal import Finding, canonical
from harness_spec._internal.dispatch import rules as dispatch_rules
from harness_spec._internal.gate import rules as gate_rules
from harness_spec._internal.loop import rules as loop_rules
from harness_spec.loop import Ending, State
from harnesscheck._audit.log.dispatch import DispatchFacts, is_own
from harnesscheck._audit.log.gate import Gates
from harnesscheck._audit.log.invariants import Invariants
from harnesscheck._audit.log.loop import STOPS, LoopFacts
from harnesscheck._audit.log.values import AuditedCall, Breaches, drained, shows_a_run

_AFTER_A_STEP = records.StepEnd | records.StepStart | records.PlanRequest | records.PlanCommit


class Auditor:
    """`listed` is told of each call once it is over."""

    def __init__(self, header: records.Header, listed: Callable[[AuditedCall], object]) -> None:
        self._header, self._listed = header, listed
        self._breaches = Breaches()
        self._session = LoopFacts(header.limits, self._breaches)
        self._gates = Gates(header, self._breaches)
        self._invariants = Invariants(header, self._breaches)
        self._open: dict[str, AuditedCall] = {}
        self._timelines: dict[str, DispatchFacts] = {}  # of the open calls
        self._live: set[str] = set()  # the calls with an attempt under way in this process

    @property
    def ended(self) -> bool:
        return self._session.state is State.DONE

    def see(self, line: int, record: records.Record) -> list[Finding]:
        """The breaches that this line brings to light."""
        self._breaches.line = line
        self._invariants.see(record)
        entry = self._open.get(record.call) if isinstance(record, records.AboutACall) else None
        if isinstance(record, records.Event):
            self._session.event(record, is_open=entry is not None)
        if isinstance(record, _AFTER_A_STEP):
            self._leave_step()
        match record:
            case records.ToolCall():
                self._request(line, record, entry)
            case _ if entry is not None:
                self._advance(line, record, entry)
            case _ if isinstance(record, records.AboutACall):
                self._stray(line, record)
            case records.StepStart():
                self._gates.turn += 1
            case records.StepContinue():
                self._gates.next_batch()
            case records.Restored():
                self._restored(line, record)
            case records.SessionComplete():
                if record.ending is not Ending.CLOSED:  # a caller may close with calls still open
                    self._leave_step()
                return self.finish()
        return self._found()

    def finish(self) -> list[Finding]:
        """Judge what can be judged of the calls that are still open."""
        self._session.interrupted()
        for entry in list(self._open.values()):
            self._close(entry)
        self._gates.judge.finish()
        self._invariants.finish()
        return self._found()

    def _found(self) -> list[Finding]:
        return [*drained(self._gates.judge.judgement), *drained(self._breaches)]

    def _leave_step(self) -> None:
        """No verdict stays in force beyond its step."""
        for entry in list(self._open.values()):
            message = f"the session went on, and call #{entry.line} has had no result"
            self._breaches.demand(loop_rules.EVENTS_PAIRED, False, message)
            self._close(entry)

    def _request(self, line: int, record: records.ToolCall, twin: AuditedCall | None) -> None:
        if twin is None:  # a second request is the loop judge's to blame
            call, asked = record.call, (record.tool, record.arguments)
            edited = canonical(self._session.planned.pop(call, asked)) != canonical(asked)
            review = self._session.reviews.of(call)
            self._open[call] = AuditedCall(line, call, *asked, review=review, edited=edited)
            self._timelines[call] = DispatchFacts(self._open[call], self._header)

    def _advance(self, line: int, record: records.Record, entry: AuditedCall) -> None:
        was_live = entry.live
        entry.apply(record)
        self._timelines[entry.id].tell(line, record)
        if isinstance(record, records.GateOutcome):
            self._gates.decided(entry, record)
        elif isinstance(record, records.AttemptStart):
            self._start_attempt(entry)
            self._check_number(entry, record.attempt)
        elif isinstance(record, records.AttemptError):
            message = f"call #{entry.line} has an attempt that failed, and never started"
            if self._breaches.demand(dispatch_rules.ENVELOPE_TRUTHFUL, was_live, message):
                self._check_number(entry, record.attempt)
            self._live.discard(entry.id)
        elif isinstance(record, records.Answer):
            entry.ending = "ok"
            if isinstance(record, records.ToolError):
                entry.ending, entry.reason = record.error, entry.reason or record.message
            if not is_own(record, entry) and record.attempts is not None:
                self._check_number(entry, record.attempts)  # the judge is not told of it
            self._gates.ended(entry, record)
            self._close(entry)

    def _check_number(self, entry: AuditedCall, number: int) -> None:
        message = f"call #{entry.line} is at attempt {number}, and {entry.attempts} are on record"
        self._breaches.demand(dispatch_rules.ENVELOPE_TRUTHFUL, number == entry.attempts, message)

    def _start_attempt(self, entry: AuditedCall) -> None:
        message = f"call #{entry.line} started an attempt before its last one had ended"
        self._breaches.demand(dispatch_rules.ENVELOPE_TRUTHFUL, entry.id not in self._live, message)
        self._gates.dispatched(entry)
        self._live.add(entry.id)
        limit = self._header.policy.concurrency
        message = f"{len(self._live)} attempts are live, and the limit is {limit}"
        within = limit is None or len(self._live) <= limit
        self._breaches.demand(dispatch_rules.CONCURRENCY_BOUNDED, within, message)

    def _restored(self, line: int, record: records.Restored) -> None:
        self._session.interrupted()
        self._live.clear()
        # A deploy may add tools. Whatever else it has changed is still held to the header.
        known = cast(dict[str, records.Tool], self._header.tools)
        added = {name: tool for name, tool in (record.tools or {}).items() if name not in known}
        known.update(added)
        self._invariants.add_tools(added)
        if record.policy is not None:
            self._gates.add_tools(added, record.policy)
        for timeline in self._timelines.values():
            timeline.tell(line, record)

    def _close(self, entry: AuditedCall) -> None:
        del self._open[entry.id]
        self._live.discard(entry.id)
        timeline = self._timelines.pop(entry.id)
        if entry.ending == "refused":
            message = f"call #{entry.line} ends as refused, but it had run"
            self._breaches.demand(gate_rules.REFUSAL_NEVER_RUNS, not entry.attempts, message)
        if entry.attempts or (entry.verdict == "allowed" and entry.ending != "refused"):
            self._breaches.findings += timeline.findings()
        self._listed(entry)

    def _stray(self, line: int, record: records.AboutACall) -> None:
        """A line about a call that is over, or that the loop never requested."""
        call, planned = record.call, self._session.planned
        if isinstance(record, records.ToolError) and record.error in STOPS and call in planned:
            stopped = record.error
            message = f"call {call} was {stopped}, yet it has an attempt, a value or a row"
            unrun = not shows_a_run(record) and record.row is None
            self._breaches.demand(gate_rules.REFUSAL_NEVER_RUNS, unrun, message)
            how = (stopped, record.message, stopped, self._session.reviews.of(call))
            self._listed(AuditedCall(line, call, *planned.pop(call), *how))
        elif isinstance(record, records.GateOutcome):
            message = f"call {call} has a verdict, but is not waiting for one"
            self._breaches.demand(gate_rules.EVERY_CALL_AUDITED, False, message)
        elif isinstance(record, records.ToolError):
            message = f"call {call} has an error, but is not waiting for a result"
            self._breaches.demand(loop_rules.RESULT_MATCHES_STEP, False, message)
        else:
            message = f"call {call} ran, with no verdict in force that allowed it"
            self._breaches.demand(gate_rules.REFUSAL_NEVER_RUNS, False, message)
