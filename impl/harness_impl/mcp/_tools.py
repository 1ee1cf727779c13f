"""Lists a server's tools through the official SDK, and calls them."""

from functools import partial

from harness_impl.dispatch import Tool
from harness_spec import Json, JsonObject

try:
    from mcp import Client, RequestTimeoutError, types
except ImportError as error:
    raise ImportError("MCP tools need the SDK: pip install '/path/to/clone[mcp]'") from error

_MAX_PAGES = 1000


class ToolError(Exception):
    """The server answered with `isError`. It does not say whether anything was committed."""


async def mcp_tools(
    client: Client, *, trusted: bool = False, prefix: str = "", timeout: float | None = None
) -> list[Tool]:
    """The tools of a connected client. They work for as long as it stays connected.

    A server's `idempotentHint` and `readOnlyHint` are believed only if it is `trusted`.
    `prefix` goes before each name, to keep the tools of two servers apart.
    """
    if not isinstance(trusted, bool):
        raise TypeError(f"trusted must be True or False, not {trusted!r}")
    return [
        Tool(
            prefix + listed.name,
            partial(_call, client, listed.name),
            listed.input_schema,
            idempotent=trusted and _claims_idempotence(listed.annotations),
            timeout=timeout,
            description=listed.description or "",
        )
        for listed in await _list(client)
    ]


async def _list(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if (cursor := page.next_cursor) is None:
            return tools
    raise ValueError(f"the server's list of tools did not end within {_MAX_PAGES} pages")


def _claims_idempotence(hints: types.ToolAnnotations | None) -> bool:
    return hints is not None and bool(hints.idempotent_hint or hints.read_only_hint)


async def _call(client: Client, name: str, arguments: JsonObject) -> Json:
    """When this is cancelled, as it is at a timeout, the SDK tells the server."""
    try:
        result = await client.call_tool(name, dict(arguments))
    except RequestTimeoutError as error:  # the client's own read timeout
        raise TimeoutError(error.message) from error
    if result.is_error:
        raise ToolError(_content(result))
    return _content(result)


def _content(result: types.CallToolResult) -> Json:
    if not result.content:
        structured: Json = result.structured_content
        return structured
    texts = [block.text for block in result.content if isinstance(block, types.TextContent)]
    if len(texts) == len(result.content):
        return "\n".join(texts)
    return [b.model_dump(mode="json", by_alias=True, exclude_none=True) for b in result.content]
