"""A text with one layer of backslash escapes taken off: JSON's, a repr's or a pattern's."""

import json
import re
from bisect import bisect_left
from typing import TypeAlias

from harness_impl.gate._tokens import MARK as TRUNCATED

Span: TypeAlias = tuple[int, int]

_FORMS = r"(?P<pair>u[dD][89abAB]HH\\u[dD][c-fC-F]HH)|(?P<code>xHH|uHHHH|U00(?:0H|10)HHHH)|."
HALF = "(?:[xuU][0-9a-fA-F]{0,7})?"  # what a cut may leave of an escape, after its backslash
_NOT_CUT = f"(?!{HALF}{re.escape(TRUNCATED)})"
_ESCAPE = re.compile(rf"\\{_NOT_CUT}(?:{_FORMS.replace('H', '[0-9a-fA-F]')})", re.DOTALL)
_NAMED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}


class Unescaped:
    def __init__(self, source: str) -> None:
        self._places: list[int] = []  # in `text`, of each character that was an escape
        self._saved = [0]  # how much shorter the first n escapes have made it
        self.text = _ESCAPE.sub(self._note, source)

    def source_of(self, span: Span) -> Span:
        start, end = (at + self._saved[bisect_left(self._places, at)] for at in span)
        return start, end

    def _note(self, escape: re.Match[str]) -> str:
        self._places.append(escape.start() - self._saved[-1])
        self._saved.append(self._saved[-1] + len(escape[0]) - 1)
        if escape["pair"]:
            return str(json.loads(f'"{escape[0]}"'))
        if escape["code"]:
            return chr(int(escape[0][2:], 16))
        return _NAMED.get(escape[0][1], escape[0][1])
