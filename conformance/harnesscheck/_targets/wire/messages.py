"""The protocol's messages: JSON-RPC 2.0, one to a line."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from typing import NoReturn, cast

from harness_spec import Json, JsonObject

PROTOCOL = 1
MAX_LINE = 32 * 2**20  # bytes


class Code(IntEnum):
    """Error codes. The first two lose one scenario; every other one is the adapter's fault."""

    LOST = 1
    STALLED = 2
    FAULT = 3
    NOT_JSON = -32700
    NO_REQUEST = -32600
    NO_METHOD = -32601
    BAD_PARAMS = -32602


class ClockKind(StrEnum):
    VIRTUAL = "virtual"
    REAL = "real"


@dataclass(frozen=True, slots=True)
class Greeting:
    """The result of `hello`: the features that the target declares, by each part that it has."""

    protocol: int
    parts: Mapping[str, tuple[str, ...]]
    clock: ClockKind = ClockKind.VIRTUAL


def request(number: int, method: str, params: JsonObject) -> JsonObject:
    return {"jsonrpc": "2.0", "id": number, "method": method, "params": params}


def success(number: Json, result: JsonObject) -> JsonObject:
    return {"jsonrpc": "2.0", "id": number, "result": result}


def failure(number: Json, code: Code, message: str) -> JsonObject:
    return {"jsonrpc": "2.0", "id": number, "error": {"code": code.value, "message": message}}


def to_line(message: JsonObject) -> bytes:
    """In ASCII, so that no reader takes U+2028 for the end of a line."""
    return _ENCODER.encode(message).encode() + b"\n"


def from_line(line: bytes) -> Json:
    """Raises ValueError unless it is strict JSON in UTF-8."""
    try:
        return cast(Json, _DECODER.decode(line.decode().removeprefix("\ufeff")))
    except RecursionError:
        raise ValueError("it is nested too deep") from None


def _no_number(text: str) -> NoReturn:
    raise ValueError(f"{text:.20} is no finite number")


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _no_number(text)


_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)
_DECODER = json.JSONDecoder(parse_constant=_no_number, parse_float=_finite)
