"""Values as JSON and back. Whatever crosses the loop's edge is copied, so none is ever shared."""

import json
from collections.abc import Sequence
from typing import TypeVar, cast

from harness_impl.loop._values import Call, Outcome, Plan, Step
from harness_spec import Json, JsonObject
from harness_spec._json import copy_json

_T = TypeVar("_T")
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, check_circular=False)
_DECODER = json.JSONDecoder()


def copy_event(event: JsonObject) -> JsonObject:
    return cast(JsonObject, _DECODER.raw_decode(_ENCODER.encode(event))[0])


def expect(kind: type[_T], value: object, what: str) -> _T:
    if not isinstance(value, kind):
        raise ValueError(f"{what} must be of type {kind.__name__}, not {value!r:.60}")
    return value


def text(record: JsonObject, name: str) -> str:
    value = record[name]
    return value if type(value) is str else expect(str, value, name)


def record(value: Json) -> JsonObject:
    return value if type(value) is dict else expect(dict, value, "a record")


def _records(value: Json) -> Sequence[JsonObject]:
    return [record(item) for item in expect(list, value, "a list of records")]


def copy_call(call: Call) -> Call:
    return Call(call.tool, copy_json(call.arguments), call.ref, call.id)


def copy_outcome(outcome: Outcome) -> Outcome:
    return Outcome(
        copy_call(outcome.call), copy_json(outcome.value), outcome.error, outcome.message
    )


def copy_plan(plan: Plan) -> Plan:
    steps = (Step(tuple(map(copy_call, step.calls)), step.note) for step in plan.steps)
    return Plan(tuple(steps), copy_json(plan.answer))


def plan_json(plan: object) -> JsonObject:
    """A planner's reply as JSON, or a ValueError that says what is wrong with it."""
    if isinstance(plan, list | tuple):
        plan = Plan(plan)
    plan = expect(Plan, plan, "a planner's reply")
    return {"steps": [_step_json(step) for step in plan.steps], "answer": copy_json(plan.answer)}


def _step_json(step: object) -> JsonObject:
    step = expect(Step, step, "a step")
    calls = [_call_json(call) for call in step.calls]
    return {"calls": calls, "note": expect(str, step.note, "a step's note")}


def _call_json(call: Call) -> JsonObject:
    if not (type(call) is Call and type(call.tool) is type(call.ref) is str):
        expect(str, expect(Call, call, "a call").tool, "a tool's name")
        expect(str, call.ref, "a call's ref")
    return {"tool": call.tool, "arguments": copy_json(call.arguments), "ref": call.ref}


def plan_from(body: JsonObject, number: int) -> Plan:
    """The plan with this number, its calls given their ids."""
    steps = (_step_from(s, f"{number}.{n}") for n, s in enumerate(_records(body["steps"]), 1))
    return Plan(tuple(steps), body["answer"])


def _step_from(body: JsonObject, step_id: str) -> Step:
    calls = (
        Call(text(call, "tool"), call["arguments"], text(call, "ref"), f"{step_id}.{n}")
        for n, call in enumerate(_records(body["calls"]), 1)
    )
    return Step(tuple(calls), text(body, "note"))
