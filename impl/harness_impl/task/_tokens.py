"""Text as tokens, for the three overlap metrics.

In a script that does not put spaces between its words, each character is a token.
"""

import re
import unicodedata
from collections.abc import Callable

_UNSPACED = re.compile(
    "[\u0e00-\u109f"  # Thai, Lao, Tibetan, Myanmar
    "\u1780-\u17ff"  # Khmer
    "\u2e80-\ua4cf\uf900-\ufaff\U00020000-\U0003ffff"  # Han, kana, Yi
    "\uac00-\ud7af"  # Hangul, which joins its particles to the word
    "\uff66-\uff9f]"  # half-width kana
)
_VARIATION_SELECTORS = range(0xFE00, 0xFE10)
_SIGNED = re.compile(r"(?:-\.?|\.)\d")


class _Table(dict[int, str]):
    """A table for `str.translate` that fills itself as characters come."""

    def __init__(self, replace: Callable[[str], str]) -> None:
        self._replace = replace

    def __missing__(self, code: int) -> str:
        self[code] = self._replace(chr(code))
        return self[code]


def _is_punctuation(char: str) -> bool:
    return unicodedata.category(char).startswith("P")


def _spaced(char: str) -> str:
    foreign_mark = _is_punctuation(char) and char > "\u036f" and not "\u2000" <= char <= "\u206f"
    return f" {char} " if foreign_mark or _UNSPACED.match(char) else char


def _word_character(char: str) -> str:
    is_mark = unicodedata.category(char).startswith("M") and ord(char) not in _VARIATION_SELECTORS
    return _spaced(char) if char.isalpha() or char.isdecimal() or is_mark else " "


_SPACED, _WORDS = _Table(_spaced), _Table(_word_character)


def spaced(text: str) -> str:
    """`text` with spaces where a tokeniser made for English needs them. English is left alone."""
    return unicodedata.normalize("NFC", text).translate(_SPACED)


def words(text: str) -> list[str]:
    """Runs of letters and digits, in lower case: ROUGE's tokens, widened to every script."""
    return unicodedata.normalize("NFC", text.lower()).translate(_WORDS).split()


def terms(text: str) -> list[str]:
    """What stands between spaces, in lower case, less outer punctuation. `-3.5` stays whole."""
    return [term for chunk in spaced(text.lower()).split() if (term := _trimmed(chunk))]


def _trimmed(chunk: str) -> str:
    start, end = 0, len(chunk)
    while start < end and _is_punctuation(chunk[start]) and not _SIGNED.match(chunk, start):
        start += 1
    while start < end and _is_punctuation(chunk[end - 1]):
        end -= 1
    return chunk[start:end]
