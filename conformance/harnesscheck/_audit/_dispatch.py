"""One call's lines, as facts for the dispatch judge.

A real clock is too rough to judge timers by, and a log cannot show a handler's own timeout apart
from the dispatcher's. So the facts stand on a made-up clock that keeps only their order.
"""

from collections.abc import Iterator

from harness_spec._judgement import Finding
from harness_spec.dispatch import CODES, Kind
from harness_spec.dispatch import _trace as trace
from harness_spec.dispatch._judge import judge
from harness_spec.dispatch._trace import Ending, Fact
from harnesscheck._audit._values import Entry, Record

_TIMEOUT_MS = 10**9
_ENDINGS = {"transient": Ending.TRANSIENT, "internal": Ending.CRASHES, "cancelled": Ending.CRASHES}
_KINDS = {"interrupted": Kind.TIMEOUT.value}  # after a crash, as after a timeout, nobody knows


def judge_call(header: Record, entry: Entry) -> Iterator[Finding]:
    """Findings whose `fact` is a line number."""
    tool = header["tools"].get(entry.tool)
    name = entry.tool if tool else "a tool"
    setup = trace.Setup(
        tools=(trace.ToolSpec(name, {}, bool(tool and tool["idempotent"])),),
        max_attempts=header["policy"]["max_attempts"],
        timeout_ms=_TIMEOUT_MS,
        key_lifetime_ms=_TIMEOUT_MS,
        slack_ms=0,
    )
    story = _Story(entry, name)
    for finding in judge(setup, frozenset(), story.facts).findings:
        about = "" if "call #" in finding.message else f"call #{entry.line}: "
        yield Finding(finding.rule, story.lines[finding.fact], about + finding.message)


class _Story:
    def __init__(self, entry: Entry, name: str) -> None:
        self.facts: list[Fact] = []
        self.lines: list[int] = []
        self._call, self._name = entry.line, name
        self._line = entry.line
        self._now = self._attempts = 0
        self._live = False
        self._add(trace.Submitted(0, entry.line, entry.tool, {}, None, entry.ending != "schema"))
        for self._line, record in entry.history:
            self._now += 1
            self._tell(record)
        if entry.ending == "unfinished":  # nothing is owed to a call that the log leaves open
            self._abandon()

    def _add(self, fact: Fact) -> None:
        self.facts.append(fact)
        self.lines.append(self._line)

    def _tell(self, record: Record) -> None:
        match record["type"]:
            case "attempt.start":
                self._attempts, self._live = self._attempts + 1, True
                self._add(trace.Started(self._now, self._attempts, self._name, {}))
            case "attempt.error":
                self._fail(record["error"])
            case "restored":
                self._fail("interrupted")
            case "tool.result":
                self._exit(Ending.RETURNS_NULL)
                self._answer(None, record)
            case "tool.error" if record["error"] == "cancelled":
                self._abandon()
            case "tool.error":
                self._fail(record["error"])  # the last attempt may go without a line of its own
                self._answer(_KINDS.get(record["error"], record["error"]), record)

    def _exit(self, ending: Ending) -> None:
        if self._live:
            self._live = False
            self._add(trace.Exited(self._now, self._attempts, ending))

    def _abandon(self) -> None:
        self._add(trace.Cancelled(self._now, self._call))
        self._exit(Ending.CANCELLED)

    def _fail(self, error: str) -> None:
        if error in _ENDINGS:
            self._exit(_ENDINGS[error])
        elif self._live:
            self._now += _TIMEOUT_MS
            self._add(trace.Interrupted(self._now, self._attempts))
            self._exit(Ending.CANCELLED)

    def _answer(self, kind: str | None, record: Record) -> None:
        code = next((code for known, code in CODES.items() if known == kind), None)
        attempts = record.get("attempts", self._attempts)
        self._add(trace.Answered(self._now, self._call, kind, attempts, None, code))
