from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

import jsonschema
import pytest

from harness_spec import Json
from harness_spec._codec import ShapeError, Tagged, decode, encode, schema


class Colour(StrEnum):
    RED = "red"


@dataclass(frozen=True)
class BigDot(Tagged):
    size: int
    colour: Colour = Colour.RED


@dataclass(frozen=True)
class Group(Tagged):
    dots: tuple[BigDot, ...]
    extra: Mapping[str, Json]
    name: str | None = None


SHAPE = BigDot | Group


def test_a_value_survives_the_round_trip_and_fits_its_schema():
    value = Group((BigDot(2),), {"a": [1, {"b": None}]})
    body = encode(value)
    assert body == {
        "type": "group",
        "dots": [{"type": "big_dot", "size": 2, "colour": "red"}],
        "extra": {"a": [1, {"b": None}]},
        "name": None,
    }
    assert decode(SHAPE, body) == value
    jsonschema.validate(body, schema(SHAPE))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"type": "big_dot", "size": True}, "$.size: expected integer, got True"),
        ({"type": "big_dot"}, "$: the field 'size' is missing"),
        ({"type": "big_dot", "size": 1, "sise": 1}, "$: unknown field 'sise'"),
        ({"type": "big_dot", "size": 1, "colour": []}, "$.colour: expected one of red, got []"),
        ({"type": ["dot"]}, "$.type: expected one of big_dot, group, got ['dot']"),
        ({"type": "group", "dots": [3], "extra": {}}, "$.dots[0]: expected object, got 3"),
    ],
)
def test_a_wrong_shape_is_named_with_its_place_and_the_schema_agrees(body, message):
    with pytest.raises(ShapeError) as caught:
        decode(SHAPE, body)
    assert str(caught.value) == message
    assert not jsonschema.Draft202012Validator(schema(SHAPE)).is_valid(body)
