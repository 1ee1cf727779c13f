r"""Deny patterns: read as Python's `re` reads them, and run by RE2 in linear time.

The two libraries accept much the same syntax and differ in what it means. In RE2, `\b`, `\w`, `\d`
and `\s` know only ASCII, `$` does not match before a final newline, and `a{,3}` is literal text.
Each difference lets a forbidden call through. So RE2 never reads such a pattern itself: it gets
the structure that Python's parser found, with each character test spelled out as a plain set.

That is enough for nearly all ASCII text. Any other is first recoded, three characters for one.
The middle one stands for all the characters that the pattern cannot tell apart, which keeps the
sets small. The outer two are all that RE2's assertions see: a letter beside a word character, a
newline where `^` or `$` may match, and otherwise a space.
"""

import logging
import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TypeAlias

import re2

from harness_impl.gate._pattern_syntax import Parsed, Unsupported, parse, runs_of

Finder: TypeAlias = Callable[[str], bool]

_POSIX_CLASS = re.compile(r"(?<!\\)\[[^\]]*\[:\^?[a-z]+:\]")  # as in [[:digit:]]
_ASCII_IN_RE2 = re.compile(r"(?<!\\)(?:\\\\)*\\[bBdDsSwW]")
_FIRST_CODE = 0x10000
_NOTHING = r"[^\x00-\x{10ffff}]"
_logger = logging.getLogger("harness_impl")


@lru_cache(1024)
def finder(pattern: str) -> Finder:
    """A linear-time test for `pattern` anywhere in a text. Raises ValueError, with the reason."""
    try:
        parsed = _in_pythons_syntax(pattern)
        return _as_in_python(parsed) if parsed else _as_in_re2(pattern)
    except Unsupported as error:
        raise ValueError(f"bad pattern {pattern!r:.100}: {error}") from None


def _in_pythons_syntax(pattern: str) -> Parsed | None:
    if _POSIX_CLASS.search(pattern):  # Python would take it for a set and a bracket, and warn
        return None
    try:
        return parse(pattern)
    except (re.error, ValueError, OverflowError, RecursionError):
        return None


def _as_in_re2(pattern: str) -> Finder:
    r"""For syntax that only RE2 has, such as `\pL`."""
    found_in = _compile(pattern)
    if _ASCII_IN_RE2.search(pattern):
        _logger.warning(
            r"the pattern %.100r is in RE2's own syntax, so its \b, \d, \s and \w know only ASCII",
            pattern,
        )
    return found_in


def _as_in_python(parsed: Parsed) -> Finder:
    in_ascii = _compile(parsed.spell(_ascii_set, end=r"\z"))
    # Sorting all of Unicode takes a moment, and many gates never need it.
    recoded = cache(lambda: _Recoded(parsed))

    def found_in(text: str) -> bool:
        if text.isascii() and not (parsed.has_end and text.endswith("\n")):
            return in_ascii(text)
        return recoded().found_in(text)

    return found_in


@lru_cache(1024)
def _ascii_set(test: str) -> str:
    return _set([code for code in range(128) if re.match(test, chr(code))])


def _set(codes: list[int]) -> str:
    return "[" + "".join(rf"\x{{{code:x}}}" for code in codes) + "]" if codes else _NOTHING


class _Recoded:
    def __init__(self, parsed: Parsed) -> None:
        self._parsed = parsed
        tests = {*parsed.tests, parsed.word, r"\n"}
        # No test changes its answer between one of these code points and the next.
        self._edges = sorted({0, *(edge for test in tests for edge in runs_of(test))})
        passed: dict[int, list[str]] = {edge: [] for edge in self._edges}
        for test in tests:
            runs = runs_of(test)
            for start, end in zip(runs[::2], runs[1::2], strict=True):
                for edge in self._edges[self._place(start) : self._place(end)]:
                    passed[edge].append(test)
        codes: dict[tuple[str, ...], int] = {}
        self._triples = []
        for kind in map(tuple, passed.values()):
            code = codes.setdefault(kind, _FIRST_CODE + len(codes))
            self._triples.append(self._triple(kind, chr(code)))
        sets = {test: _set([codes[kind] for kind in codes if test in kind]) for test in tests}
        body = parsed.spell(lambda test: rf"(?:\C{sets[test]}\C)", end="(?m:$)")
        self._found_in = _compile(rf"\A(?:\C.\C)*?{body}", memory=256 << 20)

    def found_in(self, text: str) -> bool:
        table = {code: self._triples[self._place(code)] for code in map(ord, set(text))}
        recoded = text.translate(table)
        if text.endswith("\n"):
            recoded = f"{recoded[:-3]}\n{recoded[-2:]}"
        return self._found_in(recoded)

    def _place(self, code: int) -> int:
        return bisect_right(self._edges, code) - 1

    def _triple(self, kind: tuple[str, ...], middle: str) -> str:
        if r"\n" in kind:
            return ("\n" if self._parsed.has_line_end else " ") + f"{middle}\n"
        return f"w{middle}w" if self._parsed.word in kind else f" {middle} "


def _compile(source: str, memory: int = 8 << 20) -> Finder:
    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = memory
    try:
        compiled = re2.compile(_utf8(source), options)
    except re2.error as error:
        cause = error.args[0]
        said = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise Unsupported(f"{said:.200}") from None
    return lambda text: compiled.search(_utf8(text)) is not None


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")  # JSON can carry half a surrogate pair
