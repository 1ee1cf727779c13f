"""From one line of text to a JSON object, or to the reason why it is none."""

import json
import math
from collections.abc import Iterable
from typing import NoReturn

from harness_spec._json import Json, JsonObject
from harness_spec.task import _rules as rules
from harness_spec.task._record import quote
from harness_spec.task._values import Fault

MAX_DEPTH = 100
_PADDING = " \t\r\n"


class _Refused(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


def unique_keys(pairs: list[tuple[str, Json]]) -> JsonObject:
    """A decoder's `object_pairs_hook` that refuses a repeated key."""
    members = dict(pairs)
    if len(members) < len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise _Refused(Fault(rules.STRICT_JSON, key, "the key stands twice", "keep one"))
            seen.add(key)
    return members


def _no_constant(name: str) -> NoReturn:
    raise _Refused(Fault(rules.STRICT_JSON, None, f"{name} is not JSON", "write null or a string"))


def _finite(digits: str) -> float:
    number = float(digits)
    return number if math.isfinite(number) else _no_constant(f"{digits:.20}, read as Infinity,")


_STRICT = json.JSONDecoder(
    object_pairs_hook=unique_keys, parse_constant=_no_constant, parse_float=_finite
)


def parse(line: str, decoder: json.JSONDecoder = _STRICT) -> JsonObject | Fault:
    """The object on `line`, in which an undecodable byte B stands as the surrogate U+DC00 + B."""
    if not line.isascii() and (fault := undecodable(line)):
        return fault
    text = line.strip(_PADDING)
    try:
        value, end = decoder.raw_decode(text)
    except _Refused as refusal:
        return refusal.fault
    except json.JSONDecodeError as error:
        return _malformed(line, error.pos, error.msg)
    except RecursionError:
        return TOO_DEEP
    except ValueError:  # Python's own limit on the digits of an integer
        return unreadable("a number has too many digits", "write it as a string")
    if end < len(text):
        return _malformed(line, end, "More text follows the first value")
    if type(value) is not dict:
        return _no_object(value)
    if end > 2 * MAX_DEPTH and text.count("{") + text.count("[") > MAX_DEPTH and _too_deep(value):
        return TOO_DEEP
    return value


def unreadable(message: str, hint: str) -> Fault:
    return Fault(rules.BAD_LINE_ISOLATED, None, message, hint)


def undecodable(line: str) -> Fault | None:
    try:
        line.encode()
    except UnicodeEncodeError as error:
        byte = ord(line[error.start]) & 0xFF
        return unreadable(
            f"the byte 0x{byte:02X} at column {error.start + 1} cannot be decoded",
            "the line is damaged or in a legacy encoding: save the file as UTF-8",
        )
    return None


TOO_DEEP = unreadable(f"the JSON is nested more than {MAX_DEPTH} levels deep", "flatten it")


def _too_deep(record: JsonObject) -> bool:
    level: list[Json] = [record]
    for _ in range(MAX_DEPTH):
        level = [item for outer in level for item in _members(outer) if type(item) in (dict, list)]
    return bool(level)


def _members(value: Json) -> Iterable[Json]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def _malformed(line: str, position: int, problem: str) -> Fault:
    column = len(line) - len(line.lstrip(_PADDING)) + position + 1
    text = line.strip()
    if text.endswith("},"):
        hint = "remove the comma at the end of the line"
    elif text.startswith(("{'", "{“")):
        hint = "JSON strings stand in straight double quotes"
    elif text.startswith(("#", "//")):
        hint = "JSON Lines has no comments"
    else:
        hint = "write one whole JSON object on each line"
    return unreadable(f"not JSON at column {column}: {problem.removesuffix(' at')}", hint)


def _no_object(value: Json) -> Fault:
    if isinstance(value, list):
        return unreadable("a JSON array, not an object", "write one object a line: jq -c '.[]'")
    return unreadable(f"{quote(value)} is not a JSON object", "write one object on each line")
