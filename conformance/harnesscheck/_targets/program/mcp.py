"""The suite's tools as an MCP server, over streamable HTTP.

It is written by hand because its job is to misbehave on cue: hold a call, or drop its connection
once it has committed. It speaks the versions that begin with `initialize`. A newer client tries
`server/discover` first, and falls back when it is told that there is no such method.
"""

import itertools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from aiohttp import web

from harness_spec import Json, JsonObject
from harnesscheck._dialects.history import json_text, member, text_of
from harnesscheck._dialects.writer import event
from harnesscheck._targets.program.exchange import Exchange, json_response

_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
_PARSE_ERROR, _INVALID_REQUEST, _NO_SUCH_METHOD, _INVALID_PARAMS = -32700, -32600, -32601, -32602


def listed_as(name: str, description: str, schema: JsonObject, **hints: bool) -> JsonObject:
    return {"name": name, "description": description, "inputSchema": schema, "annotations": hints}


@dataclass(eq=False)
class ToolRequest:
    """A `tools/call` that waits for its answer."""

    tool: str
    arguments: Json
    _id: Json
    _exchange: Exchange
    _may_stream: bool
    on_abandon: Callable[[], object] = field(default=lambda: None)  # a cancel, or a hang-up

    def open_stream(self) -> None:
        """Answer in an event stream that begins now, and not in one response at the end."""
        if self._may_stream:
            self._exchange.send(b": working\n\n")

    def succeed(self, result: Json) -> None:
        self._answer(json_text(result), is_error=False)

    def fail(self, status: int, text: str) -> None:
        """MCP has one kind of failure, whatever the status would be over plain HTTP."""
        self._answer(text, is_error=True)

    def drop(self) -> None:
        self._exchange.cut()

    def abandon(self) -> None:
        """The client has cancelled it, and expects no answer."""
        if self._exchange.waiting:
            self._exchange.end()
            self.on_abandon()

    def _answer(self, text: str, is_error: bool) -> None:
        content = [{"type": "text", "text": text}]
        message = _result(self._id, {"content": content, "isError": is_error})
        if self._exchange.began:
            self._exchange.send(event(message, "message"))
            self._exchange.end()
        else:
            self._exchange.respond(message)


class McpServer:
    def __init__(
        self, tools: Sequence[JsonObject], on_call: Callable[[ToolRequest], object]
    ) -> None:
        self._tools, self._on_call = tools, on_call
        self._sessions = itertools.count(1)
        self._open: dict[tuple[str, str], ToolRequest] = {}  # by session and request id
        self.listed = False

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method != "POST":  # the server never speaks first, and keeps no session
            return web.Response(status=200 if request.method == "DELETE" else 405)
        try:
            message = json.loads(await request.read())
        except (ValueError, RecursionError):
            return json_response(_error(None, _PARSE_ERROR, "Parse error"), 400)
        if not isinstance(message, dict):
            return json_response(_error(None, _INVALID_REQUEST, "Invalid Request"), 400)
        session = request.headers.get("Mcp-Session-Id", "")
        method, params, id = message.get("method"), message.get("params"), message.get("id")
        named = self._open.get((session, json.dumps(member(params, "requestId"))))
        if method == "notifications/cancelled" and named is not None:
            named.abandon()
        if method is None or "id" not in message:
            return web.Response(status=202)
        if method == "tools/call":
            return await self._call(request, session, id, params)
        result = self._answer(method, params)
        if result is None:
            return json_response(_error(id, _NO_SUCH_METHOD, "Method not found"))
        response = json_response(_result(id, result))
        if method == "initialize":
            response.headers["Mcp-Session-Id"] = f"session-{next(self._sessions)}"
        return response

    def _answer(self, method: Json, params: Json) -> JsonObject | None:
        match method:
            case "initialize":
                asked = member(params, "protocolVersion")
                return {
                    "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[-1],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "harnesscheck", "version": "1"},
                }
            case "ping":
                return {}
            case "tools/list":
                self.listed = True
                return {"tools": list(self._tools)}
        return None

    async def _call(
        self, request: web.BaseRequest, session: str, id: Json, params: Json
    ) -> web.StreamResponse:
        name, arguments = text_of(member(params, "name")), member(params, "arguments")
        if all(tool["name"] != name for tool in self._tools):
            return json_response(_error(id, _INVALID_PARAMS, f"Unknown tool: {name}"))
        exchange = Exchange(request)
        may_stream = "text/event-stream" in request.headers.get("Accept", "")
        call = ToolRequest(name, {} if arguments is None else arguments, id, exchange, may_stream)
        exchange.on_hang_up = lambda: call.on_abandon()
        self._open[session, json.dumps(id)] = call
        self._on_call(call)
        try:
            return await exchange.serve()
        finally:
            self._open.pop((session, json.dumps(id)), None)


def _result(id: Json, result: Json) -> JsonObject:
    return {"jsonrpc": "2.0", "id": id, "result": result}


def _error(id: Json, code: int, message: str) -> JsonObject:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}
