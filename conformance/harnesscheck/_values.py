"""Values on their way across a port. Each side gets its own copy, so neither can alter a fact."""

import math
import traceback
from collections.abc import Mapping
from pathlib import Path

from harness_spec import Json, JsonObject

_MAX_DEPTH = 100


def as_json(value: object, depth: int = _MAX_DEPTH) -> Json:
    """A deep copy. What is no JSON value becomes its type's name in angle brackets."""
    if type(value) is str or type(value) is int or type(value) is bool or value is None:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    if depth and isinstance(value, (dict, Mapping)):
        return {str(key): as_json(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, (list, tuple)):
        return [as_json(item, depth - 1) for item in value]
    return f"<{type(value).__name__}>"


def copy_object(value: JsonObject) -> dict[str, Json]:
    return {key: as_json(item) for key, item in value.items()}


def describe(error: BaseException) -> str:
    """Its type, its message, and the last line outside the suite that it passed through."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:200]
    ours = str(Path(__file__).parent)
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        if not file.startswith(ours) and Path(file).parent.name != "asyncio":
            return f"{text} ({Path(file).name}, line {line})"
    return text
