"""An audit's results as text and as JSON."""

import os
import textwrap
from collections.abc import Callable, Iterator, Sequence

from harness_spec import RULES, Json, JsonObject, Level
from harnesscheck._audit.histories import ONE_RESULT, RESULTS_FOLLOW
from harnesscheck._audit.log.values import AuditedCall
from harnesscheck._audit.results import AuditFinding, Findings, InputPlace, Results
from harnesscheck._audit.traces.judge import AT_MOST_ONCE
from harnesscheck._core.text import brief, plural, printable

_MAX_SHOWN = 100
_MAX_REASON = 200
_GAPS = {
    "run": "{} could not be told from a new call, for want of a call id or of the model's reply",
    "request": "{} to a model had no whole history on record, so none was checked there",
}
_NEEDS = {
    AT_MOST_ONCE: "no span shows a non-idempotent tool run",
    ONE_RESULT: "no history holds a tool call",
    RESULTS_FOLLOW: "no history holds a tool call",
}


def _columns(line: object, call: str, verdict: str, attempts: object, end: str, what: str) -> str:
    return f"{line:>6}  {call:<8} {verdict:<9} {attempts:>8}  {end:<11} {what}"


HEADINGS = _columns("line", "call", "verdict", "attempts", "result", "tool")


def row(entry: AuditedCall) -> str:
    """One call of a log."""
    ending = "unknown" if entry.ending == "unfinished" and entry.attempts else entry.ending
    what = f"{entry.tool:.60} {brief(entry.arguments, 60)}"
    if entry.edited:
        what += " (edited)"
    if entry.review:
        what += f" ({entry.review:.100})"
    if entry.reason:
        what += f"  <- {entry.reason:.{_MAX_REASON}}"
    return _columns(entry.line, entry.id, entry.verdict, entry.attempts, ending, what)


def as_text(
    found: Results, paths: Sequence[str], paint: Callable[[str, str], str]
) -> Iterator[str]:
    lone = len(paths) == 1 and not os.path.isdir(paths[0])  # then no line needs the file's name
    if found.counts["log"]:
        yield ""
    for word, colour, findings in (
        ("violated", "red", found.violations),
        ("suspect", "yellow", found.suspects),
    ):
        for finding in _sorted(findings)[:_MAX_SHOWN]:
            rule = f"  {finding.rule} ({RULES[finding.rule].level})" if finding.rule else ""
            yield paint(word, colour) + rule
            yield printable(f"    {_line(finding, lone)}")
        yield from _more(findings)
    for word, findings in (("not read", found.unread), ("note", found.notes)):
        for finding in findings.kept[:_MAX_SHOWN]:
            yield printable(f"{word}: {_line(finding, lone)}")
        yield from _more(findings)
    if found.counts["conversation"]:
        yield from _coverage(found)
    if found.counts["log"]:
        counts = ", ".join(f"{n:,} {verdict}" for verdict, n in sorted(found.verdicts.items()))
        yield f"{plural(found.verdicts.total(), 'call')}{counts and ': '}{counts}"
    yield _verdict(found)


def complaint(found: Results) -> str:
    """For when nothing could be read."""
    lines = [printable(_line(finding, False)) for finding in found.unread.kept[:_MAX_SHOWN]]
    return "\n".join([*lines, *_more(found.unread)])


def as_json(found: Results) -> JsonObject:
    lists = {name: getattr(found, name) for name in ("violations", "suspects", "unread", "notes")}
    counts = {f"{noun.replace(' ', '_')}s": n for noun, n in sorted(found.counts.items()) if n}
    return {
        "kind": "audit",
        "verdict": _verdict(found).partition(":")[0],
        "exit_status": found.status,
        "read": {**counts, **({"log_calls": found.verdicts.total()} if found.verdicts else {})},
        "totals": {name: findings.count for name, findings in lists.items()},
        **{name: [*map(_finding_json, _sorted(findings))] for name, findings in lists.items()},
        "checked": dict(sorted((+found.checked).items())),
        "not_shown": _not_shown(found) if found.counts["conversation"] else [],
        "missing_evidence": [*_gaps(found)],
    }


def _finding_json(finding: AuditFinding) -> Json:
    fields = {"rule": finding.rule, "text": finding.text, **finding.place._asdict()}
    return {k: v for k, v in fields.items() if v or (k == "message" and v is not None)}


def _sorted(findings: Findings) -> list[AuditFinding]:
    return sorted(findings.kept, key=lambda finding: finding.place[:2])


def _more(findings: Findings) -> Iterator[str]:
    if findings.count > _MAX_SHOWN:
        yield f"and {findings.count - _MAX_SHOWN:,} more"


def _line(finding: AuditFinding, lone: bool) -> str:
    where = ", ".join(_where(finding.place, lone))
    return f"{where}: {finding.text}" if where else finding.text


def _where(place: InputPlace, lone: bool) -> Iterator[str]:
    if place.file and not lone:
        yield place.file
    if place.line:
        yield f"line {place.line}"
    if place.conversation and (place.span or place.message is not None):
        yield f"conversation {place.conversation:.80}"
    if place.span:
        yield f"trace {place.trace:.40}, span {place.span:.40}"
    if place.message is not None:
        yield f"messages[{place.message}]"


def _coverage(found: Results) -> Iterator[str]:
    violated = {finding.rule for finding in found.violations.kept}
    for rule, why in _NEEDS.items():
        if rule not in violated and (calls := found.checked[rule]):
            yield f"no fault   {rule}, in the {plural(calls, 'call')} on record"
        elif rule not in violated:
            yield f"not shown  {rule}: {why}"
    others = [RULES[id] for id in _not_shown(found) if id not in _NEEDS]
    musts = [rule.id for rule in others if rule.level is Level.MUST]
    names = f"{', '.join(musts)}, and {plural(len(others) - len(musts), 'SHOULD')}"
    text = f"not shown  by this kind of data, but tested by `harnesscheck verify`: {names}"
    yield from textwrap.wrap(text, 100, subsequent_indent=" " * 11, break_on_hyphens=False)
    yield from (f"note: {gap}" for gap in _gaps(found))
    nouns = ("span", "conversation", "tool run", "tool call")
    yield ", ".join(plural(found.counts[noun], noun) for noun in nouns if found.counts[noun])


def _not_shown(found: Results) -> list[str]:
    judged = {*+found.checked, *(finding.rule for finding in found.violations.kept)}
    return [id for id in RULES if id.startswith("agent.") and id not in judged]


def _gaps(found: Results) -> Iterator[str]:
    return (_GAPS[noun].format(plural(count, noun)) for noun, count in (+found.gaps).items())


def _verdict(found: Results) -> str:
    suspects = plural(found.suspects.count, "suspect")
    if found.violations.count:
        beside = f", and {suspects}" if found.suspects.count else ""
        return f"failed: {plural(found.violations.count, 'violation')}{beside}"
    if found.unread.count:
        return f"incomplete: no violation in what was read, but {found.unread.count:,} not read"
    beside = f"; {suspects} to look into" if found.suspects.count else ""
    if not found.counts["conversation"]:
        logs = "this log" if found.counts["log"] == 1 else "these logs"
        return f"passed: by {logs}, no refused call ran, and no rule is broken{beside}"
    if not found.checked.total():
        return f"nothing to judge: there is no evidence here for any rule{beside}"
    return f"passed: no violation in what these files show{beside}"
