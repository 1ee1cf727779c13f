"""Frozen dataclasses as JSON, and back: one definition gives the value, its checks and its schema.

A field may be a bool, int, float, str, None, `Json`, an enum of strings, a dataclass, a
`tuple[X, ...]`, a `Mapping[str, X]`, or a union of these.
"""

import dataclasses
import re
import types
from collections.abc import Mapping
from enum import Enum
from functools import cache
from typing import TypeVar, Union, cast, get_args, get_origin, get_type_hints

from harness_spec._json import Json

_T = TypeVar("_T")

_SCALARS: Mapping[object, str] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    types.NoneType: "null",
}


class Tagged:
    """Base of dataclasses that stand in a union: `AttemptStarted` has "type": "attempt_started"."""

    __slots__ = ()


class ShapeError(ValueError):
    """A JSON value does not have the shape asked for."""


def added(default: _T) -> _T:
    """A field that came after the first release. It is written only when it is not `default`.

    So a program that knows only the older fields is never sent one, unless a scenario uses it.
    """
    return dataclasses.field(default=default, metadata={"added": True})


def encode(value: object) -> Json:
    if value is None or type(value) in _SCALARS:
        return cast(Json, value)
    if isinstance(value, Enum):
        return encode(value.value)
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    shape: type = type(value)
    body = {name: encode(getattr(value, name)) for name in _fields(shape)}
    for name, default in _added(shape).items():
        if getattr(value, name) == default:
            del body[name]
    return {"type": tag(shape), **body} if isinstance(value, Tagged) else body


def decode(shape: object, value: Json, where: str = "$") -> object:
    """`value` as an instance of `shape`, or a ShapeError that says where it differs."""
    if _is_json(shape):
        return value
    if shape in _SCALARS:
        if type(value) is shape or (shape is float and type(value) is int):
            return value
        raise _expected(_SCALARS[shape], value, where)
    if _is_union(shape):
        return _decode_union(get_args(shape), value, where)
    if get_origin(shape) is tuple:
        if not isinstance(value, list):
            raise _expected("array", value, where)
        return tuple(decode(get_args(shape)[0], v, f"{where}[{i}]") for i, v in enumerate(value))
    if isinstance(shape, type) and issubclass(shape, Enum):
        if not any(value == member.value for member in shape):
            raise _expected("one of " + ", ".join(m.value for m in shape), value, where)
        return shape(value)
    if not isinstance(value, dict):
        raise _expected("object", value, where)
    if get_origin(shape) is Mapping:
        return {k: decode(get_args(shape)[1], v, f"{where}.{k}") for k, v in value.items()}
    return _decode_record(cast(type, shape), value, where)


def schema(shape: object) -> dict[str, Json]:
    """The JSON Schema (Draft 2020-12) of what `decode` accepts."""
    if _is_json(shape):
        return {}
    if shape in _SCALARS:
        return {"type": _SCALARS[shape]}
    if _is_union(shape):
        return {"anyOf": [schema(member) for member in get_args(shape)]}
    if get_origin(shape) is tuple:
        return {"type": "array", "items": schema(get_args(shape)[0])}
    if get_origin(shape) is Mapping:
        return {"type": "object", "additionalProperties": schema(get_args(shape)[1])}
    if isinstance(shape, type) and issubclass(shape, Enum):
        return {"enum": [member.value for member in shape]}
    record = cast(type, shape)
    label = {"type": {"const": tag(record)}} if _is_tagged(record) else {}
    return {
        "title": record.__name__,
        "type": "object",
        "properties": {**label, **{name: schema(hint) for name, hint in _fields(record).items()}},
        "required": [*label, *_required(record)],
        "additionalProperties": False,
    }


@cache
def tag(record: type) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", record.__name__).lower()


def _decode_union(members: tuple[object, ...], value: Json, where: str) -> object:
    tagged = {tag(cast(type, member)): member for member in members if _is_tagged(member)}
    if tagged and isinstance(value, dict):
        label = value.get("type")
        if not isinstance(label, str) or label not in tagged:
            raise _expected("one of " + ", ".join(tagged), label, f"{where}.type")
        return decode(tagged[label], value, where)
    errors = []
    for member in members:
        try:
            return decode(member, value, where)
        except ShapeError as error:
            errors.append(error)
    raise errors[0]


def _decode_record(record: type, value: Mapping[str, Json], where: str) -> object:
    hints, given = _fields(record), dict(value)
    if _is_tagged(record) and given.pop("type", None) != tag(record):
        raise _expected(tag(record), value.get("type"), f"{where}.type")
    for name in given:
        if name not in hints:
            raise ShapeError(f"{where}: unknown field {name!r}")
    for name in _required(record):
        if name not in given:
            raise ShapeError(f"{where}: the field {name!r} is missing")
    fields = {name: decode(hints[name], item, f"{where}.{name}") for name, item in given.items()}
    try:
        return record(**fields)
    except ValueError as error:  # the record's own __post_init__ objects
        raise ShapeError(f"{where}: {error}") from None


@cache
def _fields(record: type) -> Mapping[str, object]:
    hints = get_type_hints(record, localns={"Json": Json})
    return {field.name: hints[field.name] for field in dataclasses.fields(record)}


@cache
def _added(record: type) -> Mapping[str, object]:
    return {f.name: f.default for f in dataclasses.fields(record) if "added" in f.metadata}


@cache
def _required(record: type) -> tuple[str, ...]:
    return tuple(
        field.name
        for field in dataclasses.fields(record)
        if field.default is field.default_factory is dataclasses.MISSING
    )


def _is_tagged(shape: object) -> bool:
    return isinstance(shape, type) and issubclass(shape, Tagged)


def _is_union(shape: object) -> bool:
    return get_origin(shape) in (Union, types.UnionType)


def _is_json(shape: object) -> bool:
    return shape == "Json" or (_is_union(shape) and {bool, float, str} <= set(get_args(shape)))


def _expected(wanted: str, value: Json, where: str) -> ShapeError:
    return ShapeError(f"{where}: expected {wanted}, got {value!r:.60}")
