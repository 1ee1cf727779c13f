"""One call of a session: the dispatcher's execution, with the gates, the log and the ledger."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from harness_impl import gate
from harness_impl._harness._output import as_text
from harness_impl._harness._restore import LoggedCall
from harness_impl._log import LogError, Writer, is_redacted
from harness_impl.dispatch import Attempt, Dispatcher, Envelope, Kind, Ok
from harness_impl.dispatch._execution import CANCELLED, Execution
from harness_impl.dispatch._values import UNKNOWN, Cause, Failure
from harness_impl.gate import ChainOutcome, GateChain, GateDecision
from harness_impl.gate._tokens import cut
from harness_impl.loop import Call, Loop
from harness_spec import Json, JsonObject
from harness_spec._json import copy_json
from harness_spec.dispatch._step import Event

INTERRUPTED = Failure(Kind.TIMEOUT, "the process stopped", "interrupted")
_UNAPPROVED = Failure(Kind.INTERNAL, "no reviewer has approved the call", "rejected")
_SECRET_LOST = CANCELLED._replace(message="the call was dropped: the log does not hold its secret")
_TOLD_BY_KEY = {Event.TOLD_RESULT, Event.TOLD_UNKNOWN, Event.OWNER_LOST}
_TOLD = {*_TOLD_BY_KEY, Event.TOLD_FAILURE}  # which may also be the dispatcher's own refusal
_IN_DOUBT = f"; {UNKNOWN}"


@dataclass(slots=True)
class SessionContext:
    """What the calls of one session have in common."""

    id: str
    dispatcher: Dispatcher
    chain: GateChain
    count: Callable[[str], int]
    writer: Writer | None
    loop: Loop
    answered: Callable[["SessionCall"], None]


class SessionCall(Execution):
    def __init__(self, session: SessionContext, call: Call, turn: int, logged: LoggedCall) -> None:
        super().__init__(logged.state)
        self.call, self._session = call, session
        # A copy, so that no gate can alter what an earlier one has passed. Arguments that are no
        # object reach the gates too: a gate that trips over them has refused.
        asked = gate.Call(turn, call.tool, cast(JsonObject, copy_json(call.arguments)))
        self._verdict = ChainOutcome(asked, logged.decisions or ())
        self._ending: Cause | None = logged.failure
        self._earned_row = False
        self._shared = False  # its outcome is that of another call with its key
        self._elsewhere: asyncio.Future[Envelope] | None = None  # that call's answer

    def ask_gates(self) -> None:
        verdict = self._verdict = self._session.chain.decide(self._verdict.call)
        if (writer := self._session.writer) is not None:
            line: JsonObject = {"type": "gate.outcome", "call": self.call.id}
            decisions = [_decision_json(decision) for decision in verdict.decisions]
            writer.write({**line, "turn": verdict.call.turn, "decisions": decisions})
        self.feed(Event.ALLOWED if verdict.allowed else Event.DENIED)

    def submit(self) -> None:
        session, call = self._session, self.call
        if session.writer is not None and session.writer.redactor and is_redacted(call.arguments):
            # Its verdict is from before a restore, and was for the real arguments.
            self.feed(Event.TOLD_FAILURE, _SECRET_LOST)
            return
        key = f"{session.id}/{call.id}"
        admitted = session.dispatcher._admit(call.tool, call.arguments, key, execution=self)
        if isinstance(admitted, Execution):
            self.feed(Event.ADMITTED)
        elif admitted.done():
            self._told(admitted)
        else:
            self._elsewhere = admitted
            admitted.add_done_callback(self._told)
            self.feed(Event.KEY_BUSY)

    def _told(self, answer: asyncio.Future[Envelope]) -> None:
        if answer.cancelled():
            return
        if isinstance(outcome := answer.result(), Ok):
            self.feed(Event.TOLD_RESULT, outcome)
        else:
            event = Event.TOLD_UNKNOWN if outcome.outcome_unknown else Event.TOLD_FAILURE
            self.feed(event, Failure(outcome.kind, outcome.message))

    def stop_waiting(self) -> None:
        super().stop_waiting()
        if self._elsewhere is not None:
            self._elsewhere.cancel()

    def attempt_started(self, attempt: Attempt) -> None:
        if (writer := self._session.writer) is not None:
            self._log_attempt(writer, "attempt.start", attempt.number)
            writer.sync()

    def end_attempt(self) -> None:
        """A success has no line here: the line that says so must hold the result too."""
        if self.cause is not INTERRUPTED:  # which has no timer in this process
            super().end_attempt()
        if isinstance(self.cause, Failure) and (writer := self._session.writer) is not None:
            error, message = self._for_planner(self.cause)
            with suppress(LogError):  # the writer remembers, and stops the next attempt
                number = self.state.attempts
                self._log_attempt(writer, "attempt.error", number, error=error, message=message)

    def _log_attempt(self, writer: Writer, kind: str, number: int, **more: Json) -> None:
        now = self._session.loop.used.time_ms
        writer.write({"type": kind, "at_ms": now, "call": self.call.id, "attempt": number, **more})

    def conclude(self) -> None:
        super().conclude()
        self._ending = self.cause
        self._shared = self.event in (_TOLD if self._elsewhere else _TOLD_BY_KEY)

    def book(self) -> None:
        """The row is entered by `report`, so that rows and their lines come in one order."""
        self._earned_row = True

    def answer(self) -> None:
        if self._callers:  # other calls with its key
            super().answer()
        self._session.answered(self)

    def report(self) -> tuple[str | None, str | None, str, JsonObject]:
        """The loop's value, error and message, and the further fields for that line of the log."""
        more: dict[str, Json] = {"attempts": self.state.attempts}
        if self._shared:
            more["shared"] = True
        if self._earned_row:
            assert isinstance(self._ending, Ok)
            output = as_text(self._ending.result)
            shown = self._session.chain.book(self._verdict, output)
            self._note_cut(output, shown.text)
            if (row := shown.row) is not None:
                more["row"] = {"turn": row.turn, "tool": row.tool, "tokens": row.tokens}
            return shown.text, None, "", more
        why = self._ending if isinstance(self._ending, Failure) else _UNAPPROVED
        if denial := self._verdict.denial:
            why = Failure(Kind.INTERNAL, f"refused by {denial.gate}: {denial.reason}", "refused")
        elif why == CANCELLED:
            why = why._replace(message=f"{why.message} before it took effect")
        return None, *self._for_planner(why), more

    def _for_planner(self, why: Failure) -> tuple[str, str]:
        """The planner must hear of an unknown outcome, or it will simply ask again."""
        count, cap = self._session.count, self._session.chain.cap
        end = _IN_DOUBT if self.state.unknown else ""
        text = why.message.removesuffix(end)
        if count(text + end) > cap:
            end = "" if count(end) > cap else end
            whole, text = text, cut(text, cap, lambda start: count(start + end))
            self._note_cut(whole, text + end)
        return why.name or why.kind.value, text + end

    def _note_cut(self, whole: str, shown: str) -> None:
        if (writer := self._session.writer) is not None:
            writer.redactor.note_cut(whole, shown)


def _decision_json(decision: GateDecision) -> JsonObject:
    reason = {} if decision.allowed else {"reason": decision.reason}
    return {"gate": decision.gate, "allowed": decision.allowed, **reason}
