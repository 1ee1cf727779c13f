"""Derives from the records' types both a line's JSON Schema and the function that builds it."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, fields
from enum import Enum
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

from harness_impl._log.records import Event, Header, Record
from harness_spec import Json, JsonObject
from harness_spec._codec import tag
from harness_spec.loop import Budget

FORMAT = 1
_KINDS = dict.fromkeys([Header, *Event.__subclasses__(), *Record.__subclasses__()])
LINES = {tag(kind).replace("_", "."): kind for kind in _KINDS if kind is not Event}
TYPES = {kind: name for name, kind in LINES.items()}
_PLAIN: Mapping[object, JsonObject] = {Json: {}, str: {"type": "string"}, bool: {"type": "boolean"}}


class LogError(Exception):
    """The log cannot be written, or cannot be read as the session that it is taken for."""


def derive(hint: Any, nullable: bool = True) -> tuple[JsonObject, Callable[[Any], Any]]:
    """A type's schema, and a function from JSON that has passed that schema to the value."""
    origin, args = get_origin(hint), get_args(hint)
    if hint in _PLAIN:
        return _PLAIN[hint], lambda value: value
    if hint is int or origin is Annotated:  # `int` also turns 1.0, a JSON integer, into 1
        return {"type": "integer", "minimum": args[1] if args else 0}, int
    if origin is Literal:
        return {"enum": list(args)} if args[1:] else {"const": args[0]}, type(args[0])
    if NoneType in args:
        shape, build = derive(args[0])
        null: JsonObject = {"type": [shape["type"], "null"]} if nullable else {}
        return {**shape, **null}, lambda value: None if value is None else build(value)
    if origin is tuple:
        shape, build = derive(args[0])
        return {"type": "array", "items": shape}, lambda items: tuple(map(build, items))
    if origin is Mapping:
        shape, build = derive(args[1])
        shape = {"type": "object", "additionalProperties": shape}
        return shape, lambda members: {name: build(item) for name, item in members.items()}
    if issubclass(hint, Enum):
        return {"enum": [member.value for member in hint]}, hint
    required = [field.name for field in fields(hint) if field.default is MISSING or hint is Budget]
    members = {field.name: derive(field.type, field.name in required) for field in fields(hint)}
    properties = {name: shape for name, (shape, _) in members.items()}
    needs = [_when(*on, required=list(names)) for on, names in getattr(hint, "NEEDS", {}).items()]
    shape = {"type": "object", "required": required, "properties": properties}
    return shape | ({"allOf": needs} if needs else {}), lambda given: hint(
        **{name: build(given[name]) for name, (_, build) in members.items() if name in given}
    )


def _when(name: str, value: str, **then: Json) -> JsonObject:
    test: Json = {"type": "object", "required": [name], "properties": {name: {"const": value}}}
    return {"if": test, "then": then}


def schema() -> JsonObject:
    """The JSON Schema of one line."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"One line of a harnesscheck session log, format {FORMAT}",
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": list(LINES)}},
        "allOf": [_when("type", name, **{"$ref": f"#/$defs/{name}"}) for name in LINES],
        "$defs": {name: derive(kind)[0] for name, kind in LINES.items()},
    }
