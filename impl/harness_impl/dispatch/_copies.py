"""Copies, so that no caller, handler or attempt can alter what another one sees."""

import copy
import math
from collections.abc import Mapping

from harness_spec import Json

MAX_DEPTH = 100
_MAX_BITS = 14_000  # Python refuses to write an integer of more than 4,300 digits
_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


class NotJson(ValueError):
    """A value has no JSON form."""


def copy_json(value: object, depth: int = MAX_DEPTH) -> Json:
    """A copy made of plain dicts and lists."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int):
        if value.bit_length() > _MAX_BITS:
            raise NotJson("an integer is too long")
        return value
    if isinstance(value, float):
        if not math.isfinite(value):
            raise NotJson(f"{value} is not a JSON number")
        return value
    if depth == 0:
        raise NotJson(f"nested more than {MAX_DEPTH} deep")
    if isinstance(value, (dict, Mapping)):  # dict first: the check for a Mapping is slow
        members = {}
        for name, member in value.items():
            if not isinstance(name, str):
                raise NotJson(f"the key {name!r:.60} is not a string")
            members[name] = member if type(member) is str else copy_json(member, depth - 1)
        return members
    if isinstance(value, (list, tuple)):
        return [copy_json(item, depth - 1) for item in value]
    raise NotJson(f"a value of type {type(value).__name__} is not JSON")


def copy_result(result: object) -> object:
    if type(result) in _IMMUTABLE:
        return result
    if type(result) is dict and _IMMUTABLE.issuperset(map(type, result.values())):
        return result.copy()
    try:
        return copy.deepcopy(result)
    except Exception:  # an open file, say: to share it is better than to lose a finished call
        return result
