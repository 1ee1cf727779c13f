"""Spans for tests, in OTLP JSON."""

import json

CLEAN, TWICE, SUSPECT = (0, [], 0), (1, ["agent.at-most-once"], 0), (0, [], 1)
FIVE = '{"amount": 5}'


def span(number, attributes, trace=1, parent=None, start=None, end=None, error=None):
    """Span `n` lasts from second `n` for half a second. `error` is an exception's type."""
    start = number if start is None else start
    body = {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "name": "a span",
        "startTimeUnixNano": str(int(start * 1e9)),
        "endTimeUnixNano": str(int((end or start + 0.5) * 1e9)),
        "attributes": pairs(attributes),
    }
    if parent:
        body["parentSpanId"] = f"{parent:016x}"
    if error:
        event = {"name": "exception", "attributes": pairs({"exception.type": error})}
        body |= {"status": {"code": 2}, "events": [event]}
    return body


def pairs(attributes):
    return [{"key": k, "value": any_value(v)} for k, v in attributes.items() if v is not None]


def any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [any_value(item) for item in value]}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def run(number, id="c1", arguments=FIVE, tool="pay", conversation=None, result=None, **more):
    said = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.id": id,
        "gen_ai.tool.call.arguments": arguments,
        "gen_ai.tool.call.result": result,
        "gen_ai.conversation.id": conversation,
    }
    return span(number, said, **more)


def inference_run(number, id=None, **more):
    said = {
        "openinference.span.kind": "TOOL",
        "tool.name": "pay",
        "input.value": FIVE,
        "output.value": None if "error" in more else json.dumps({"data": {"tool_call_id": id}}),
    }
    return span(number, said, **more)


def chat(number, shown=None, reply=None, **more):
    said = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": shown and json.dumps(shown),
        "gen_ai.output.messages": reply and json.dumps([reply]),
    }
    return span(number, said, **more)


def agent(number, conversation=None, **more):
    said = {"gen_ai.operation.name": "invoke_agent", "gen_ai.conversation.id": conversation}
    return span(number, said, **more)


USER = {"role": "user", "parts": [{"type": "text", "content": "Pay."}]}


def calls(*ids):
    call = {"type": "tool_call", "name": "pay", "arguments": {"amount": 5}}
    return {"role": "assistant", "parts": [{**call, "id": id} for id in ids]}


def result(id, text="paid"):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": id, "response": text}]}


def otlp(*spans):
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"scope": {}, "spans": [*spans]}]}]}
