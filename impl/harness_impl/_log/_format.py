"""The shape of each line. The reader checks by it, and docs/schemas/log.json is made of it."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from harness_spec import Json, JsonObject
from harness_spec.loop import Choice, Ending, Limit, Reason

FORMAT = 1

# A line that has passed the schema of its type, which says what each field holds.
Record: TypeAlias = Mapping[str, Any]


class LogError(Exception):
    """The log cannot be written, or cannot be read as the session that it is taken for."""


def _object(required: JsonObject, **optional: Json) -> dict[str, Json]:
    return {"type": "object", "required": list(required), "properties": {**required, **optional}}


def _list(item: Json) -> JsonObject:
    return {"type": "array", "items": item}


def _map(value: Json) -> JsonObject:
    return {"type": "object", "additionalProperties": value}


def _one_of(values: Iterable[str]) -> JsonObject:
    return {"enum": [str(value) for value in values]}


def _needs(field: str, value: str, *fields: str) -> JsonObject:
    return {"if": _object({field: {"const": value}}), "then": {"required": list(fields)}}


_ANY: JsonObject = {}
_TEXT: JsonObject = {"type": "string"}
_FLAG: JsonObject = {"type": "boolean"}
_COUNT: JsonObject = {"type": "integer", "minimum": 0}
_POSITIVE: JsonObject = {"type": "integer", "minimum": 1}
_LIMIT: JsonObject = {"type": ["integer", "null"], "minimum": 0}
_LIMITS = _object(dict.fromkeys(("turns", "tool_calls", "time_ms", "model_requests"), _LIMIT))
_CALL = _object({"tool": _TEXT, "arguments": _ANY, "ref": _TEXT})
_STEPS = _list(_object({"calls": _list(_CALL), "note": _TEXT}))

_GATE = _object(
    {"name": _TEXT},
    tools=_list(_TEXT),
    patterns=_list(_TEXT),
    window=_COUNT,
    refreshers=_list(_TEXT),
    tokens=_COUNT,
    shares=_map(_COUNT),
) | {
    "allOf": [
        _needs("name", "whitelist", "tools"),
        _needs("name", "regex", "patterns"),
        _needs("name", "recency", "window"),
        _needs("name", "budget", "tokens"),
        _needs("name", "per-tool", "shares"),
    ]
}
_POLICY = _object(
    {
        "gates": _list(_GATE),
        "output_cap": _LIMIT,
        "max_attempts": _POSITIVE,
        "concurrency": {**_LIMIT, "minimum": 1},
        "max_refusals": {**_LIMIT, "minimum": 1},
    }
)
_DECISION = _object(
    {"call": _TEXT, "verdict": _one_of(("allow", "reject", "edit"))}, reason=_TEXT, arguments=_ANY
)
ATTEMPT_ERRORS = ("timeout", "transient", "internal", "cancelled", "interrupted")


def _event(required: JsonObject, **optional: Json) -> dict[str, Json]:
    return _object({"seq": _COUNT, "at_ms": _COUNT, **required}, **optional)


# The loop's own events. A session is rebuilt from these alone.
EVENTS: Mapping[str, JsonObject] = {
    "session.start": _event({"goal": _ANY, "limits": _LIMITS}, format=_POSITIVE),
    "plan.request": _event({"plan": _POSITIVE}),
    "plan.draft": _event({"plan": _POSITIVE, "steps": _STEPS, "answer": _ANY}),
    "plan.commit": _event({"plan": _POSITIVE}, steps=_STEPS, answer=_ANY),
    "step.start": _event({"step": _TEXT}),
    "step.continue": _event({"step": _TEXT}),
    "tool.call": _event({"call": _TEXT, "tool": _TEXT, "arguments": _ANY}),
    "tool.result": _event(
        {"call": _TEXT, "value": _ANY},
        attempts=_COUNT,
        row=_object({"turn": _COUNT, "tool": _TEXT, "tokens": _COUNT}),
    ),
    "tool.error": _event(
        {"call": _TEXT, "error": _TEXT, "message": _TEXT, "value": _ANY},
        attempts=_COUNT,
        row=_object({"turn": _COUNT, "tool": _TEXT, "tokens": _COUNT}),
    ),
    "step.end": _event({"step": _TEXT, "then": _one_of(Choice)}),
    "session.error": _event({"message": _TEXT}),
    "budget.warn": _event({"limit": _one_of(Limit)}),
    "session.pause": _event(
        {"reason": _one_of(r for r in Reason if r is not Reason.TOOL_CALL), "message": _TEXT},
        limit=_one_of(Limit),
        call=_TEXT,
        tool=_TEXT,
        arguments=_ANY,
    )
    | {
        "allOf": [
            _needs("reason", "review", "call", "tool", "arguments"),
            _needs("reason", "budget_exceeded", "limit"),
        ]
    },
    "session.resume": _event(
        {"limits": _LIMITS, "decision": {**_DECISION, "type": ["object", "null"]}}
    ),
    "session.complete": _event({"ending": _one_of(Ending)}),
}

LINES: Mapping[str, JsonObject] = {
    "header": _object(
        {
            "format": {"const": FORMAT},
            "session": _TEXT,
            "policy": _POLICY,
            "limits": _LIMITS,
            "tools": _map(_object({"idempotent": _FLAG, "timeout_ms": _POSITIVE})),
            "redacted": _FLAG,
        },
        time=_TEXT,
    ),
    **EVENTS,
    "gate.outcome": _object(
        {
            "call": _TEXT,
            "turn": _COUNT,
            "decisions": _list(_object({"gate": _TEXT, "allowed": _FLAG}, reason=_TEXT)),
        }
    ),
    "attempt.start": _object({"call": _TEXT, "attempt": _POSITIVE, "at_ms": _COUNT}),
    "attempt.error": _object(
        {
            "call": _TEXT,
            "attempt": _POSITIVE,
            "at_ms": _COUNT,
            "error": _one_of(ATTEMPT_ERRORS),
            "message": _TEXT,
        }
    ),
    "restored": _object({}, time=_TEXT),
}


def schema() -> JsonObject:
    """The JSON Schema of one line."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"One line of a harnesscheck session log, format {FORMAT}",
        **_object({"type": _one_of(LINES)}),
        "allOf": [
            {"if": _object({"type": {"const": name}}), "then": {"$ref": f"#/$defs/{name}"}}
            for name in LINES
        ],
        "$defs": LINES,
    }
