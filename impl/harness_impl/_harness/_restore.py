"""What a session's events say of its calls: the spec's `step`, folded over them."""

from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from harness_impl._log import Reader, records
from harness_impl.dispatch._values import Failure
from harness_impl.gate import GateDecision, Row
from harness_impl.loop import Call
from harness_spec import JsonObject
from harness_spec.dispatch import Kind
from harness_spec.dispatch._step import CallState, Line, Phase, replay
from harness_spec.gate._values import first_denial

_RIDERS = ("attempts", "row", "shared", "safeguards")
_replay = lru_cache(1024)(replay)


class LoggedCall(NamedTuple):
    """A call that has not been answered: its state, and what came with its lines."""

    state: CallState
    requested: bool = False
    decisions: tuple[GateDecision, ...] | None = None
    failure: Failure | None = None  # of its last attempt


class Past:
    def __init__(self, idempotent: Collection[str], max_attempts: int) -> None:
        self.rows: list[Row] = []
        self.refusals = 0
        self._idempotent = idempotent
        self._new = {safe: LoggedCall(CallState(safe, max_attempts)) for safe in (False, True)}
        self._open: dict[str, LoggedCall] = {}  # by id

    def take(self, call: Call) -> LoggedCall:
        """All that is known of a call that the loop requests now."""
        return self._with_tool(self._open.pop(call.id, None), call.tool)

    def follow_reviews(self, event: JsonObject) -> None:
        """Take one of the loop's events, as it happens or from the log."""
        if event["type"] in ("tool.call", "tool.result"):  # most events, and a match is slow
            return
        match event:
            case {"type": "session.pause", "reason": "review", "call": str(call)}:
                self._fold(call, Line.REVIEW_ASKED)
            case {"type": "session.resume", "decision": {"call": str(call), "verdict": verdict}}:
                self._fold(call, Line.APPROVED if verdict in ("allow", "edit") else Line.REJECTED)
            case {"type": "tool.error", "call": str(call)}:
                self._open.pop(call, None)

    def events(self, rest: Iterator[records.Record], reader: Reader) -> Iterator[JsonObject]:
        """The loop's events among the `rest` of the reader's records. All are noted on the way."""
        for record in rest:
            if isinstance(record, records.AboutACall) and (fault := self._note(record)):
                raise ValueError(fault.format(repr(record.call)))
            if isinstance(record, records.Event):
                self.follow_reviews(reader.json)
                yield {name: value for name, value in reader.json.items() if name not in _RIDERS}

    def _note(self, record: records.AboutACall) -> str | None:
        """Fold one line in, and say what is wrong if it has no place at this point."""
        call, before = record.call, self._open.get(record.call)
        if isinstance(record, records.ToolCall):
            self._open[call] = self._with_tool(before, record.tool)._replace(requested=True)
        elif isinstance(record, records.Answer):
            line = Line.RESULT if isinstance(record, records.ToolResult) else Line.ERROR
            if record.row and not self._fold(call, line).succeeded:
                return "call {} cannot have earned a row"
            self._open.pop(call, None)
            self.rows += [record.row] if record.row else []
        elif before is None or not before.requested:
            return "call {} is not open"
        elif isinstance(record, records.GateOutcome):
            denied = first_denial(record.decisions) is not None
            self.refusals += denied
            self._open[call] = before._replace(decisions=record.decisions)
            if self._fold(call, Line.DENIED if denied else Line.ALLOWED) == before.state:
                return "call {} already has a verdict, or lacks its approval"
        elif isinstance(record, records.AttemptStart):
            after = self._fold(call, Line.STARTED)
            if before.state.phase < Phase.ALLOWED:
                return "call {} has no verdict that allows it"
            if after == before.state or after.attempts != record.attempt:
                return "this attempt of call {} is not the next"
        else:
            failure = Failure(Kind.INTERNAL, record.message, record.error)
            self._open[call] = before._replace(failure=failure)
            self._fold(call, Line(record.error))
            if before.state.phase is not Phase.RUNNING:
                return "no attempt of call {} is under way"
        return None

    def _fold(self, call: str, line: Line) -> CallState:
        logged = self._open.get(call, self._new[False])
        self._open[call] = logged._replace(state=_replay(logged.state, line))
        return self._open[call].state

    def _with_tool(self, logged: LoggedCall | None, tool: str) -> LoggedCall:
        """Until a call is requested, a hook may still give it another tool."""
        idempotent = tool in self._idempotent
        if logged is None:
            return self._new[idempotent]
        return logged._replace(state=logged.state._replace(idempotent=idempotent))
