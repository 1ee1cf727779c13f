"""Finds secrets in a text: whole, escaped, or in the pieces that a cut has left."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias
from urllib.parse import quote, quote_plus

from harness_impl._log._escapes import HALF, Span, Unescaped
from harness_impl.gate._tokens import MARK as TRUNCATED

Secret: TypeAlias = str | re.Pattern[str]

_PIECE = 8  # characters: shorter pieces turn up by chance
_LAYERS = 4  # of escapes, as in the repr of JSON text inside JSON text
_HALF_AN_ESCAPE = re.compile(rf"[\ud800-\udbff]?(?:\\{HALF})?\Z")
_LONGEST_ESCAPE = 10


class Secrets:
    def __init__(self, secrets: Iterable[Secret]) -> None:
        if isinstance(secrets, str | re.Pattern):
            raise TypeError("redact must be a list of secrets, not one secret")
        if isinstance(secrets, Mapping):  # its names would be hidden, and its values not
            raise TypeError("redact must be a list of secrets, not a mapping; pass its values")
        self._literals: set[str] = set()
        self._patterns: list[re.Pattern[str]] = []
        for secret in secrets:  # an error must not quote one
            if isinstance(secret, str) and secret.strip():
                self._literals |= _spellings(secret.strip())  # one read from a file ends in "\n"
            elif isinstance(secret, re.Pattern) and isinstance(secret.pattern, str):
                self._patterns.append(secret)
            else:
                raise ValueError("a secret must be text that is not empty, or a compiled pattern")
        self._patterns += [re.compile(re.escape(literal)) for literal in self._literals]
        self._pieces = {piece for literal in self._literals for piece in _pieces(literal)}

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def spans(self, text: str, pieces: bool = False, layers: int = _LAYERS) -> Iterator[Span]:
        """`pieces` is for an error's text, which may quote a value with any part left out."""
        yield from (m.span() for pattern in self._patterns for m in pattern.finditer(text) if m[0])
        yield from self._before_cuts(text)
        if pieces and self._pieces:
            found = (at for at, piece in enumerate(_pieces(text)) if piece in self._pieces)
            yield from ((at, at + _PIECE) for at in found)
        if layers and "\\" in text and (plain := Unescaped(text)).text != text:
            yield from map(plain.source_of, self.spans(plain.text, pieces, layers - 1))

    def _before_cuts(self, text: str) -> Iterator[Span]:
        """The start of a secret, up to a mark of truncation."""
        for mark in re.finditer(re.escape(TRUNCATED), text):
            cut = mark.start()
            half = _HALF_AN_ESCAPE.search(text, max(cut - _LONGEST_ESCAPE, 0), cut)
            yield from (
                (end - length, cut)
                for end in {cut, half.start() if half else cut}
                for literal in self._literals
                for length in range(1, len(literal))
                if text.endswith(literal[:length], 0, end)
            )


def _spellings(secret: str) -> set[str]:
    """As it is, as it stands in a URL, and as its bytes read in their repr."""
    data = secret.encode(errors="surrogatepass")
    return {secret, quote(data), quote(data, safe=""), quote_plus(data), data.decode("latin-1")}


def _pieces(text: str) -> Iterator[str]:
    return (text[at : at + _PIECE] for at in range(len(text) - _PIECE + 1))
