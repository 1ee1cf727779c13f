"""Lists a server's tools through the official SDK, and calls them."""

import json
import logging

from harness_impl.dispatch import Tool
from harness_impl.dispatch._registry import CheckingHandler, prepare
from harness_impl.dispatch._settings import check_seconds
from harness_spec import Json, JsonObject

try:
    from mcp import Client, MCPError, RequestTimeoutError, types

    from harness_impl.mcp._results import value_of
except ImportError as error:
    raise ImportError("MCP tools need the SDK: pip install '/path/to/clone[mcp]'") from error

_MAX_PAGES = 1000
_logger = logging.getLogger("harness_impl")


class ToolError(Exception):
    """The server answered with `isError`. It does not say whether anything was committed."""


async def mcp_tools(
    client: Client, *, trusted: bool = False, prefix: str = "", timeout: float | None = None
) -> list[Tool]:
    """The tools of a connected client. They work for as long as it stays connected.

    A server's `idempotentHint` and `readOnlyHint` are believed only if it is `trusted`. `prefix`
    goes before each name, to keep the tools of two servers apart.

    - The list is read once. A tool whose schema is not valid JSON Schema, or whose name is used
      twice, is left out, and a logged warning names it. The SDK itself refuses a whole list in
      which a tool has no `inputSchema` of type `object`.
    - Arguments are checked against the server's schema before they are sent. Half a surrogate pair,
      which MCP cannot carry, is a `schema` error too. The call's key is not sent: MCP has no field
      for it.
    - A result is its text, then its `structuredContent` as JSON unless the text says the same. With
      other blocks it is a list, in which images, audio and blobs come after all the text.
    - A result with `isError` is an `internal` error, and is not retried.
    - The SDK turns a result that does not fit the tool's `outputSchema` into an error, although the
      tool has run. To get that result, pass `validate_tool_results=False` to `Client`.
    - A timeout or a cancel is sent to the server, which may or may not stop.
    """
    if not isinstance(trusted, bool):
        raise TypeError(f"trusted must be True or False, not {trusted!r}")
    if timeout is not None:  # the caller's mistake, which must not pass for the server's
        check_seconds("timeout", timeout)
    tools = []
    for name, (listed, *others) in (await _list(client)).items():
        try:
            if others:
                raise ValueError("the server lists different tools under that name")
            tool = Tool(
                prefix + name,
                _Remote(client, name),
                listed.input_schema,
                idempotent=trusted and _claims_idempotence(listed.annotations),
                timeout=timeout,
                description=listed.description or "",
            )
            prepare(tool)
        except ValueError as error:
            _logger.warning("the MCP tool %r is left out: %s", name, error)
        else:
            tools.append(tool)
    return tools


async def _list(client: Client) -> dict[str, list[types.Tool]]:
    """By name. An empty cursor is the end to some servers and not to others, so it is tried."""
    tools: dict[str, list[types.Tool]] = {}
    cursor: str | None = None
    followed = {cursor}
    for _ in range(_MAX_PAGES):
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor == "" and not isinstance(error, RequestTimeoutError):
                return tools
            raise
        for tool in page.tools:
            if tool not in tools.setdefault(tool.name, []):
                tools[tool.name].append(tool)
        if (cursor := page.next_cursor) is None or (cursor == "" and cursor in followed):
            return tools
        followed.add(cursor)
    raise ValueError(f"the server's list of tools did not end within {_MAX_PAGES} pages")


def _claims_idempotence(hints: types.ToolAnnotations | None) -> bool:
    return hints is not None and bool(hints.idempotent_hint or hints.read_only_hint)


class _Remote(CheckingHandler):
    def __init__(self, client: Client, name: str) -> None:
        self._client, self._name = client, name

    def check(self, arguments: Json) -> None:
        """What the transport cannot encode would kill its writer, and every other call with it."""
        try:
            json.dumps(arguments, ensure_ascii=False).encode()
        except UnicodeEncodeError as error:
            half = ascii(error.object[error.start])
            raise ValueError(f"{half} is half a surrogate pair, which MCP cannot carry") from None

    async def __call__(self, arguments: JsonObject) -> Json:
        """When this is cancelled, as it is at a timeout, the SDK tells the server."""
        self.check(arguments)  # again: a handler that wraps this one hides it from the dispatcher
        try:
            result = await self._client.call_tool(self._name, dict(arguments))
        except RequestTimeoutError as error:  # the client's own read timeout
            raise TimeoutError(error.message) from error
        value = value_of(result)
        if result.is_error:
            raise ToolError(
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            )
        return value
