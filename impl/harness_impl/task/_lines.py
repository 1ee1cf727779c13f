"""A stream of bytes as numbered lines of text, however it was saved, in bounded memory."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Protocol

from harness_impl.task._forms import ESCAPE_WIDE, encoding_of, wrong_form
from harness_spec.task import Fault
from harness_spec.task._line import unreadable

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

MAX_LINE = 16_000_000  # characters
_HEAD = 1 << 20  # bytes from which the form of a file is judged

_LEGACY_BYTE = re.compile("[\udc80-\udcfd]")  # 0xFE and 0xFF by themselves speak of damage

EMPTY = unreadable("the file is empty", "write one JSON object on each line")


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True, slots=True)
class Problem:
    """A fault and its line. A cause that several lines share is told once, the rest in `also`."""

    line: int
    fault: Fault
    also: tuple[int, ...] = ()


def numbered_lines(stream: Readable) -> Iterator[tuple[int, str | Fault]]:
    """Each line that is not blank. A file that is not JSON Lines gives one fault and no more."""
    text = _open(stream)
    if isinstance(text, Fault):
        yield 1, text
        return
    empty = True
    for number, line in enumerate(iter(partial(text.readline, MAX_LINE + 2), ""), 1):
        if len(line) > MAX_LINE and len(line.rstrip("\r\n")) > MAX_LINE:
            yield number, _too_long(line)
            while len(line) == MAX_LINE + 2 and line[-1] != text.line_end:
                line = text.readline(MAX_LINE + 2)
        elif line[0] == "{" or (line := line.lstrip("\ufeff")).strip():  # a mark, even mid-file
            yield number, line
        else:
            continue
        empty = False
    if empty:
        yield 1, EMPTY


class LegacyLines:
    """Gathers the lines that are in a legacy encoding, so that their one cause is told once."""

    def __init__(self) -> None:
        self._first: Problem | None = None
        self._others: list[int] = []

    def claims(self, number: int, line: str | Fault, fault: Fault) -> bool:
        if isinstance(line, Fault) or line.isascii() or not line.lstrip().startswith("{"):
            return False
        if not _LEGACY_BYTE.search(line):
            return False
        if self._first is None:
            self._first = Problem(number, fault)
        else:
            self._others.append(number)
        return True

    def problems(self) -> Iterator[Problem]:
        if self._first and self._others:
            fault = unreadable(
                f"{len(self._others) + 1:,} lines are not UTF-8, of which this is the first",
                "the file seems to be in a legacy encoding, such as Windows-1252, GBK or "
                "Shift JIS: save it as UTF-8",
            )
            yield Problem(self._first.line, fault, tuple(self._others))
        elif self._first:
            yield self._first


class _Text(io.TextIOWrapper):
    line_end = "\n"


class _Rejoined(io.RawIOBase):
    """A stream with its head put back, since a pipe cannot be rewound."""

    def __init__(self, head: bytes, rest: Readable) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        view = memoryview(buffer)
        data = self._head.read(len(view)) or self._rest.read(len(view))
        view[: len(data)] = data
        return len(data)


def _open(stream: Readable) -> _Text | Fault:
    head = bytearray()
    while len(head) < _HEAD and (more := stream.read(_HEAD - len(head))):
        head += more
    whole, start = len(head) < _HEAD, bytes(head)
    encoding = encoding_of(start)
    errors = "surrogateescape" if encoding == "utf-8" else ESCAPE_WIDE
    sample = start.decode(encoding, errors).lstrip("\ufeff")
    if fault := wrong_form(start, sample, whole):
        return fault
    line_end = "\r" if "\r" in sample[:-1] and "\n" not in sample.rstrip() else "\n"
    raw = _Rejoined(start, io.BytesIO() if whole else stream)  # a terminal ends only once
    text = _Text(io.BufferedReader(raw, 1 << 16), encoding, errors, line_end)
    text.line_end = line_end
    return text


def _too_long(line: str) -> Fault:
    array = line.lstrip("\ufeff \t").startswith("[")
    return unreadable(
        f"the line is longer than the limit of {MAX_LINE:,} characters",
        "it seems to be a JSON array; write one object a line: jq -c '.[]' FILE"
        if array
        else "write one object on each line, and keep bulky data outside the file",
    )
