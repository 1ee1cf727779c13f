"""Tells by its content what a file holds, and hands each part to its reader."""

import json
import re
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from typing import BinaryIO, Protocol

from harness_impl._log._format import LINES
from harness_spec import Json
from harnesscheck._audit import files, transcripts
from harnesscheck._audit.json_stream import Damage, JsonStream
from harnesscheck._audit.results import Findings, InputPlace, Results
from harnesscheck._audit.traces import conventions, formats
from harnesscheck._audit.traces.collector import Groups, conversations
from harnesscheck._audit.traces.judge import TraceJudge
from harnesscheck._core.errors import UsageError
from harnesscheck._dialects.history import Malformed, member

_HEADER = re.compile(r'\A\s*\{"format": ?\d+, ?"type|"type": ?"header"')
_MAX_DAMAGE_UNRECOGNISED = 100_000  # lines, after which a file is taken for some other kind


class LogAudit(Protocol):
    def __call__(self, file: BinaryIO, name: str, found: Results, /) -> None: ...


def audit(
    paths: Sequence[str],
    idempotent: Collection[str],
    audit_log: LogAudit,
    progress: Callable[[str], object],
) -> Results:
    found = Results()
    try:
        with closing(Groups()) as traces, closing(Groups()) as named:
            reading = _Reading(idempotent, audit_log, progress, found, traces)
            for path, by_name in files.expand(paths):
                reading.file(path, by_name)
            judge = TraceJudge(reading.files, idempotent, found)
            for number, spans in enumerate(conversations(traces, named)):
                judge.conversation(spans)
                if number % 100 == 0:
                    progress(f"judging: {number:,} conversations")
    except files.Unreadable as error:
        raise UsageError(str(error)) from None
    except sqlite3.OperationalError as error:
        raise UsageError(f"cannot sort the spans in a temporary file: {error}") from None
    if not found.unread.count and not (found.counts["conversation"] or found.counts["log"]):
        why = "no span is a tool's or a model's, under the GenAI conventions or OpenInference's"
        what = why if found.counts["span"] else "there is no log, trace or transcript"
        found.unread.add(InputPlace(", ".join(paths), 0), what)
    return found


class _Reading:
    def __init__(
        self,
        idempotent: Collection[str],
        audit_log: LogAudit,
        progress: Callable[[str], object],
        found: Results,
        traces: Groups,
    ) -> None:
        self._idempotent, self._audit_log, self._progress = idempotent, audit_log, progress
        self._found, self._traces = found, traces
        self.files: list[str] = []
        self._damage = Findings()  # in this file
        self._messages: list[Json] = []  # of a file that has one message on each line
        self._messages_line = 0

    def file(self, path: str, named: bool) -> None:
        self.files.append(path)
        self._damage = Findings()
        try:
            with files.opened(path) as content:
                foreign = self._content(path, content)
        except files.Unreadable as error:
            foreign = str(error)
        else:
            if content.failure:
                self._found.unread.add(InputPlace(path, 0), content.failure)
        if foreign and (named or files.may_hold_data(path, foreign)):
            self._found.unread.add(InputPlace(path, 0), foreign)
        elif foreign:
            self._found.notes.add(InputPlace(path, 0), f"left out: {foreign}")
        else:
            self._found.unread.extend(self._damage)

    def _content(self, path: str, content: files.Content) -> str:
        """Why the file is none of ours, if it is not."""
        encoding = json.detect_encoding(content.head)
        if _begins_a_log(content.head.decode(encoding, "replace")):
            self._audit_log(files.as_file(content.chunks()), path, self._found)
            return ""
        stream = JsonStream(content.chunks(), encoding, formats.LISTS.__contains__, _stands_alone)
        values, first, known, line = iter(stream), None, False, 0
        for line, value in values:
            if not known and _is_record(value):
                self._audit_log(files.as_file(_unindented(stream, line, values)), path, self._found)
                return ""
            known |= self._value(line, value)
            if not known:
                first = first if first is not None or isinstance(value, Damage) else value
                if self._damage.count > _MAX_DAMAGE_UNRECOGNISED:
                    break
            self._progress(f"reading {path}: {content.size >> 20:,} MiB")
        self._end_messages()
        if known or not line:
            return "" if known or content.failure else "it is empty"
        if first is None and (damage := self._damage.kept) and files.looks_like_json(content.head):
            return (
                f"the JSON that begins on line {damage[0].place.line} is damaged: {damage[0].text}"
            )
        guess = files.seems_to_be(content.head, first)
        return f"not a log, a trace or a transcript; it seems to be {guess}"

    def _value(self, line: int, value: Json | Damage) -> bool:
        """Whether it is of a kind that we read."""
        if isinstance(value, Damage):
            self._end_messages()  # the lost line may have held a call or a result
            self._damaged(line, value.reason)
        elif formats.holds_spans(value):
            self._spans(line, value)
            return True
        elif (entries := transcripts.entries_of(value)) is not None:
            self._transcript(line, value, entries)
            return True
        elif transcripts.is_message(value):
            self._messages_line = self._messages_line or line
            self._messages.append(value)
            return True
        elif isinstance(value, list) and any(map(_stands_alone, value)):
            return any([self._value(line, item) for item in value])  # noqa: C419 - read them all
        elif value not in ({}, []):
            self._end_messages()
            self._damaged(line, "neither a span nor a conversation")
        return False

    def _spans(self, line: int, value: Json) -> None:
        file, count = len(self.files) - 1, 0
        for count, body in enumerate(formats.spans_in(value), 1):
            try:
                span = formats.exported(body)
                self._traces.add(span.trace, conventions.read(span, file, line, self._idempotent))
            except formats.MISSHAPEN as error:
                fault = f"it has no {error}" if isinstance(error, KeyError) else f"{error!s:.100}"
                self._damaged(line, f"damaged in span {count} ({fault})")
        self._found.counts["span"] += count

    def _transcript(self, line: int, value: Json, entries: Sequence[Json]) -> None:
        place = InputPlace(self.files[-1], line)
        try:
            transcripts.audit(value, entries, place, self._idempotent, self._found)
        except (Malformed, RecursionError) as error:
            self._damaged(line, f"no history that can be read: {error}")

    def _end_messages(self) -> None:
        if self._messages:
            self._transcript(self._messages_line, None, self._messages)
            self._messages, self._messages_line = [], 0

    def _damaged(self, line: int, text: str) -> None:
        self._damage.add(InputPlace(self.files[-1], line), text)


def _stands_alone(value: Json) -> bool:
    return formats.holds_spans(value) or transcripts.entries_of(value) is not None


def _is_record(value: Json | Damage) -> bool:
    return isinstance(value, dict) and str(member(value, "type")) in LINES


def _begins_a_log(head: str) -> bool:
    """The log's own reader names its damage best, so it gets a log whose header is damaged too."""
    line = head.lstrip().partition("\n")[0]
    with suppress(ValueError, RecursionError):
        return _is_record(json.loads(line))
    return _HEADER.search(line, 0, 4096) is not None


def _unindented(
    stream: JsonStream, first: int, rest: Iterator[tuple[int, Json | Damage]]
) -> Iterator[bytes]:
    """A log that has been indented, with each record on the line where it began."""
    at = 1
    for line, value in chain([(first, None)], rest):
        text = "damaged" if isinstance(value, Damage) else re.sub(r"[\r\n]", "", stream.source)
        yield ("\n" * (line - at) + text + "\n").encode()
        at = line + 1
