"""Schemas, arguments and wrong settings."""

import asyncio
import json
import math

import pytest

from harness_impl.dispatch import Call, Dispatcher, Kind, Ok, Tool
from harness_spec.dispatch import _admission, _keys, _slots
from tests.dispatch.reference_support import Script

PAYMENT = {
    "type": "object",
    "properties": {"amount": {"type": "integer"}, "currency": {"enum": ["EUR"]}},
    "required": ["amount"],
}
CYCLE = {"amount": 1}
CYCLE["self"] = CYCLE


def dispatch(schema, arguments):
    return asyncio.run(Dispatcher([Tool("pay", Script(), schema)]).dispatch("pay", arguments))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"amount": True}, '/amount: true is not of type "integer"'),
        ({"amount": 1, "currency": "USD"}, "/currency"),
        ({}, '"amount" is a required property'),
        ('{"amount":', 'is not of type "object"'),
        ({"amount": "9" * 10**6}, 'is not of type "integer"'),
        ({"amount": math.nan}, "nan is not a JSON number"),
        ({"amount": 10**5000}, "an integer is too long"),
        ({"amount": 1, "tags": {1}}, "set is not JSON"),
        ({"amount": 1, 2: 3}, "the key 2 is not a string"),
        ({"amount": 1, "currency": "\ud800"}, "invalid arguments"),
        (CYCLE, "nested more than 100 deep"),
    ],
    ids=range(11),
)
def test_bad_arguments_get_a_short_message_that_names_the_cause(arguments, cause):
    envelope = dispatch(PAYMENT, arguments)
    assert (envelope.kind, envelope.code, envelope.attempts) == (Kind.SCHEMA, -32602, 0)
    assert cause in envelope.message
    assert len(envelope.message) < 400


@pytest.mark.parametrize("name", ["Pay", "", None, ["pay"]])
def test_whatever_a_model_gives_as_a_name_is_answered(name):
    envelope = asyncio.run(Dispatcher([Tool("pay", Script())]).dispatch(name, {}))
    assert (envelope.kind, envelope.code) == (Kind.NOT_FOUND, -32601)


def test_a_schema_is_draft_2020_12_unless_it_names_another():
    assert dispatch({"prefixItems": [{"type": "string"}]}, [1]).kind is Kind.SCHEMA
    older = {"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]}
    assert (dispatch(older, [1]).kind, dispatch(older, ["a", 1])) == (Kind.SCHEMA, Ok("done", 1))


def test_a_ref_never_reads_a_file(tmp_path):
    path = tmp_path / "payment.json"
    path.write_text(json.dumps(PAYMENT))
    with pytest.raises(ValueError, match="the schema of 'pay' is broken"):
        Dispatcher([Tool("pay", print, {"$ref": path.as_uri()})])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Dispatcher(concurrency=0), "concurrency must be at least 1, not 0"),
        (lambda: Dispatcher(max_attempts=True), "max_attempts must be a whole number"),
        (lambda: Dispatcher(timeout=-1), "timeout must be a positive, finite number"),
        (lambda: Dispatcher(key_lifetime=math.nan), "key_lifetime must be a positive"),
        (lambda: Dispatcher(call_budget=-1), "call_budget must be at least 0"),
        (lambda: Dispatcher([Tool("t", print)] * 2), "'t' is already registered"),
        (lambda: Dispatcher([print]), "expected a Tool"),
        (lambda: Dispatcher([Tool("t", print, {"type": "int"})]), "schema of 't' is broken: /type"),
        (lambda: Dispatcher([Tool("t", print, {"$ref": "#/gone"})]), "'/gone' does not exist"),
        (lambda: Dispatcher([Tool("t", print, "{}")]), "expected an object"),
        (lambda: Tool("", print), "name must be text that is not empty"),
        (lambda: Tool("t", None), "handler of 't' must be callable"),
        (lambda: Tool("t", lambda arguments: (yield)), "its body would never run"),
        (lambda: Tool("t", print, idempotent="false"), "must be True or False"),
        (lambda: Tool("t", print, timeout="5"), "timeout of 't' must be a number of seconds"),
        (lambda: Call("t", {}, key=1), "a key must be text"),
        (lambda: asyncio.run(Dispatcher().dispatch("t", {}, deadline=0)), "deadline must be"),
        (lambda: asyncio.run(Dispatcher().gather([("t", {})])), "expected a Call"),
    ],
)
def test_a_wrong_setting_fails_at_once_and_is_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@pytest.mark.slow
@pytest.mark.parametrize(
    "decision",
    [
        _admission.admit,
        _admission.within_budget,
        _keys.keeps_outcome,
        _keys.may_have_committed,
        _keys.next_key_state,
        _slots.busy_after_release,
        _slots.busy_after_request,
    ],
)
def test_crosshair_confirms_the_decision_over_all_paths(decision):
    from tests.crosshair_support import confirmed

    assert confirmed(decision)


def test_a_handler_that_forgets_an_await_is_no_success_until_its_work_is_done():
    async def charge():
        return "charged"

    async def pay(arguments):
        return charge()

    assert asyncio.run(Dispatcher([Tool("pay", pay)]).dispatch("pay", {})) == Ok("charged", 1)


def test_an_object_with_an_async_call_is_awaited_on_the_event_loop():
    class Pay:
        async def __call__(self, arguments):
            return asyncio.current_task() is not None

    assert asyncio.run(Dispatcher([Tool("pay", Pay())]).dispatch("pay", {})) == Ok(True, 1)
