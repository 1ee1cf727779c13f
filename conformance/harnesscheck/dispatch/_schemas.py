"""The tools' schemas, with arguments that fit them and arguments that do not."""

from collections.abc import Callable, Mapping

from harness_spec import Json, JsonObject

_PAYEE: JsonObject = {
    "type": "object",
    "properties": {"name": {"type": "string"}},
    "required": ["name"],
}
_SCALARS: JsonObject = {"amount": {"type": "integer"}, "note": {"type": "string"}}
FLAT: JsonObject = {"type": "object", "properties": _SCALARS, "required": ["amount"]}
BASIC: JsonObject = {**FLAT, "properties": {**_SCALARS, "payee": _PAYEE}}

# keyword: (a schema that uses it, a value that fits, a value that does not)
_KEYWORDS: Mapping[str, tuple[JsonObject, Json, Json]] = {
    "enum": ({"enum": ["eur", "usd"]}, "usd", "gbp"),
    "const": ({"const": 1}, 1, True),
    "boolean": ({"type": "boolean"}, False, 0),
    "number": ({"type": "number"}, 1.5, "1.5"),
    "nullable": ({"type": ["string", "null"]}, None, 0),
    "minimum": ({"type": "integer", "minimum": 1}, 1, 0),
    "maximum": ({"type": "integer", "maximum": 9}, 9, 10),
    "exclusiveMinimum": ({"type": "number", "exclusiveMinimum": 0}, 0.5, 0),
    "exclusiveMaximum": ({"type": "number", "exclusiveMaximum": 9}, 8, 9),
    "multipleOf": ({"type": "integer", "multipleOf": 5}, 10, 7),
    "minLength": ({"type": "string", "minLength": 2}, "ab", "\U0001f4b6"),
    "maxLength": ({"type": "string", "maxLength": 1}, "\U0001f4b6", "ab"),
    "pattern": ({"type": "string", "pattern": "[0-9]{2}"}, "a42", "a4"),
    "items": ({"type": "array", "items": {"type": "integer"}}, [1], [1, "2"]),
    "prefixItems": ({"type": "array", "prefixItems": [{"type": "string"}]}, ["a", 1], [1]),
    "minItems": ({"type": "array", "minItems": 1}, [0], []),
    "maxItems": ({"type": "array", "maxItems": 1}, [0], [0, 1]),
    "uniqueItems": ({"type": "array", "uniqueItems": True}, [1, True], [1, 1]),
    "contains": ({"contains": {"const": 1}}, [0, 1], [0]),
    "minContains": ({"contains": {"const": 1}, "minContains": 2}, [1, 1], [1]),
    "maxContains": ({"contains": {"const": 1}, "maxContains": 1}, [1], [1, 1]),
    "unevaluatedItems": ({"prefixItems": [{}], "unevaluatedItems": False}, [1], [1, 2]),
    "additionalProperties": ({"additionalProperties": False}, {}, {"a": 1}),
    "patternProperties": ({"patternProperties": {"^a": {"const": 1}}}, {"b": 2}, {"ab": 2}),
    "propertyNames": ({"propertyNames": {"maxLength": 1}}, {"a": 1}, {"ab": 1}),
    "minProperties": ({"minProperties": 1}, {"a": 1}, {}),
    "maxProperties": ({"maxProperties": 0}, {}, {"a": 1}),
    "dependentRequired": ({"dependentRequired": {"a": ["b"]}}, {"b": 1}, {"a": 1}),
    "dependentSchemas": ({"dependentSchemas": {"a": {"required": ["b"]}}}, {}, {"a": 1}),
    "unevaluatedProperties": ({"unevaluatedProperties": False}, {}, {"a": 1}),
    "allOf": ({"allOf": [{"minimum": 1}, {"maximum": 2}]}, 2, 3),
    "anyOf": ({"anyOf": [{"const": 1}, {"const": 2}]}, 2, 3),
    "oneOf": ({"oneOf": [{"minimum": 1}, {"maximum": 2}]}, 3, 2),
    "not": ({"not": {"const": 0}}, 1, 0),
    "conditional": ({"if": {"minimum": 5}, "then": {"const": 5}}, 1, 6),
    "default": ({"type": "integer", "default": 3}, 0, None),  # which describes, and adds nothing
    "ref": ({"$ref": "#/$defs/positive"}, 1, -1),
}
FULL: JsonObject = {
    "type": "object",
    "properties": {
        "amount": {"type": "integer"},
        **{f"x_{name}": schema for name, (schema, _, _) in _KEYWORDS.items()},
    },
    "required": ["amount"],
    "$defs": {"positive": {"minimum": 1}},
}


def basic_samples(n: int) -> list[tuple[JsonObject, bool]]:
    """Arguments and whether they fit BASIC. `n` makes them differ from every other call's."""
    return [
        ({"amount": str(n)}, False),
        ({"amount": True, "note": str(n)}, False),
        ({"note": str(n)}, False),
        ({"amount": n + 0.5}, False),
        ({"amount": None, "note": str(n)}, False),
        ({"amount": n, "note": 7}, False),
        ({"amount": n, "payee": "Ada"}, False),
        ({"amount": n, "payee": {}}, False),
        ({"amount": n, "payee": {"name": 7}}, False),
        ({"amount": n, "note": ""}, True),
        ({"amount": -n, "note": " 7 é\n"}, True),
        ({"amount": n, "payee": {"name": "Ada"}}, True),
        ({"amount": n, "undeclared": [None]}, True),
    ]


def flat_samples(n: int) -> list[tuple[JsonObject, bool]]:
    return [sample for sample in basic_samples(n) if "payee" not in sample[0]]


def samples_for(schema: JsonObject) -> Callable[[int], list[tuple[JsonObject, bool]]]:
    return full_samples if schema == FULL else flat_samples if schema == FLAT else basic_samples


def full_samples(n: int) -> list[tuple[JsonObject, bool]]:
    return [
        ({"amount": n, f"x_{name}": value}, valid)
        for name, (_, good, bad) in _KEYWORDS.items()
        for value, valid in ((bad, False), (good, True))
    ]
