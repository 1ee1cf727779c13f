"""A pattern as Python's own parser reads it, written out again in RE2's syntax.

`re._parser` is not a public module, but no other parser is sure to agree with `re`. Whatever it
gives that is not known here is refused.
"""

import re
import sys
import warnings
from array import array
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cache, lru_cache
from re import _parser
from typing import TypeAlias

_CATEGORIES = {"DIGIT": "d", "SPACE": "s", "WORD": "w"}
_BACKTRACKING = {
    "ASSERT": "a lookahead or lookbehind",
    "ASSERT_NOT": "a lookahead or lookbehind",
    "FAILURE": "a lookahead or lookbehind",
    "GROUPREF": "a backreference",
    "GROUPREF_EXISTS": "a conditional group",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive repeat",
}


class Unsupported(Exception):
    """Why a pattern cannot be run."""


@dataclass(frozen=True, slots=True)
class _Test:
    """A pattern of Python's that matches one character."""

    source: str


class _At(Enum):
    """The assertions whose meaning depends on a flag."""

    LINE_END = "$ with the flag m"
    END = "$"
    END_OF_PATTERN = "$ with nothing after it"
    WORD = r"\w"
    ASCII_WORD = r"(?a:\w)"


_Piece: TypeAlias = str | _Test | _At


class Parsed:
    def __init__(self, pieces: Iterable[_Piece]) -> None:
        self._pieces = list(pieces)
        used = set(self._pieces)
        # RE2 has one assertion for each of these pairs, so it can mean only one of the two.
        if {_At.WORD, _At.ASCII_WORD} <= used:
            raise Unsupported(r"it has \b both with and without the flag a; make it two patterns")
        if {_At.LINE_END, _At.END} <= used:
            raise Unsupported("it has $ both with and without the flag m; make it two patterns")
        self.tests = {piece.source for piece in used if isinstance(piece, _Test)}
        self.word: str = (_At.ASCII_WORD if _At.ASCII_WORD in used else _At.WORD).value
        self.has_line_end = _At.LINE_END in used
        self.has_end = _At.END in used

    def spell(self, test: Callable[[str], str], end: str) -> str:
        """In RE2's syntax, given how to write a test of one character, and `$`."""

        def spelled(piece: _Piece) -> str:
            match piece:
                case _Test(source):
                    return test(source)
                case _At.END_OF_PATTERN:
                    return test(r"\n") + r"?\z"
                case _At.END:
                    return end
                case _At.LINE_END:
                    return "(?m:$)"
            return piece if isinstance(piece, str) else ""

        return "".join(map(spelled, self._pieces))


def parse(pattern: str) -> Parsed:
    """Raises `re.error` for what is not Python's syntax."""
    with warnings.catch_warnings(action="ignore"):  # of sets that a later Python may read otherwise
        tree = _parser.parse(pattern)
    return Parsed(_sequence(tree, tree.state.flags, last=True))


@lru_cache(1024)
def runs_of(test: str) -> tuple[int, ...]:
    """Where each run of code points that pass a test starts and ends."""
    if re.fullmatch(r"\\U[0-9a-f]{8}", test):
        return int(test[2:], 16), int(test[2:], 16) + 1
    return tuple(edge for run in re.finditer(f"{test}+", _unicode()) for edge in run.span())


@cache
def _unicode() -> str:
    codes = array("I", range(sys.maxunicode + 1))
    return codes.tobytes().decode(f"utf-32-{sys.byteorder[0]}e", "surrogatepass")


def _sequence(tree: _parser.SubPattern, flags: int, last: bool) -> Iterator[_Piece]:
    """`last` says that nothing of the pattern comes after these nodes."""
    nodes = tree.data
    yield "(?:"
    for place, (kind, value) in enumerate(nodes, 1):
        yield from _node(str(kind), value, flags, last and place == len(nodes))
    yield ")"


def _node(kind: str, value: object, flags: int, last: bool) -> Iterator[_Piece]:
    match kind, value:
        case (("LITERAL" | "NOT_LITERAL" | "IN" | "ANY"), _):
            letters = "".join(x for x in "ais" if flags & re.RegexFlag[x.upper()])
            source = _characters(kind, value)
            yield _Test(f"(?{letters}:{source})" if letters else source)
        case "AT", _:
            yield from _assertion(str(value), flags, last)
        case "BRANCH", (_, list(branches)):
            for place, branch in enumerate(branches):
                yield "|" if place else "(?:"
                yield from _sequence(branch, flags, last)
            yield ")"
        case "SUBPATTERN", (_, int(added), int(removed), _parser.SubPattern() as inner):
            outer = flags & ~re.ASCII if added & re.UNICODE else flags
            yield from _sequence(inner, (outer | added) & ~removed, last)
        case (
            ("MAX_REPEAT" | "MIN_REPEAT"),
            (int(least), int(most), _parser.SubPattern() as inner),
        ):
            yield from _sequence(inner, flags, last=False)
            yield f"{{{least},{'' if most == _parser.MAXREPEAT else most}}}"
        case _:
            raise Unsupported(f"{_BACKTRACKING.get(kind, kind)} cannot be matched in linear time")


def _characters(kind: str, value: object) -> str:
    match kind, value:
        case "ANY", _:
            return "."
        case "LITERAL", int(code):
            return rf"\U{code:08x}"
        case "NOT_LITERAL", int(code):
            return rf"[^\U{code:08x}]"
        case "RANGE", (int(low), int(high)):
            return rf"\U{low:08x}-\U{high:08x}"
        case "NEGATE", _:
            return "^"
        case "CATEGORY", _ if letter := _CATEGORIES.get(str(value).rpartition("_")[2]):
            return "\\" + (letter.upper() if "_NOT_" in str(value) else letter)
        case "IN", list(members):
            return "[" + "".join(_characters(str(k), v) for k, v in members) + "]"
    raise Unsupported(f"{kind} {value} is not supported")


def _assertion(name: str, flags: int, last: bool) -> Iterator[_Piece]:
    match name:
        case "AT_BEGINNING" if flags & re.MULTILINE:
            yield "(?m:^)"
        case "AT_BEGINNING" | "AT_BEGINNING_STRING":
            yield r"\A"
        case "AT_END" if flags & re.MULTILINE:
            yield _At.LINE_END
        case "AT_END":
            yield _At.END_OF_PATTERN if last else _At.END
        case "AT_END_STRING":
            yield r"\z"
        case "AT_BOUNDARY" | "AT_NON_BOUNDARY":
            yield r"\b" if name == "AT_BOUNDARY" else r"\B"
            yield _At.ASCII_WORD if flags & re.ASCII else _At.WORD
        case _:
            raise Unsupported(f"{name} is not supported")
