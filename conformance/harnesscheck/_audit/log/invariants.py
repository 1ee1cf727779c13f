"""A log's lines, as facts for the invariants' monitors.

The judges follow a call only while its lines make sense. The monitors are told of every request
and every attempt as it stands in the log, whatever the call's verdict and its ending say.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from harness_impl._log import records
from harness_spec._internal import Monitor, dispatch, gate, loop
from harness_spec.gate import GateDecision
from harness_spec.loop import Input, Reason, State, Topic
from harnesscheck._audit.log.loop import STOPS
from harnesscheck._audit.log.values import Breaches

_Fact = TypeVar("_Fact")
_NEVER = 2**62  # ms; the log says which attempts timed out, so the monitors need no clock
_ENDINGS = {
    "transient": dispatch.Ending.TRANSIENT,
    "timeout": dispatch.Ending.OWN_TIMEOUT,
    "interrupted": dispatch.Ending.OWN_TIMEOUT,
}


@dataclass(slots=True)
class _Requested:
    line: int
    tool: str
    attempt: int = 0  # the line on which the latest began


class Invariants:
    def __init__(self, header: records.Header, breaches: Breaches) -> None:
        self._unsafe = {name for name, tool in header.tools.items() if not tool.idempotent}
        self._breaches = breaches
        self._forget()

    def add_tools(self, tools: Mapping[str, records.Tool]) -> None:
        self._unsafe.update(name for name, tool in tools.items() if not tool.idempotent)

    def _forget(self) -> None:
        """So that memory stays flat. The auditor fails any line about a call of an earlier plan."""
        self._calls: dict[str, _Requested] = {}
        self._dispatch: list[Monitor[dispatch.Fact]] = [
            dispatch.AtMostOnce(self._unsafe, _NEVER),
            dispatch.UnsafeTimeoutNeverRetries(self._unsafe, _NEVER),
        ]
        self._gate: list[Monitor[gate.Fact]] = [
            gate.RunsOnlyIfAllowed(),
            gate.RefusalNeverInLedger(),
        ]
        self._loop: list[Monitor[loop.Fact]] = [loop.AtMostOnce(), loop.RunsOnlyIfAllowed()]

    def see(self, record: records.Record) -> None:
        if isinstance(record, records.PlanCommit):
            self.finish()
        self._for_the_loop(record)
        if isinstance(record, records.ToolCall) and record.call not in self._calls:
            line, tool = self._breaches.line, record.tool
            self._calls[record.call] = _Requested(line, tool)
            self._tell(self._dispatch, dispatch.Submitted(0, line, tool, {"": line}, None, True))
            self._tell(self._gate, gate.Asked(line, 0, tool, {}, False))
        elif isinstance(record, records.AboutACall) and record.call in self._calls:
            self._for_the_call(self._calls[record.call], record)

    def finish(self) -> None:
        for call in self._calls.values():  # the gate's monitors judge a call when it ends
            self._tell(self._gate, gate.Ended(call.line, None, ()))
        self._forget()

    def _for_the_call(self, call: _Requested, record: records.Record) -> None:
        match record:
            case records.GateOutcome():
                self._decided(call, record.decisions)
            case records.AttemptStart():
                call.attempt = self._breaches.line
                started = dispatch.Started(0, call.attempt, call.tool, {"": call.line})
                self._tell(self._dispatch, started, f"call #{call.line}: ")
                self._tell(self._gate, gate.Dispatched(call.line))
            case records.AttemptError():
                ending = _ENDINGS.get(record.error, dispatch.Ending.CRASHES)
                self._tell(self._dispatch, dispatch.Exited(0, call.attempt, ending))
            case records.ToolResult() | records.ToolError():
                self._tell(
                    self._dispatch, dispatch.Exited(0, call.attempt, dispatch.Ending.CRASHES)
                )
                if isinstance(record, records.ToolResult):
                    self._tell(self._gate, gate.Dispatched(call.line))
                elif record.error == "refused":  # the ending is a verdict too
                    self._decided(call, (GateDecision("(unnamed)", False),))
                rows = (record.row,) if record.row else ()
                self._tell(self._gate, gate.Ended(call.line, None, rows))

    def _decided(self, call: _Requested, decisions: tuple[GateDecision, ...]) -> None:
        allowed = gate.first_denial(decisions) is None
        self._tell(self._gate, gate.Decided(call.line, 0, call.tool, allowed, decisions))

    def _for_the_loop(self, record: records.Record) -> None:
        match record:
            case records.ToolCall():
                self._returned(Reason.TOOL_CALL, record.call)
            case records.ToolError() if record.error in STOPS:
                self._hooked(record.call, loop.Act.ABORT)
            case records.SessionPause(reason="review"):
                self._hooked(record.call, loop.Act.REVIEW)
                self._returned(Reason.REVIEW, record.call)
            case records.SessionResume(decision=records.Decision(verdict=verdict)):
                self._tell(self._loop, loop.Gave(0, Input.RESUME, allow=verdict != "reject"))

    def _hooked(self, call: str, act: loop.Act) -> None:
        hook = loop.Hooked(State.EXECUTING, Topic.BEFORE_TOOL_CALL, name=call, act=act)
        self._tell(self._loop, hook)

    def _returned(self, reason: Reason, call: str) -> None:
        self._tell(self._loop, loop.Returned(0, State.AWAITING_TOOL, reason, (loop.Call(call),)))

    def _tell(self, monitors: list[Monitor[_Fact]], fact: _Fact, about: str = "") -> None:
        for monitor in monitors:
            if breach := monitor.see(fact):
                self._breaches.demand(monitor.rule, False, about + breach.message)
