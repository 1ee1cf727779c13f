"""JSON values: how one is copied, and when two are the same."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

Json: TypeAlias = bool | int | float | str | Sequence["Json"] | Mapping[str, "Json"] | None
JsonObject: TypeAlias = Mapping[str, Json]

MAX_DEPTH = 100  # well inside Python's recursion limit, so what was copied can always be written
_MAX_BITS = 14_000  # Python writes no integer of more than 4,300 digits
_PLAIN = frozenset({str, int, bool, type(None)})  # a subclass may not pickle
_CANONICAL = json.JSONEncoder(sort_keys=True, separators=(",", ":"))


def canonical(value: Json) -> str:
    """One text for equal values. Unlike `==`, it tells `true` from `1`."""
    return _CANONICAL.encode(value)


def copy_json(value: object, depth: int = MAX_DEPTH, lenient: bool = False) -> Json:
    """A deep copy made of plain dicts and lists, or a ValueError that says why there is none.

    `lenient` is for recording what a faulty target gave: it puts `<type>` in place of an error.
    """
    if type(value) is dict and depth:  # on every call's path, so flat arguments take a short cut
        for key, item in value.items():
            if type(key) is not str or not (
                type(item) is str or (type(item) is int and item.bit_length() <= _MAX_BITS)
            ):
                break
        else:
            return value.copy()
    if value is None or isinstance(value, (str, int)):
        if not isinstance(value, int) or value.bit_length() <= _MAX_BITS:
            return value if not lenient or type(value) in _PLAIN else f"<{type(value).__name__}>"
        fault = "an integer is too long"
    elif isinstance(value, float):
        if math.isfinite(value):
            return float(value)
        fault = f"{value} is not a JSON number"
    elif depth == 0:
        fault = f"nested more than {MAX_DEPTH} deep"
    elif isinstance(value, (dict, Mapping)):  # dict first: the check for a Mapping is slow
        members = {}
        for key, item in value.items():
            if type(key) is not str and not (lenient or isinstance(key, str)):
                raise ValueError(f"the key {key!r:.60} is not a string")
            copied = item if type(item) is str else copy_json(item, depth - 1, lenient)
            members[str(key) if lenient else key] = copied
        return members
    elif isinstance(value, (list, tuple)):
        return [copy_json(item, depth - 1, lenient) for item in value]
    else:
        fault = f"a value of type {type(value).__name__} is not JSON"
    if lenient:
        return f"<{type(value).__name__}>"
    raise ValueError(fault)
