"""What the model says when it calls no tool: a final answer, a title, a router's choice."""

import json
import math
from collections.abc import Mapping, Sequence

from harness_spec import Json
from harnesscheck._dialects.history import member, text_of

_WORDS = "Done."
_MAX_DEPTH, _MAX_SIZE = 12, 1_000
_FORMATS = {
    "date": "2027-01-15",
    "date-time": "2027-01-15T08:00:00Z",
    "time": "08:00:00Z",
    "email": "someone@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def plain_answer(schema: Json) -> str:
    return _WORDS if schema is None else json.dumps(example(schema, schema))


def example(schema: Json, root: Json, depth: int = 0) -> Json:
    """The plainest value that fits, for the keywords that structured output allows."""
    if not isinstance(schema, Mapping) or depth > _MAX_DEPTH:
        return None
    if "const" in schema:
        return schema["const"]
    if choices := _list(schema.get("enum")):
        return choices[0]
    if isinstance(pointer := schema.get("$ref"), str):
        return example(member(root, *pointer.split("/")[1:]), root, depth + 1)
    if options := _list(schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")):
        nulls = [option for option in options if member(option, "type") == "null"]
        return example((nulls or options)[0], root, depth + 1)  # null ends a recursion
    kinds = _list(schema.get("type")) or [schema.get("type", "object")]
    match "null" if "null" in kinds else text_of(kinds[0]).lower():  # Gemini writes OBJECT
        case "object":
            names = map(text_of, _list(schema.get("required")))
            return {n: example(member(schema, "properties", n), root, depth + 1) for n in names}
        case "array":
            count = _size(schema.get("minItems"), 0)
            return [example(schema.get("items"), root, depth + 1)] * count
        case "string":
            words = _FORMATS.get(text_of(schema.get("format")), _WORDS)
            shortest = _size(schema.get("minLength"), 0)
            return words.ljust(shortest, ".")[: _size(schema.get("maxLength"), _MAX_SIZE)]
        case "integer" | "number":
            return _number(schema)
        case "boolean":
            return False
    return None


def _number(schema: Mapping[str, Json]) -> float:
    def bound(name: str, default: float) -> float:
        return value if isinstance(value := schema.get(name), int | float) else default

    above, below = bound("exclusiveMinimum", -math.inf), bound("exclusiveMaximum", math.inf)
    low, high = max(bound("minimum", above), above), min(bound("maximum", below), below)
    tries = (1, 0, low, low + 1, high, high - 1, (low + high) / 2)
    return next((n for n in tries if low <= n <= high and above < n < below), 1)


def _list(value: Json) -> Sequence[Json]:
    return value if isinstance(value, list | tuple) else ()


def _size(value: Json, default: int) -> int:
    return min(value, _MAX_SIZE) if isinstance(value, int) else default
