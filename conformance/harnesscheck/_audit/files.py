"""Finds the files, opens them, and names those that hold nothing to audit."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain
from typing import BinaryIO

from harness_spec import Json

_CHUNK = 2**18
_DATA_NAME = re.compile(r"\.(json|ndjson|gz|zst|zip|pb|binpb|parquet)", re.IGNORECASE)
_EVIDENCE = re.compile(rb'(?<!\\)"(resourceSpans|spanId|span_id|role|policy)"\s*:')
_OUR_REPORT = "a report or a baseline of harnesscheck"
_BY_START = (
    (rb"PK\x03\x04", "a zip archive; unpack it"),
    (rb"\x28\xb5\x2f\xfd|BZh|\xfd7zXZ", "compressed, but not with gzip; unpack it"),
    (rb"(?s).{257}ustar", "a tar archive; unpack it"),
    (rb"SQLite format 3", "an SQLite database"),
    (rb"PAR1", "a Parquet file"),
    (rb"%PDF", "a PDF"),
    (rb"\x89PNG|\xff\xd8\xff|GIF8", "an image"),
    (rb"(?s)(\0...)?\n.{1,4}[\n\x12].{0,200}[\0-\x08\x12]", "OTLP in protobuf; export it as JSON"),
    (rb"[^\0]{0,1000}\0", "a binary file"),
    (rb"\W*<[!?a-zA-Z]", "HTML or XML"),
    (rb"\s*[\[{][\s\[{]*'", "Python's repr of a value; write it with json.dump"),
    (rb"[^\n]*([,;\t])[^\n]*\n[^\n]*\1", "a table, such as CSV"),
)
_BY_KEYS = (
    ({"resourceLogs"}, "OpenTelemetry logs, not spans"),
    ({"resourceMetrics"}, "OpenTelemetry metrics, not spans"),
    ({"resource_metrics"}, "OpenTelemetry metrics, not spans"),
    ({"resource_spans"}, "OTLP with protobuf's field names; OTLP JSON has them in camelCase"),
    ({"traceID"}, "a trace in Jaeger's own format; export it as OTLP JSON"),
    ({"traceId", "id"}, "a trace in Zipkin's format; export it as OTLP JSON"),
    ({"task_id"}, "a task file; see `harnesscheck tasks`"),
    ({"format", "steps"}, "a saved scenario; see `harnesscheck replay`"),
    ({"format"}, _OUR_REPORT),
    ({"choices"}, "one reply of a model, with no history"),
    ({"log"}, "an HTTP archive"),
)


class Unreadable(Exception):
    """The file cannot be opened, or read to its end."""


def expand(paths: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Each file once, and whether it was named itself and not found in a folder."""
    seen = set()
    for path in paths:
        for file in _within(path) if os.path.isdir(path) else [path]:
            if (real := os.path.realpath(file)) not in seen:
                seen.add(real)
                yield file, file == path


def _within(folder: str) -> Iterator[str]:
    unlisted: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=unlisted.append):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files = (os.path.join(parent, name) for name in sorted(names) if not name.startswith("."))
        yield from filter(os.path.isfile, files)
    if unlisted:
        raise Unreadable(f"cannot read the folder {unlisted[0].filename}: {unlisted[0].strerror}")


class Content:
    """A file's bytes, unpacked. If reading fails midway, what came before is still given."""

    def __init__(self, file: BinaryIO) -> None:
        self.failure = ""
        self.size = 0  # read so far
        self.head = self._start(self._read(file))
        if self.head.startswith(b"\x1f\x8b"):
            self.head = self._start(self._read(gzip.GzipFile(fileobj=as_file(self.chunks()))))

    def chunks(self) -> Iterator[bytes]:
        return chain([self.head], self._rest)

    def _start(self, chunks: Iterator[bytes]) -> bytes:
        """Enough to tell the kind of file by, without waiting for more of a pipe than that."""
        self._rest, head = chunks, b""
        for chunk in chunks:
            head += chunk
            if len(head) >= _CHUNK or b"\n" in head.lstrip():
                break
        return head

    def _read(self, file: BinaryIO | gzip.GzipFile) -> Iterator[bytes]:
        try:
            while chunk := getattr(file, "read1", file.read)(_CHUNK):
                self.size += len(chunk)
                yield chunk
        except (OSError, EOFError, zlib.error) as error:
            self.failure = f"cannot be read to its end: {error}"


@contextmanager
def opened(path: str) -> Iterator[Content]:
    try:
        file = nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise Unreadable(f"cannot read the log or trace: {error.strerror}") from None
    with file as stream:
        yield Content(stream)


class _Raw(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def as_file(chunks: Iterator[bytes]) -> BinaryIO:
    return io.BufferedReader(_Raw(chunks))


def may_hold_data(path: str, complaint: str) -> bool:
    """A folder may also hold a README, or the report of the last audit."""
    return bool(_DATA_NAME.search(os.path.basename(path))) and not complaint.endswith(_OUR_REPORT)


def holds_evidence(path: str) -> bool:
    with suppress(Unreadable), opened(path) if os.path.isfile(path) else nullcontext() as content:
        return content is not None and _EVIDENCE.search(content.head) is not None
    return False


def looks_like_json(head: bytes) -> bool:
    return re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*)*\{\s*"', head) is not None


def seems_to_be(head: bytes, value: Json) -> str:
    """`value` is the file's first JSON value, if it has one."""
    if isinstance(value, dict) and isinstance(value.get("data"), list) and value["data"]:
        value = value["data"]
    while isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict):
        known = (what for keys, what in _BY_KEYS if keys <= value.keys())
        return next(known, f"JSON with the keys {', '.join(list(value)[:6]) or '(none)':.120}")
    guesses = (what for start, what in _BY_START if re.match(start, head[:4096]))
    return next(guesses, "plain text") if value is None else "a JSON list of plain values"
