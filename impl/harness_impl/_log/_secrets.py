"""Finds secrets in a text: as they are, in its decoded forms, or in the pieces that a cut left.

- A secret is found under backslash escapes, percent-encoding, HTML entities and base64 of text, up
  to six layers in any order.
- One given as text is found whatever its line ends and indentation. From 16 characters on, white
  space anywhere in it is ignored, and each of its lines of 32 characters or more is a secret too.
- A result or an error is searched before it is truncated, so what the cut leaves of a secret goes.
  In an error's text, any 8 characters in a row of a secret, or of a recent match, are replaced.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from harness_impl._log._escapes import HALF, Decoded, Span, decodings
from harness_impl.gate._tokens import MARK as TRUNCATED

Secret: TypeAlias = str | re.Pattern[str]

_PIECE = 8  # characters: shorter pieces turn up by chance
_LONG = 16  # characters: a secret this long is itself wherever lines or groups are broken
_LAYERS = 6  # of encodings, as in the repr of JSON text that holds a URL inside a URL
_REMEMBERED = 256  # matches of patterns, whose pieces an error may quote
_HALF_AN_ESCAPE = re.compile(rf"[\ud800-\udbff]?(?:\\{HALF}|(?:%[89a-fA-F]\w)*(?:%\w?)?)\Z")
_LONGEST_ESCAPE = 12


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
                self._literals |= _with_its_parts(secret.strip())  # one from a file ends in "\n"
            elif isinstance(secret, re.Pattern) and isinstance(secret.pattern, str):
                self._patterns.append(secret)
            else:
                raise ValueError("a secret must be text that is not empty, or a compiled pattern")
        self._literal_patterns = [_however_spaced(literal) for literal in self._literals]
        self._pieces = {piece for literal in self._literals for piece in _pieces(literal)}
        self._matched: dict[str, None] = {}  # an ordered set, the latest last

    def __bool__(self) -> bool:
        return bool(self._patterns or self._literals)

    def spans(self, text: str, pieces: bool = False) -> Iterator[Span]:
        """`pieces` is for an error's text, which may quote a value with any part left out."""
        wanted = self._pieces.union(*map(_pieces, self._matched)) if pieces else set()
        for form, layers in _forms(text):
            for span in self._plain_spans(form, wanted):
                for layer in reversed(layers):
                    span = layer.source_of(span)
                yield span

    def _plain_spans(self, text: str, pieces: set[str]) -> Iterator[Span]:
        for pattern in self._literal_patterns:
            yield from (found.span() for found in pattern.finditer(text))
        # In a form's fields a plus stands for a space.
        for form in {text, text.replace("+", " ")} if self._patterns else ():
            for found in (m for pattern in self._patterns for m in pattern.finditer(form) if m[0]):
                self._remember(found[0])
                yield found.span()
        yield from self._before_cuts(text)
        if pieces:
            starts = (at for at, piece in enumerate(_pieces(text)) if piece in pieces)
            yield from ((at, at + _PIECE) for at in starts)

    def _remember(self, match: str) -> None:
        self._matched.pop(match, None)
        self._matched[match] = None
        if len(self._matched) > _REMEMBERED:
            del self._matched[next(iter(self._matched))]

    def _before_cuts(self, text: str) -> Iterator[Span]:
        """The start of a secret, up to a mark of truncation, in a text that came already cut."""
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


def _forms(text: str) -> Iterator[tuple[str, tuple[Decoded, ...]]]:
    """The text and all that it decodes to, each once, with the layers that were taken off."""
    seen = {text}
    waiting: deque[tuple[str, tuple[Decoded, ...]]] = deque([(text, ())])
    while waiting:
        form, layers = waiting.popleft()
        yield form, layers
        for decoded in decodings(form) if len(layers) < _LAYERS else ():
            if decoded.text not in seen:
                seen.add(decoded.text)
                waiting.append((decoded.text, (*layers, decoded)))


def _with_its_parts(secret: str) -> set[str]:
    """Its bytes too, as their repr decodes; and its long lines, since each may get a prefix."""
    lines = {line for line in map(str.strip, secret.splitlines()) if len(line) >= 2 * _LONG}
    return {secret, secret.encode(errors="surrogatepass").decode("latin-1"), *lines}


def _however_spaced(literal: str) -> re.Pattern[str]:
    """Line ends and indentation change as a key is passed on, and a form writes a space as +."""
    words = literal.split()
    if sum(map(len, words)) < _LONG:
        return re.compile(r"[\s+]+".join(map(re.escape, words)))
    return re.compile(r"[\s+]*".join(r"\s*".join(map(re.escape, word)) for word in words))


def _pieces(text: str) -> Iterator[str]:
    return (text[at : at + _PIECE] for at in range(len(text) - _PIECE + 1))
