"""Hands each line to the judges that it concerns, and forgets each call as it ends."""

from collections.abc import Callable

from harness_spec._json import canonical
from harness_spec.dispatch import _rules as dispatch_rules
from harness_spec.gate import _rules as gate_rules
from harness_spec.loop import Ending, State
from harness_spec.loop import _rules as loop_rules
from harnesscheck._audit._dispatch import judge_call
from harnesscheck._audit._gate import Finder, Gates
from harnesscheck._audit._loop import STOPS, Session
from harnesscheck._audit._values import Breach, Breaches, Entry, Record, drained, shows_a_run

_BESIDE_A_CALL = ("gate.outcome", "attempt.start", "attempt.error")
_ABOUT_A_CALL = (*_BESIDE_A_CALL, "tool.call", "tool.result", "tool.error")
_NOT_EVENTS = (*_BESIDE_A_CALL, "restored")
_AFTER_A_STEP = ("step.end", "step.start", "plan.request", "plan.commit")


class Auditor:
    """`listed` is told of each call once it is over. `marker` is what redaction leaves."""

    def __init__(
        self, header: Record, finder: Finder, marker: str, listed: Callable[[Entry], object]
    ) -> None:
        self._header, self._listed = header, listed
        self._breaches = Breaches()
        self._session = Session(header["limits"], self._breaches)
        self._gates = Gates(header, finder, marker, self._breaches)
        self._open: dict[str, Entry] = {}
        self._live: set[str] = set()  # the calls with an attempt under way in this process

    @property
    def ended(self) -> bool:
        return self._session.state is State.DONE

    def see(self, line: int, record: Record) -> list[Breach]:
        """The breaches that this line brings to light."""
        self._breaches.line, kind = line, record["type"]
        entry = self._open.get(record["call"]) if kind in _ABOUT_A_CALL else None
        if kind not in _NOT_EVENTS:
            self._session.event(record, is_open=entry is not None)
        if kind in _AFTER_A_STEP or (kind == "session.complete" and not _is_closed(record)):
            self._leave_step()
        if kind == "tool.call":
            self._request(line, record, entry)
        elif entry is not None:
            self._advance(line, record, entry)
        elif kind in _ABOUT_A_CALL:
            self._stray(line, record)
        elif kind == "step.start":
            self._gates.turn += 1
        elif kind == "step.continue":
            self._gates.next_batch()
        elif kind == "restored":
            self._restored(line, record)
        elif kind == "session.complete":
            return self.finish()
        return self._found()

    def finish(self) -> list[Breach]:
        """Judge what can be judged of the calls that are still open."""
        self._session.interrupted()
        for entry in list(self._open.values()):
            self._close(entry)
        self._gates.finish()
        return self._found()

    def _found(self) -> list[Breach]:
        return [*drained(self._gates.judgement), *drained(self._breaches)]

    def _leave_step(self) -> None:
        """No verdict stays in force beyond its step."""
        for entry in list(self._open.values()):
            message = f"the session went on, and call #{entry.line} has had no result"
            self._breaches.demand(loop_rules.EVENTS_PAIRED, False, message)
            self._close(entry)

    def _request(self, line: int, record: Record, twin: Entry | None) -> None:
        if twin is None:  # a second request is the loop judge's to blame
            call, asked = record["call"], (record["tool"], record["arguments"])
            edited = canonical(self._session.planned.pop(call, asked)) != canonical(asked)
            self._open[call] = Entry(line, call, *asked, edited=edited)

    def _advance(self, line: int, record: Record, entry: Entry) -> None:
        if record["type"] == "gate.outcome":
            self._gates.decided(entry, record)
            return
        entry.history.append((line, record))
        if record["type"] == "attempt.start":
            self._start_attempt(entry)
            self._check_number(entry, record["attempt"])
        elif record["type"] == "attempt.error":
            message = f"call #{entry.line} has an attempt that failed, and never started"
            if self._breaches.demand(dispatch_rules.ENVELOPE_TRUTHFUL, entry.live, message):
                self._check_number(entry, record["attempt"])
            self._set_live(entry, False)
        else:
            entry.ending = "ok" if record["type"] == "tool.result" else record["error"]
            entry.reason = entry.reason or record.get("message", "")
            if entry.ending == "cancelled":  # it has no envelope, so the judge does not count
                self._check_number(entry, record.get("attempts", entry.attempts))
            self._gates.ended(entry, record)
            self._close(entry)

    def _check_number(self, entry: Entry, number: int) -> None:
        message = f"call #{entry.line} is at attempt {number}, and {entry.attempts} are on record"
        self._breaches.demand(dispatch_rules.ENVELOPE_TRUTHFUL, number == entry.attempts, message)

    def _start_attempt(self, entry: Entry) -> None:
        message = f"call #{entry.line} started an attempt before its last one had ended"
        self._breaches.demand(dispatch_rules.ENVELOPE_TRUTHFUL, entry.id not in self._live, message)
        entry.attempts += 1
        self._gates.dispatched(entry)
        self._set_live(entry, True)
        limit = self._header["policy"]["concurrency"]
        message = f"{len(self._live)} attempts are live, and the limit is {limit}"
        within = limit is None or len(self._live) <= limit
        self._breaches.demand(dispatch_rules.CONCURRENCY_BOUNDED, within, message)

    def _set_live(self, entry: Entry, live: bool) -> None:
        (self._live.add if live else self._live.discard)(entry.id)
        entry.live = live

    def _restored(self, line: int, record: Record) -> None:
        self._session.interrupted()
        self._live.clear()
        for entry in self._open.values():
            entry.history.append((line, record))

    def _close(self, entry: Entry) -> None:
        del self._open[entry.id]
        self._set_live(entry, False)
        if entry.verdict == "allowed" and entry.ending != "refused":
            self._breaches.findings += judge_call(self._header, entry)
        self._listed(entry)

    def _stray(self, line: int, record: Record) -> None:
        """A line about a call that is over, or that the loop never requested."""
        kind, call = record["type"], record["call"]
        if kind == "tool.error" and record["error"] in STOPS and call in self._session.planned:
            tool, arguments = self._session.planned.pop(call)
            stopped = record["error"]
            message = f"call {call} was {stopped}, yet it has an attempt, a value or a row"
            unrun = not shows_a_run(record) and "row" not in record
            self._breaches.demand(gate_rules.REFUSAL_NEVER_RUNS, unrun, message)
            self._listed(Entry(line, call, tool, arguments, stopped, record["message"], stopped))
        elif kind == "gate.outcome":
            message = f"call {call} has a verdict, but is not waiting for one"
            self._breaches.demand(gate_rules.EVERY_CALL_AUDITED, False, message)
        elif kind == "tool.error":
            message = f"call {call} has an error, but is not waiting for a result"
            self._breaches.demand(loop_rules.RESULT_MATCHES_STEP, False, message)
        else:
            message = f"call {call} ran, with no verdict in force that allowed it"
            self._breaches.demand(gate_rules.REFUSAL_NEVER_RUNS, False, message)


def _is_closed(record: Record) -> bool:
    """A caller may close a session whose calls are still open."""
    return Ending(record["ending"]) is Ending.CLOSED
