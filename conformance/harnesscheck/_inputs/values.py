"""Texts and JSON values that careless code mistakes for nothing, for an error, or for each other.

All of them survive a trip through JSON in any language: no lone surrogate, no integer past 2**53,
and no float that is a whole number.
"""

import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product

from harness_spec import Json, JsonObject

TEXTS = (
    "",
    " ",
    "0",
    "null",
    "None",
    "false",
    " Padded ",
    "two\nlines",
    "café",
    "cafe\u0301",
    "Straße",
    "支付",
    "\U0001f4b6",
    "a:b|c/d,e",
    "{0} %s $x \\1 \"q\" 'q'",
    "<b>&amp;",
    '{"a": 1}',
    "__proto__",
    "x" * 300,
    "é" * 6000,
)


def nested(leaf: Json, depth: int) -> Json:
    for level in range(depth):
        leaf = [leaf] if level % 2 else {"in": leaf}
    return leaf


def nestings(leaf: Json, deepest: int = 3) -> Iterator[Json]:
    """The leaf behind a sibling, under every mix of arrays and objects."""
    for depth in range(1, deepest + 1):
        for arrays in product((True, False), repeat=depth):
            value = leaf
            for is_array in arrays:
                value = [0, value] if is_array else {"a": 0, "in": value}
            yield value


def reordered(members: JsonObject) -> JsonObject:
    """The same as JSON, with the members of every object in reverse order."""

    def inside(value: Json) -> Json:
        if isinstance(value, Mapping):
            return reordered(value)
        return [*map(inside, value)] if isinstance(value, list) else value

    return {name: inside(members[name]) for name in reversed(list(members))}


FALSY: Sequence[Json] = (0, False, "", [], {})
# A success all the same: only an exception says that a tool failed.
LIKE_ERRORS: Sequence[Json] = (
    {"error": "none"},
    {"error": None, "ok": False},
    {"status": "error", "code": 503, "retry": True},
    {"success": False, "isError": True},
    {"kind": "timeout", "attempts": 9},
    {"result": 1},
    "Error: timeout",
)
OTHERS: Sequence[Json] = (
    True,
    -1,
    0.1234567891,
    2**53 - 1,
    [None],
    [3, 1, 2, 1],
    {"b": None, "a": {}},
    {"password": "hunter2", "_private": 1},
    nested(1, 24),
    list(range(300)),
)

# Different as JSON, and the same to `==`, `str`, `hash`, `sorted`, a join or a shallow look.
LOOKALIKES: Sequence[tuple[Json, Json]] = (
    (1, True),
    (0, False),
    (1, "1"),
    (None, "None"),
    (None, ""),
    ([], {}),
    (-1, -2),  # Python gives them one hash
    (0.1234567891, 0.1234567892),
    ([1, 2], [2, 1]),
    ([1], [1, 1]),
    (["a", "b"], ["a,b"]),
    ({"a": 1}, {"a": 2}),
    ({"a": None}, {}),
    (nested(1, 12), nested(2, 12)),
    ([[1], [2]], [[1, 2]]),
    ({"a": 1, "b": 2}, {"a": 2, "b": 1}),
    ({"a": 1}, [["a", 1]]),
    ({"a": 1}, {"b": 1}),
    ([{"a": [1, 0]}], [{"a": [True, False]}]),
    (2**53 - 1, 2**53 - 2),
)


def _other_form(text: str) -> str:
    composed = unicodedata.normalize("NFC", text)
    return composed if composed != text else unicodedata.normalize("NFD", text)


_NEAR: Sequence[Callable[[str], str]] = (
    str.swapcase,
    lambda text: text + " ",
    lambda text: " " + text,
    _other_form,
    lambda text: text + "0",
    lambda text: "0" + text,
    lambda text: text[:-1],
    lambda text: text[:-1] + "y",
    lambda text: text + "é",
    lambda text: text + ":",
    lambda text: text.replace(":", "_").replace("-", "_"),
)


def near(text: str) -> list[str]:
    """Other texts, which are this one to code that folds, strips, cuts or cleans what it gets."""
    return [other for other in dict.fromkeys(edit(text) for edit in _NEAR) if other != text]
