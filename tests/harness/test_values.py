"""What tools return reaches the planner as JSON, and any mapping serves as arguments."""

import asyncio
import json
from collections import ChainMap, deque
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import Enum
from types import MappingProxyType, SimpleNamespace

import pytest

from harness_impl import Call, Harness, Step, Tool
from harness_impl.dispatch import Dispatcher, Ok
from harness_impl.loop import ScriptedPlanner


class Status(Enum):
    PAID = "paid"


@dataclass
class Receipt:
    amount: object
    status: Status = Status.PAID
    token: str = field(default="not for the model", repr=False)


def told(handler, arguments=None, log=None):
    planner = ScriptedPlanner([Step([Call("pay", arguments or {})])])
    asyncio.run(Harness(planner, [Tool("pay", handler)], log=log).run("pay"))
    return json.loads(planner.requests[-1].history[0].outcomes[0].value)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (Receipt(Decimal("12.50")), {"amount": "12.50", "status": "paid"}),
        ({"all": [Receipt(1)]}, {"all": [{"amount": 1, "status": "paid"}]}),
        ({date(2026, 1, 2): Receipt(1)}, {"2026-01-02": {"amount": 1, "status": "paid"}}),
        (MappingProxyType({"ids": {2, 1}}), {"ids": [1, 2]}),
        (SimpleNamespace(queue=deque("a"), rest={1: 2}.values()), {"queue": ["a"], "rest": [2]}),
    ],
)
def test_a_structured_result_reaches_the_planner_as_json(result, expected):
    assert told(lambda arguments: result) == expected


def test_a_pydantic_model_does_too_and_keeps_its_secrets():
    pydantic = pytest.importorskip("pydantic")

    class Payment(pydantic.BaseModel):
        day: date = date(2026, 1, 2)
        key: pydantic.SecretStr = pydantic.SecretStr("made-up")
        raw: bytes = b""

    assert told(lambda _: [Payment()]) == [{"day": "2026-01-02", "key": "*" * 10, "raw": ""}]
    assert told(lambda _: Payment(raw=b"\xff"))["key"] == "*" * 10


@pytest.mark.parametrize("mapping", [MappingProxyType, ChainMap])
def test_any_mapping_serves_as_arguments_in_the_harness_as_in_the_dispatcher(mapping, tmp_path):
    arguments, plain = mapping({"to": mapping({"name": "ann"})}), {"to": {"name": "ann"}}
    assert told(lambda given: given, arguments, tmp_path / "log") == plain
    dispatcher = Dispatcher([Tool("pay", lambda given: given)])
    assert asyncio.run(dispatcher.dispatch("pay", arguments)) == Ok(plain, 1)
