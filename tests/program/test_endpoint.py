"""The server on its own: MCP against the official SDK, and who may reach it."""

import asyncio
import sys
from contextlib import asynccontextmanager

import aiohttp
import pytest

from harnesscheck._targets.program.backend import Backend
from harnesscheck._targets.program.endpoint import Endpoint, Site
from harnesscheck._targets.program.mcp import McpServer, listed_as
from harnesscheck._targets.program.model import ModelServer
from harnesscheck._targets.program.scratch import STANDALONE

mcp = pytest.importorskip("mcp")
pytestmark = pytest.mark.asyncio
PAY = listed_as("pay", "Pays.", {"type": "object"}, idempotentHint=False)


@asynccontextmanager
async def serving():
    endpoint, calls = Endpoint(), asyncio.Queue()
    await endpoint.start()
    model = ModelServer(lambda asked: asked.answer())
    endpoint.site = Site(model, McpServer([PAY], calls.put_nowait), Backend((), {}, print))
    try:
        yield endpoint, calls
    finally:
        await endpoint.stop()


def client_of(endpoint, transport):
    if transport == "http":
        return mcp.Client(endpoint.mcp_url)
    relay = ["-I", "-S", str(STANDALONE / "relay.py"), endpoint.mcp_url]
    return mcp.Client(
        mcp.stdio_client(mcp.StdioServerParameters(command=sys.executable, args=relay))
    )


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_the_official_client_lists_calls_and_cancels(transport):
    async with serving() as (endpoint, calls), client_of(endpoint, transport) as client:
        (tool,) = (await client.list_tools()).tools
        assert (tool.name, tool.annotations.idempotent_hint) == ("pay", False)

        tasks = [asyncio.create_task(client.call_tool("pay", {"ref": n})) for n in range(3)]
        held = sorted([await calls.get() for _ in tasks], key=lambda call: call.arguments["ref"])
        held[1].open_stream()
        held[1].fail(502, "déclinée")
        result = await tasks[1]
        assert (result.is_error, result.content[0].text) == (True, "déclinée")

        abandoned = asyncio.Event()
        held[2].on_abandon = abandoned.set
        tasks[2].cancel()
        await abandoned.wait()

        held[0].succeed("paid")
        assert not (await tasks[0]).is_error
        with pytest.raises(mcp.MCPError, match="Unknown tool"):
            await client.call_tool("wipe", {})


@pytest.mark.parametrize("transport", ["http", "stdio"])
async def test_the_official_client_sees_a_dropped_connection(transport):
    async with serving() as (endpoint, calls), client_of(endpoint, transport) as client:
        task = asyncio.create_task(client.call_tool("pay", {}))
        held = await calls.get()
        held.open_stream()
        held.drop()
        with pytest.raises(mcp.MCPError):
            await task


async def test_nothing_is_served_outside_the_secret_path_or_passed_on():
    async with serving() as (endpoint, _), aiohttp.ClientSession() as session:
        assert endpoint.model_url.startswith("http://127.0.0.1:")
        body = {"model": "m", "messages": []}
        for base, status in ((endpoint.model_url, 200), (f"{endpoint.proxy_url}/v1", 404)):
            async with session.post(f"{base}/chat/completions", json=body) as response:
                assert response.status == status
        async with session.post(f"{endpoint.model_url}/messages", data=b"{") as response:
            assert response.status == 400
        itself = endpoint.proxy_url.replace("http:", "https:")
        with pytest.raises(aiohttp.ClientHttpProxyError, match="403"):
            await session.get(itself, proxy=endpoint.proxy_url)
        assert endpoint.site.elsewhere == [itself.removeprefix("https://")]
