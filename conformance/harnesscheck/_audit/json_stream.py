"""Reads JSON values one after another, however they are laid out, without holding the file.

A value that fits the window is parsed whole. A larger one is opened, and its lists are read an
element at a time. After damage, reading goes on at the next line that begins a value.
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from harness_spec import Json

WINDOW = 2**21  # characters
MAX_VALUE = 2**26  # of one span or conversation

_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")  # files joined by `cat` keep their byte-order marks
_LONGEST_TOKEN = 12  # an error this close to the buffer's end may only mean that more is to come


class Damage(NamedTuple):
    reason: str


class _Damaged(Exception):
    pass


class _TooLarge(Exception):
    pass


class JsonStream:
    """`opens(key)`: whether the list under this key may be given out an element at a time.
    `stands_alone(element)`: the same for an element of a list that has no key."""

    def __init__(
        self,
        chunks: Iterator[bytes],
        encoding: str,
        opens: Callable[[str], bool],
        stands_alone: Callable[[Json], bool],
    ) -> None:
        self._chunks = codecs.iterdecode(chunks, encoding, errors="replace")
        self._opens, self._stands_alone = opens, stands_alone
        self._text, self._at, self._ended = "", 0, False
        self._line, self._counted = 1, 0  # the line at that offset
        self._began = 0
        self._opening = (0, "")  # the line and the first characters of the outermost value

    def __iter__(self) -> Iterator[tuple[int, Json | Damage]]:
        """Each value with its first line. An opened list comes as several values of one element."""
        while first := self._peek():
            indent = self._text[self._text.rfind("\n", 0, self._at) + 1 : self._at][:80]
            self._opening = self._line_here(), self._ahead()
            try:
                if first not in "{[":
                    raise _Damaged("not JSON")
                yield from self._values()
            except _Damaged as damage:
                line = self._opening[0]
                if not self._at_the_next_value():
                    line = self._line_here()
                    self._skip(indent if indent.isspace() else "")
                last = self._line_here() - 1
                lost = f"; reading goes on after line {last}" if last > line else ""
                yield line, Damage(f"{damage}{lost}")

    @property
    def source(self) -> str:
        """The text of the value last given."""
        return self._text[self._began : self._at]

    def _values(self) -> Iterator[tuple[int, Json]]:
        first, line = self._peek(), self._line_here()
        try:
            yield line, self._value(WINDOW)
            return
        except _TooLarge:
            pass
        if first == "[":
            rest: list[Json] = []
            size = 0
            for _ in self._elements("]"):
                for start, value in self._values():
                    if self._stands_alone(value):
                        yield start, value
                    elif (size := size + self._at - self._began) <= MAX_VALUE:
                        rest.append(value)
                    else:
                        raise _Damaged(_TOO_LARGE)
            if rest:
                yield line, rest
        elif first == "{":
            yield from self._members(line)
        else:
            yield line, self._whole()

    def _members(self, line: int) -> Iterator[tuple[int, Json]]:
        rest: dict[str, Json] = {}
        opened = False
        for _ in self._elements("}"):
            key = self._whole()
            if not isinstance(key, str) or not self._take(":"):
                raise _Damaged("not JSON (expected a key and a colon)")
            if self._opens(key) and self._peek() == "[":
                opened = True
                for _ in self._elements("]"):
                    yield from ((start, {key: [value]}) for start, value in self._values())
            else:
                rest[key] = self._whole()
        if not opened:
            yield line, rest

    def _elements(self, closer: str) -> Iterator[None]:
        self._at += 1
        while not self._take(closer):
            yield
            if not self._take(",") and self._peek() != closer:
                raise _Damaged("not JSON (expected a comma)" if self._peek() else "cut short")

    def _whole(self) -> Json:
        self._peek()
        try:
            return self._value(MAX_VALUE)
        except _TooLarge:
            raise _Damaged(_TOO_LARGE) from None

    def _value(self, limit: int) -> Json:
        if self._at_the_next_value():
            raise _Damaged("cut short")
        if len(self._text) - self._at < WINDOW // 2:  # a parse that fails at the end is wasted
            self._fill()
        while True:
            try:
                parsed: tuple[Json, int] = _DECODER.raw_decode(self._text, self._at)
                value, end = parsed
                if end < len(self._text) or self._ended:  # or a number might go on
                    self._began, self._at = self._at, end
                    return value
            except json.JSONDecodeError as error:
                margin = 0 if self._ended else _LONGEST_TOKEN
                at_end = error.pos >= len(self._text) - margin
                if not at_end and not error.msg.startswith("Unterminated string"):
                    raise _Damaged(self._complaint(error)) from None
                if self._ended:
                    raise _Damaged("cut short") from None
            except (RecursionError, ValueError) as error:
                reason = "nested too deep" if isinstance(error, RecursionError) else "a huge number"
                raise _Damaged(reason) from None
            if len(self._text) - self._at >= limit:
                raise _TooLarge
            self._fill()

    def _at_the_next_value(self) -> bool:
        """Whether a later line begins here as the outermost object did, which was thus cut off."""
        line, start = self._opening
        return self._line_here() > line and start.startswith('{"') and self._ahead() == start

    def _ahead(self) -> str:
        while len(self._text) - self._at < _LONGEST_TOKEN and not self._ended:
            self._fill()
        return self._text[self._at : self._at + _LONGEST_TOKEN]

    def _complaint(self, error: json.JSONDecodeError) -> str:
        line = self._line_here() + self._text.count("\n", self._at, error.pos)
        what = error.msg.removesuffix(" at")
        return f"not JSON ({what} at line {line})" if line > self._line else f"not JSON ({what})"

    def _skip(self, indent: str) -> None:
        """Go to the next line that opens a value, indented no further than the damaged one."""
        start = re.compile(rf"\n\ufeff?[ \t]{{0,{len(indent)}}}[{{\[]")
        while not (found := start.search(self._text, self._at)) and not self._ended:
            self._at = max(self._at, len(self._text) - len(indent) - 2)
            self._fill()
        self._at = found.start() + 1 if found else len(self._text)

    def _take(self, mark: str) -> bool:
        found = self._peek() == mark
        self._at += found
        return found

    def _peek(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or self._ended:
                return self._text[self._at : self._at + 1]
            self._fill()

    def _line_here(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def _fill(self) -> None:
        """Drop what has been read, and at least double the rest."""
        if self._ended:
            return
        self._line_here()
        pieces = [self._text[self._at :]]
        wanted = max(WINDOW, len(pieces[0]))
        for piece in self._chunks:
            pieces.append(piece)
            if (wanted := wanted - len(piece)) <= 0:
                break
        else:
            self._ended = True
        self._text, self._at, self._counted = "".join(pieces), 0, 0


_TOO_LARGE = f"too large: one span or conversation may take {MAX_VALUE // 2**20} MiB"
