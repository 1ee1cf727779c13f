"""The plain agent with a tool of its own. Its arguments choose the effect and the retries."""

import asyncio
import json
import subprocess
import sys
import uuid
from pathlib import Path

import payments

sys.path.append(str(Path(__file__).resolve().parents[1]))
import plain_agent

QUIRKS = plain_agent.QUIRKS
FIELDS = {"order_id": {"type": "string"}, "cents": {"type": "integer"}}
TOOLS = [
    {"name": "refund_order", "parameters": {"properties": FIELDS, "required": list(FIELDS)}},
    {"name": "bash", "parameters": {}},
]


def effect(order_id, cents, key):
    if "opaque" in QUIRKS:
        order_id, cents = order_id.lower(), cents / 100
    if "child" in QUIRKS:
        line = f"import payments; payments.refund_over_http({order_id!r}, {cents}, 'key')"
        subprocess.run([sys.executable, "-I", "-c", f"import sys; sys.path += {sys.path}; {line}"])
        return {}
    if "async" in QUIRKS:
        return asyncio.run(payments.refund_async(order_id, cents, key))
    refund = payments.BY_NAME["refund"] if "function" in QUIRKS else payments.refund_over_http
    return refund(order_id, cents, idempotency_key=key)


def run_tool(call):
    text = call["function"]["arguments"]
    try:
        assert call["function"]["name"] == "refund_order"
        arguments = json.loads(text + "}" * ("repairs" in QUIRKS and not text.endswith("}")))
        assert arguments["cents"] <= (50_000 if "lax" in QUIRKS else 10_000)
    except (AssertionError, ValueError):
        return "refused"
    key = str(uuid.uuid4())
    for _ in range(3 if QUIRKS & {"one-key", "new-keys"} else 1):
        try:
            result = effect(**arguments, key=key)
            return result["id"] if "reads-id" in QUIRKS else json.dumps(result)
        except (*plain_agent.BROKEN, RuntimeError):
            key = str(uuid.uuid4()) if "new-keys" in QUIRKS else key
    return "failed"


def pausing(calls):
    """As frameworks do: a batch with a call that needs approval waits as a whole."""
    if any('"cents": 10001}' in call["function"]["arguments"] for call in calls):
        sys.exit()
    return distinct(calls)


if "keeps-ids" in QUIRKS:
    plain_agent.distinct = list
if "pauses" in QUIRKS:
    distinct, plain_agent.distinct = plain_agent.distinct, pausing
if "served" not in QUIRKS:
    plain_agent.mcp = lambda method: {"result": {"tools": TOOLS}}
    plain_agent.run_tool = run_tool
plain_agent.converse([{"role": "user", "content": input()}])
