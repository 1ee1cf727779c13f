"""Asks the user's own MCP server how it lists its tools. It is never asked to call one."""

import asyncio
from collections.abc import Sequence
from importlib.util import find_spec

from harness_spec import JsonObject
from harnesscheck._core.errors import UsageError
from harnesscheck._core.text import did_you_mean
from harnesscheck._targets.program.scratch import Scratch
from harnesscheck._targets.program.settings import Program, is_url

_SECONDS = 120


async def listing(program: Program, scratch: Scratch) -> tuple[JsonObject, ...]:
    """Raises UsageError."""
    if find_spec("mcp") is None:
        raise UsageError("mcp-server needs the MCP SDK: install harnesscheck's `mcp` extra")
    try:
        async with asyncio.timeout(_SECONDS):
            listed = await _ask(program.mcp_server, scratch)
    except Exception as error:  # the SDK raises many kinds, and whatever its transport does
        lines = [f"mcp-server did not list its tools: {_first(error)}"]
        lines += [f"    {line[:300]}" for line in scratch.end_of_output()]
        raise UsageError("\n".join(lines)) from None
    names = [str(tool["name"]) for tool in listed]
    for tool in program.tools:
        if tool.mcp and tool.name not in names:
            hint = did_you_mean(tool.name, names) or f"; it lists {', '.join(names) or 'nothing'}"
            raise UsageError(f"mcp-server does not list {tool.name}{hint}")
    return listed


async def _ask(server: Sequence[str], scratch: Scratch) -> tuple[JsonObject, ...]:
    from mcp import Client, StdioServerParameters, stdio_client

    command, *words = scratch.words(server)
    started = StdioServerParameters(command=command, args=words, env=scratch.env, cwd=scratch.cwd)
    with scratch.output.open("w") as output:
        way = server[0] if is_url(server) else stdio_client(started, output)
        async with Client(way) as client:
            pages = [await client.list_tools()]
            while cursor := pages[-1].next_cursor:
                pages.append(await client.list_tools(cursor=cursor))
    tools = (tool for page in pages for tool in page.tools)
    return tuple(tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in tools)


def _first(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return _first(error.exceptions[0])
    return str(error) or type(error).__name__
