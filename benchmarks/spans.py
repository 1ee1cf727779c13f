"""Traces of an agent that looks an order up and refunds it, as a collector's file holds them."""

import json
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path

_BATCH = 512  # spans on a line: the size of the SDK's batches
_TOOLS = ("find_order", "refund")


def write_spans(path: str | Path, total: int) -> None:
    spans = islice((span for number in count(1) for span in _trace(number)), total)
    with open(path, "w", encoding="utf-8") as file:
        while batch := list(islice(spans, _BATCH)):
            scope = {"scope": {"name": "agent"}, "spans": batch}
            document = {"resourceSpans": [{"resource": {}, "scopeSpans": [scope]}]}
            print(json.dumps(document, separators=(",", ":")), file=file)


def _trace(number: int) -> Iterator[dict[str, object]]:
    """Three model requests with their histories, two tool runs, and the agent's own span."""
    ticks = count(2)

    def span(operation: str, tick: int, **attributes: str) -> dict[str, object]:
        said = {"operation_name": operation, "conversation_id": f"c{number}", **attributes}
        start = 1_800_000_000 * 10**9 + (number * 100 + tick) * 10**6
        return {
            "traceId": f"{number * 0x9E3779B97F4A7C15 % 2**64:032x}",
            "spanId": f"{number * 100 + tick:016x}",
            "parentSpanId": f"{number * 100 + 1:016x}" if tick > 1 else "",
            "name": operation,
            "kind": 1,
            "startTimeUnixNano": str(start),
            "endTimeUnixNano": str(start + 500_000),
            "attributes": [
                {"key": "gen_ai." + key.replace("_", "."), "value": {"stringValue": value}}
                for key, value in said.items()
            ],
            "status": {},
        }

    history = [{"role": "user", "parts": [{"type": "text", "content": f"Refund order {number}."}]}]
    for tool in (*_TOOLS, None):
        id, arguments = f"call_{number}_{len(history)}", {"order": f"A-{number}", "cents": 1250}
        call = {"type": "tool_call", "id": id, "name": tool, "arguments": arguments}
        said = call if tool else {"type": "text", "content": "The order is refunded."}
        reply = {"role": "assistant", "parts": [said]}
        yield span(
            "chat",
            next(ticks),
            provider_name="openai",
            request_model="a-model",
            input_messages=json.dumps(history),
            output_messages=json.dumps([reply]),
        )
        if tool:
            yield span(
                "execute_tool",
                next(ticks),
                tool_name=tool,
                tool_call_id=id,
                tool_call_arguments=json.dumps(arguments),
                tool_call_result="done",
            )
            result = {"type": "tool_call_response", "id": id, "response": "done"}
            history += [reply, {"role": "tool", "parts": [result]}]
    yield span("invoke_agent", 1, agent_name="support")
