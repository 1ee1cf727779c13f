"""One call's lines, as facts for the dispatch judge.

A real clock is too rough to judge timers by, and a log cannot show a handler's own timeout apart
from the dispatcher's. So the facts stand on a made-up clock that keeps only their order.
"""

from collections.abc import Iterator

from harness_impl._log import records
from harness_spec._internal import Finding
from harness_spec._internal.dispatch import Ending, Fact, judge, trace
from harness_spec.dispatch import CODES, Kind
from harnesscheck._audit.log.values import AuditedCall

_LONG_MS = 10**9
_ENDINGS = {"transient": Ending.TRANSIENT, "internal": Ending.CRASHES, "cancelled": Ending.CRASHES}
_KINDS = {"interrupted": Kind.TIMEOUT.value}  # after a crash, as after a timeout, nobody knows


def is_own(answer: records.Answer, entry: AuditedCall) -> bool:
    """Whether the answer must follow from the call's own attempts."""
    if isinstance(answer, records.ToolResult) or answer.shared:
        return not answer.shared
    unrun = answer.error == "internal" and not entry.attempts  # its key could not be stored
    return answer.error != "cancelled" and not unrun


class DispatchFacts:
    """Tell it each line about the call, once `entry` has taken that line."""

    def __init__(self, entry: AuditedCall, header: records.Header) -> None:
        self._entry, self._header = entry, header
        self._name = entry.tool if entry.tool in header.tools else "a tool"
        self._facts: list[tuple[int, Fact]] = []  # each with its line
        self._line, self._now = entry.line, 0
        self._running = False  # as the judge was last told

    def tell(self, line: int, record: records.Record) -> None:
        self._line, self._now = line, self._now + 1
        match record:
            case records.AttemptStart():
                self._running = True
                self._add(trace.Started(self._now, self._entry.attempts, self._name, {}))
            case records.AttemptError():
                self._fail(record.error)
            case records.Restored():
                self._fail("interrupted")
            case records.ToolResult() | records.ToolError() if not is_own(record, self._entry):
                self._abandon()
            case records.ToolResult():
                self._exit(Ending.RETURNS_NULL)
                self._answer(None, record)
            case records.ToolError():
                self._fail(record.error)  # the last attempt may go without a line of its own
                self._answer(_KINDS.get(record.error, record.error), record)

    def findings(self) -> Iterator[Finding]:
        """Their `fact` is a line number."""
        entry, tool = self._entry, self._header.tools.get(self._entry.tool)
        if entry.ending == "unfinished":  # nothing is owed to a call that the log leaves open
            self._abandon()
        tools = (trace.ToolSpec(self._name, {}, bool(tool and tool.idempotent)),)
        setup = trace.Setup(tools, self._header.policy.max_attempts, _LONG_MS, _LONG_MS, slack_ms=0)
        submitted = trace.Submitted(0, entry.line, entry.tool, {}, None, entry.ending != "schema")
        lines, facts = zip((entry.line, submitted), *self._facts, strict=True)
        for finding in judge(setup, frozenset(), facts).findings:
            about = "" if "call #" in finding.message else f"call #{entry.line}: "
            yield Finding(finding.rule, lines[finding.fact], about + finding.message)

    def _add(self, fact: Fact) -> None:
        self._facts.append((self._line, fact))

    def _exit(self, ending: Ending) -> None:
        if self._running:
            self._running = False
            self._add(trace.Exited(self._now, self._entry.attempts, ending))

    def _abandon(self) -> None:
        self._add(trace.Cancelled(self._now, self._entry.line))
        self._exit(Ending.CANCELLED)

    def _fail(self, error: str) -> None:
        if error in _ENDINGS:
            self._exit(_ENDINGS[error])
        elif self._running:
            self._now += _LONG_MS
            self._add(trace.Interrupted(self._now, self._entry.attempts))
            self._exit(Ending.CANCELLED)

    def _answer(self, kind: str | None, record: records.Answer) -> None:
        code = next((code for known, code in CODES.items() if known == kind), None)
        attempts = self._entry.attempts if record.attempts is None else record.attempts
        self._add(trace.Answered(self._now, self._entry.line, kind, attempts, None, code))
