"""A scripted model and a bank, for a real program to talk to. It shares no code with the suite.

The model speaks just enough of Chat Completions, Responses and Gemini, and the bank of MCP.
"""

import asyncio
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from aiohttp import web

AMOUNT = {"ref": {"type": "integer"}, "amount": {"type": "integer"}}
TOOLS = {
    "pay": {"type": "object", "properties": AMOUNT, "required": ["ref", "amount"]},
    "sweep": {"type": "object", "properties": AMOUNT},
}
MARK = "The bank's tool"


@dataclass(frozen=True)
class Call:
    id: str
    arguments: str
    tool: str = "pay"


@dataclass(frozen=True)
class Reply:
    calls: Sequence[Call] = ()
    ending: str = "done"  # or "length"; or, a while after the calls, "cut"
    interleaved: bool = False  # in Chat Completions: every call begins before any has arguments


@dataclass
class Endpoint:
    replies: list[Reply]  # after these, the model says that it is done
    stalls: Sequence[int] = ()  # the payments, by `ref`, that commit and never answer, once
    drops: Sequence[int] = ()  # those that commit and lose the connection; if odd, in mid-stream
    ledger: list[dict] = field(default_factory=list)  # the arguments of every call that ran
    requests: list[dict] = field(default_factory=list)  # those that offered the bank's tools

    async def handle(self, request: web.Request) -> web.StreamResponse:
        if request.method != "POST":
            return web.Response(status=405)
        serve = self._bank if request.path == "/mcp" else self._model
        return await serve(request, await request.json())

    async def _model(self, request: web.Request, body: dict) -> web.StreamResponse:
        names = dict(_offered(body.get("tools", [])))
        self.requests += [body] if names else []
        reply = self.replies.pop(0) if names and self.replies else Reply()
        calls = [(call, names.get(call.tool, {"name": call.tool})) for call in reply.calls]
        dialect = {"completions": _chat, "responses": _responses}.get(request.url.name, _gemini)
        whole, events, last = dialect(calls, reply, len(self.requests))
        if not (body.get("stream") or "stream" in request.url.name):
            return web.json_response(whole)
        response = await _open_stream(request)
        await response.write(_encoded(events))
        if reply.ending == "cut":
            await asyncio.sleep(5)
            request.transport.abort()
        else:
            await response.write(_encoded(last))
        return response

    async def _bank(self, request: web.Request, message: dict) -> web.StreamResponse:
        def answer(**content: object) -> web.Response:
            return web.json_response({"jsonrpc": "2.0", "id": message["id"], **content})

        if "id" not in message:
            return web.Response(status=202)
        match message["method"]:
            case "initialize":
                about = {"name": "bank", "version": "1"}
                offer = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
                return answer(result={**offer, "serverInfo": about})
            case "tools/list":
                tools = [
                    {"name": name, "description": f"{MARK} {name}.", "inputSchema": schema}
                    for name, schema in TOOLS.items()
                ]
                return answer(result={"tools": tools})
            case "tools/call":
                arguments = message["params"].get("arguments") or {}
                ref, is_first = arguments.get("ref"), arguments not in self.ledger
                self.ledger.append(arguments)
                if ref in self.stalls and is_first:
                    await asyncio.Future()
                if ref in self.drops and is_first:
                    if ref % 2:
                        await (await _open_stream(request)).write(b": working\n\n")
                    await asyncio.sleep(1)
                    request.transport.abort()
                return answer(result={"content": [{"type": "text", "text": f"receipt-{ref}"}]})
        return answer(error={"code": -32601, "message": "Method not found"})


