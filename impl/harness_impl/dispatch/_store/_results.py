"""A result as the JSON that a store keeps. By now the tool has run, so nothing may raise."""

import dataclasses
import json
from collections.abc import Callable, Mapping

from harness_spec import JsonObject

MAX_CHARACTERS = 16 * 2**20


def to_json(result: object, redact: Callable[[JsonObject], JsonObject]) -> str:
    try:
        value = result if type(result) is str else json.loads(_encode(result))
        text = json.dumps(redact({"value": value})["value"])
    except KeyboardInterrupt:
        raise
    except BaseException:  # a cycle, a key that is a tuple, a `__str__` that exits
        return json.dumps(f"<the call succeeded; its {type(result).__name__} has no JSON form>")
    if len(text) > MAX_CHARACTERS:
        return json.dumps(f"<the call succeeded; its result of {len(text):,} bytes was not kept>")
    return text


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if callable(dump := getattr(value, "model_dump", None)):  # a Pydantic model
        return dump(mode="json")
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, set | frozenset) else str(value)


_encode = json.JSONEncoder(default=_plain).encode
