"""Write the wire protocol's JSON Schemas, and the generated tables of docs/wire.md.

python scripts/wire_docs.py
"""

import dataclasses
import inspect
import json
import re
from collections.abc import Hashable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import cast, get_args, get_origin

from harness_spec import PARTS, Json, JsonObject
from harness_spec._codec import Tagged, _fields, _is_json, _is_union, encode, schema, tag
from harnesscheck._core.part import load_part
from harnesscheck._targets.wire.messages import PROTOCOL, Greeting

ROOT = Path(__file__).resolve().parent.parent
PAGE = ROOT / "docs" / "wire.md"
SCHEMAS = ROOT / "docs" / "schemas" / "wire"

_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_WORDS = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null"}
_INTEGER: JsonObject = {"type": "integer"}


def files() -> dict[Path, str]:
    """Each file, as it should be."""
    page = _BLOCK.sub(lambda m: m[1] + _tables(m[2]) + m[3], PAGE.read_text(encoding="utf-8"))
    texts = {SCHEMAS / f"{name}.json": json.dumps(s, indent=1) + "\n" for name, s in _schemas()}
    return {PAGE: page, **texts}


def _schemas() -> Iterator[tuple[str, JsonObject]]:
    parts = [load_part(name) for name in PARTS]
    opens = [
        _object(part={"const": p.name}, setup=schema(p.setup_shape), seed=_INTEGER) for p in parts
    ]
    steps: list[Json] = [{"title": p.name, **schema(p.step_shape)} for p in parts]
    facts: list[Json] = [
        {"title": p.name, "type": "array", "items": schema(p.fact_shape)} for p in parts
    ]
    methods: Mapping[str, tuple[JsonObject, JsonObject]] = {
        "hello": (_object(protocol={"const": PROTOCOL}), schema(Greeting)),
        "open": ({"oneOf": opens}, _object()),
        "step": (_object(step={"anyOf": steps}), _object(facts={"anyOf": facts})),
        "close": (_object(), _object()),
    }
    for method, (params, result) in methods.items():
        yield _message(f"{method}.request", id=_INTEGER, method={"const": method}, params=params)
        yield _message(f"{method}.response", id=_INTEGER, result=result)
    error = _object(code=_INTEGER, message={"type": "string"})
    yield _message("error.response", id={"type": ["integer", "null"]}, error=error)


def _message(name: str, /, **fields: JsonObject) -> tuple[str, JsonObject]:
    return name, {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"harnesscheck wire protocol {PROTOCOL}: {name}",
        **_object(jsonrpc={"const": "2.0"}, **fields),
    }


def _object(**fields: JsonObject) -> JsonObject:
    return {"type": "object", "properties": fields, "required": list(fields)}


def _tables(name: str) -> str:
    part = load_part(name)
    setup, steps, facts = (
        _members(s) for s in (part.setup_shape, part.step_shape, part.fact_shape)
    )
    known = [*setup, *steps, *facts]
    for shape in known:  # it grows as nested shapes turn up
        if dataclasses.is_dataclass(shape):
            nested = (found for hint in _fields(shape).values() for found in _named_in(hint))
            known += [found for found in dict.fromkeys(nested) if found not in known]
    values = [shape for shape in known if shape not in (*steps, *facts)]
    groups = {"set-up, and shapes": values, "step": steps, "fact": facts}
    return "\n".join(
        f"| {heading} | fields | meaning |\n|---|---|---|\n" + "".join(map(_row, shapes))
        for heading, shapes in groups.items()
    )


def _members(shape: object) -> list[type]:
    return list(get_args(shape)) if _is_union(shape) else [cast(type, shape)]


def _named_in(hint: object) -> Iterator[type]:
    if isinstance(hint, type) and (issubclass(hint, Enum) or dataclasses.is_dataclass(hint)):
        yield hint
    for inner in get_args(hint):
        yield from _named_in(inner)


def _row(shape: type) -> str:
    # A dataclass without a docstring is given its signature for one.
    doc = inspect.cleandoc(vars(shape).get("__doc__") or "")
    meaning = "" if doc.startswith(f"{shape.__name__}(") else " ".join(doc.split())
    return f"| {_word(shape)} | {_contents(shape)} | {meaning} |\n"


def _contents(shape: type) -> str:
    if issubclass(shape, Enum):
        return "one of " + ", ".join(f'`"{member.value}"`' for member in shape)
    hints = _fields(cast(Hashable, shape))
    assert dataclasses.is_dataclass(shape)
    return ", ".join(
        f"`{field.name}` {_word(hints[field.name])}{_default(field)}"
        for field in dataclasses.fields(shape)
    )


def _default(field: "dataclasses.Field[object]") -> str:
    value = (
        field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
    )
    if value is dataclasses.MISSING:
        return ""
    return " = `{}`" if dataclasses.is_dataclass(value) else f" = `{json.dumps(encode(value))}`"


def _word(hint: object) -> str:
    if _is_json(hint):
        return "any"
    if _is_union(hint):
        return " or ".join(map(_word, get_args(hint)))
    if get_origin(hint) is tuple:
        return f"[{_word(get_args(hint)[0])}]"
    if get_origin(hint) is Mapping:
        values = _word(get_args(hint)[1])
        return "object" if values == "any" else f"object of {values}"
    shape = cast(type, hint)
    return _WORDS.get(shape) or (f"`{tag(shape)}`" if Tagged in shape.__mro__ else shape.__name__)


if __name__ == "__main__":
    SCHEMAS.mkdir(parents=True, exist_ok=True)
    for path, text in files().items():
        path.write_text(text, encoding="utf-8", newline="\n")