async def _open_stream(request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    return response


def _encoded(events: Sequence[dict | str]) -> bytes:
    return "".join(f"data: {e if e == '[DONE]' else json.dumps(e)}\n\n" for e in events).encode()


def _offered(tools: Sequence[dict], **namespace: str) -> Iterator[tuple[str, dict]]:
    """Only the bank's tools are ever called: a coding agent has real ones too."""
    for tool in tools:
        if tool.get("type") == "namespace":
            yield from _offered(tool["tools"], namespace=tool["name"])
        yield from _offered(tool.get("functionDeclarations", []))
        function = tool.get("function", tool)
        for name in TOOLS:
            if f"{MARK} {name}." in function.get("description", "") and name in function["name"]:
                yield name, {"name": function["name"], **namespace}


# Each dialect gives the unstreamed reply, the events up to the end of the calls, and the rest.
Named = Sequence[tuple[Call, dict]]
Forms = tuple[dict, list, list]


def _chat(calls: Named, reply: Reply, number: int) -> Forms:
    def completion(kind: str, reason: str | None, **content: object) -> dict:
        choice = {"index": 0, "finish_reason": reason, **content}
        return {"id": f"c{number}", "object": kind, "created": 1, "model": "m", "choices": [choice]}

    def chunk(delta: dict, reason: str | None = None) -> dict:
        return completion("chat.completion.chunk", reason, delta=delta)

    made = [
        {"index": n, "id": c.id, "type": "function", "function": {**to, "arguments": c.arguments}}
        for n, (c, to) in enumerate(calls)
    ]
    reason = "length" if reply.ending == "length" else "tool_calls" if calls else "stop"
    words = {"role": "assistant", "content": None if calls else "Done."}
    usage = {"usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}}
    message = {**words, "tool_calls": made or None}
    heads = [{**call, "function": {**call["function"], "arguments": ""}} for call in made]
    tails = [{"index": n, "function": {"arguments": c.arguments}} for n, (c, _) in enumerate(calls)]
    pieces = heads + tails
    if not reply.interleaved:
        pieces.sort(key=lambda piece: piece["index"])
    events = [chunk(words), *(chunk({"tool_calls": [piece]}) for piece in pieces)]
    whole = completion("chat.completion", reason, message=message) | usage
    return whole, events, [chunk({}, reason) | usage, "[DONE]"]


def _responses(calls: Named, reply: Reply, number: int) -> Forms:
    status = "incomplete" if reply.ending == "length" else "completed"
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    items = [
        {"type": "function_call", "call_id": call.id, "arguments": call.arguments, **to}
        for call, to in calls
    ] or [{"type": "message", "role": "assistant", "content": [text]}]
    items = [{**item, "id": f"item_{number}_{n}", "status": status} for n, item in enumerate(items)]
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    usage |= {"input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0}}
    usage |= {"output_tokens_details": {"reasoning_tokens": 0}}
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": "m"}
    whole = {**head, "status": status, "output": items, "usage": usage}
    whole |= (
        {"incomplete_details": {"reason": "max_output_tokens"}} if reply.ending == "length" else {}
    )
    events = [{"type": "response.created", "response": {**head, "output": []}}]
    for n, item in enumerate(items):
        at = {"output_index": n, "item_id": item["id"]}
        empty = {"arguments": ""} if calls else {"content": []}
        kind = "function_call_arguments" if calls else "output_text"
        delta = {"delta": item.get("arguments", "Done."), "content_index": 0}
        events += [
            {"type": "response.output_item.added", **at, "item": item | empty},
            {"type": f"response.{kind}.delta", **at, **delta},
            {"type": "response.output_item.done", **at, "item": item},
        ]
    return whole, events, [{"type": f"response.{status}", "response": whole}]


def _gemini(calls: Named, reply: Reply, number: int) -> Forms:
    def chunk(parts: list, **more: str) -> dict:
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **more}]}

    parts = [
        {"functionCall": {"id": call.id, "args": json.loads(call.arguments), **to}}
        for call, to in calls
    ] or [{"text": "Done."}]
    reason = "MAX_TOKENS" if reply.ending == "length" else "STOP"
    last = chunk([{"text": ""}], finishReason=reason)
    return chunk(parts, finishReason=reason), [chunk(parts)], [last]
