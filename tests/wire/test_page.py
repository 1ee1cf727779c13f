"""docs/wire.md, the schemas and the saved exchange agree with the code."""

import json
import re

import jsonschema_rs
import pytest

from harness_spec import PARTS
from harness_spec._codec import decode, encode, tag
from harnesscheck import Target
from harnesscheck._core.part import load_part
from harnesscheck._targets.reference import target as reference
from harnesscheck._targets.wire.remote import facts_in, offers_in
from scripts import wire_docs
from tests.wire.support import ROOT, Client

PAGE = wire_docs.PAGE.read_text(encoding="utf-8")


def pairs(lines):
    messages = [json.loads(line) for line in lines]
    assert messages
    return list(zip(messages[::2], messages[1::2], strict=True))


WORKED = pairs(re.findall(r"^(?:-->|<--) (.*)", PAGE, re.MULTILINE))
# Never record this again: it is what adapters for protocol 1 were written against.
SAVED = pairs((ROOT / "tests" / "formats" / "wire-1.jsonl").read_bytes().splitlines())


def fits(name, message):
    schema = json.loads((wire_docs.SCHEMAS / f"{name}.json").read_text())
    return jsonschema_rs.validator_for(schema).is_valid(message)


def test_the_tables_and_schemas_are_up_to_date():
    files = wire_docs.files()
    stale = [path.name for path, text in files.items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `make docs`"
    assert set(wire_docs.SCHEMAS.iterdir()) <= set(files)


@pytest.mark.parametrize("name", PARTS)
def test_the_prose_speaks_of_every_step_and_fact(name):
    section = PAGE.split(f"\n## {name}\n")[1].split("\n## ")[0]
    prose, part = section.split("<!-- end -->")[1], load_part(name)
    shapes = [*wire_docs._members(part.step_shape), *wire_docs._members(part.fact_shape)]
    assert [tag(shape) for shape in shapes if f"`{tag(shape)}`" not in prose] == []


def test_the_worked_exchange_is_what_the_reference_answers():
    with Client(Target(dispatch=reference.dispatch, features={"codes", "keys"})) as client:
        assert [(request, client.send(request)) for request, _ in WORKED] == WORKED


def test_each_message_fits_its_schema():
    for request, response in (*WORKED, *SAVED):
        assert fits(f"{request['method']}.request", request)
        assert fits(f"{request['method']}.response", response)
    assert fits("error.response", Client(reference).call("dance"))


def test_the_schemas_refuse_what_the_suite_refuses():
    response = {"jsonrpc": "2.0", "id": 1, "result": {"facts": [{"type": "idle", "at": "0"}]}}
    assert not fits("step.response", response)
    assert not fits("hello.response", {**response, "result": {"protocol": 1}})


def test_the_suite_still_sends_and_accepts_the_saved_exchange():
    offers, seen = offers_in(SAVED[0][1]["result"]), set()
    for request, response in SAVED:
        params = request["params"]
        if request["method"] == "open":
            part = load_part(params["part"])
            setup = decode(part.setup_shape, params["setup"])
            assert encode(setup) == params["setup"]
            validator = part.validator(setup, offers[part.name])
            facts = []
        elif request["method"] == "step":
            step = decode(part.step_shape, params["step"])
            assert encode(step) == params["step"]
            fresh = facts_in(response["result"], part)
            validator.see(step, fresh)
            facts += fresh
        elif request["method"] == "close":
            assert part.judge(setup, offers[part.name].features, facts).findings == []
            seen.add(part.name)
    assert seen == set(PARTS)


def test_the_server_still_serves_the_saved_requests():
    with Client(reference) as client:
        assert all("result" in client.send(request) for request, _ in SAVED)
