"""A text with one layer of encoding taken off, and the way back to places in the original."""

import base64
import html
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from typing import TypeAlias

from harness_impl.gate._tokens import MARK as TRUNCATED

Span: TypeAlias = tuple[int, int]

HALF = "(?:[xuU][0-9a-fA-F]{0,7})?"  # what a cut may leave of an escape, after its backslash

_HEX = "[0-9a-fA-F]"
_FORMS = r"(?P<pair>u[dD][89abAB]HH\\u[dD][c-fC-F]HH)|(?P<code>xHH|uHHHH|U00(?:0H|10)HHHH)|."
_BACKSLASH = re.compile(rf"\\(?!{HALF}{re.escape(TRUNCATED)})(?:{_FORMS.replace('H', _HEX)})", re.S)
_NAMED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
# One character: as many bytes as its first announces in UTF-8, or else one byte by itself.
_PERCENT = re.compile(
    "%(?:[cd]H(?:T)|eH(?:T){2}|f[0-4](?:T){3}|HH)".replace("T", "%[89ab]H").replace("H", _HEX), re.I
)
_ENTITY = re.compile(rf"&(?:#[0-9]{{1,7}}|#[xX]{_HEX}{{1,6}}|[A-Za-z][A-Za-z0-9]{{1,31}});")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{12,}(?:\r?\n[A-Za-z0-9+/_-]{4,})*={0,2}")
_NOT_IN_TEXT = re.compile("[\0-\b\x0e-\x1f]")


class Decoded:
    def __init__(
        self, source: str, encoded: re.Pattern[str], decode: Callable[[re.Match[str]], str]
    ) -> None:
        self._decode = decode
        self._starts = [0]  # in `text`, of each stretch that was decoded
        self._ends = [(0, 0, 0)]  # its end there, and its start and end in the source
        self.text = encoded.sub(self._note, source)

    def source_of(self, span: Span) -> Span:
        """A span that touches a decoded stretch takes in all that the stretch came from."""
        return self._source_of_character(span[0])[0], self._source_of_character(span[1] - 1)[1]

    def _source_of_character(self, at: int) -> Span:
        end, source_start, source_end = self._ends[bisect_right(self._starts, at) - 1]
        if at < end:
            return source_start, source_end
        return source_end + at - end, source_end + at - end + 1

    def _note(self, found: re.Match[str]) -> str:
        plain = self._decode(found)
        if plain != found[0]:
            end, _, source_end = self._ends[-1]
            self._starts.append(end + found.start() - source_end)
            self._ends.append((self._starts[-1] + len(plain), *found.span()))
        return plain


def decodings(text: str) -> Iterator[Decoded]:
    """One for each encoding that the text may be in. Undoing two at once could spoil a secret."""
    for encoded, decode in _ENCODINGS:
        if (decoded := Decoded(text, encoded, decode)).text != text:
            yield decoded


def _unescape(escape: re.Match[str]) -> str:
    """JSON's escapes, a repr's or a pattern's."""
    if escape["pair"]:
        return str(json.loads(f'"{escape[0]}"'))
    if escape["code"]:
        return chr(int(escape[0][2:], 16))
    return _NAMED.get(escape[0][1], escape[0][1])


def _unquote(escape: re.Match[str]) -> str:
    data = bytes.fromhex(escape[0].replace("%", ""))
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return data.decode("latin-1")


def _from_base64(run: re.Match[str]) -> str:
    """Most runs of letters are no base64, and only one that gives text is taken for it."""
    try:
        plain = base64.urlsafe_b64decode(f"{run[0]}===").decode()
    except ValueError:
        return run[0]
    return run[0] if _NOT_IN_TEXT.search(plain) else plain


_ENCODINGS: tuple[tuple[re.Pattern[str], Callable[[re.Match[str]], str]], ...] = (
    (_BACKSLASH, _unescape),
    (_PERCENT, _unquote),
    (_ENTITY, lambda entity: html.unescape(entity[0])),
    (_BASE64, _from_base64),
)
