"""Against a real server over stdio, on the real clock."""

import asyncio
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

pytest.importorskip("mcp")

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, types
from mcp.server import Server

from harness_impl.dispatch import Dispatcher, Kind, Ok
from harness_impl.mcp import mcp_tools

SERVER = StdioServerParameters(
    command=sys.executable, args=[str(Path(__file__).with_name("bank_server.py"))]
)


@pytest.fixture(scope="module")
def connected():
    """Runs `scenario(client)` against one server process, shared by the tests."""
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(Client(SERVER)) as c:
        yield lambda scenario: portal.call(scenario, c)


async def journal(client, at_least=0):
    result = await client.call_tool("journal", {"at_least": at_least}, read_timeout_seconds=20)
    return result.content[0].text


async def call(client, tool, arguments, entries=0, timeout=None, **settings):
    dispatcher = Dispatcher(await mcp_tools(client, **settings), max_attempts=2)
    envelope = await dispatcher.dispatch(tool, arguments, timeout=timeout)
    await dispatcher.drain()
    return envelope, await journal(client, entries)


def test_a_call_runs_once_on_the_server_and_returns_its_text(connected):
    outcome = connected(partial(call, tool="bank.pay", arguments={"amount": 5}, prefix="bank."))
    assert outcome == (Ok("paid 5", 1), "pay 5")


def test_the_servers_schema_stops_bad_arguments_before_they_are_sent(connected):
    envelope, seen = connected(partial(call, tool="pay", arguments={"amount": "5"}))
    assert (envelope.kind, seen) == (Kind.SCHEMA, "")


def test_an_is_error_result_is_a_failure_and_is_not_retried(connected):
    envelope, seen = connected(partial(call, tool="decline", arguments={}, trusted=True))
    assert (envelope.kind, seen) == (Kind.INTERNAL, "decline")
    assert "the card was declined" in envelope.message


def test_a_timeout_reaches_the_server_and_an_untrusted_hint_allows_no_retry(connected):
    envelope, seen = connected(partial(call, tool="stall", arguments={}, entries=2, timeout=0.4))
    assert (envelope.kind, envelope.attempts, seen) == (Kind.TIMEOUT, 1, "stall, cancelled")


def test_a_trusted_servers_hint_allows_a_retry(connected):
    scenario = partial(call, tool="stall", arguments={}, entries=4, timeout=0.4, trusted=True)
    envelope, seen = connected(scenario)
    assert (envelope.attempts, seen) == (2, "stall, cancelled, stall, cancelled")


def test_trust_does_not_make_a_tool_without_a_hint_idempotent(connected):
    tools = connected(partial(mcp_tools, trusted=True))
    assert [tool.name for tool in tools if tool.idempotent] == ["stall"]
    assert tools[0].description == "Pay an amount."


def test_a_cancel_reaches_the_server(connected):
    async def scenario(client):
        dispatcher = Dispatcher(await mcp_tools(client))
        caller = asyncio.create_task(dispatcher.dispatch("stall", {}))
        before = await journal(client, 1)
        caller.cancel()
        return before, await journal(client, 1)

    assert connected(scenario) == ("stall", "cancelled")


def test_content_that_is_not_text_is_kept_as_json(connected):
    envelope, _ = connected(partial(call, tool="chart", arguments={}))
    assert envelope.result == [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]


def paged_server():
    async def list_tools(context, params):
        page = int(params.cursor or 0) if params else 0
        tool = types.Tool(name=f"tool{page}", input_schema={"type": "object"})
        return types.ListToolsResult(tools=[tool], next_cursor=str(page + 1) if page < 2 else None)

    async def call_tool(context, params):
        await asyncio.Event().wait()

    return Server("paged", on_list_tools=list_tools, on_call_tool=call_tool)


def test_every_page_of_tools_is_listed():
    async def scenario():
        async with Client(paged_server()) as client:
            return [tool.name for tool in await mcp_tools(client)]

    assert asyncio.run(scenario()) == ["tool0", "tool1", "tool2"]


def test_the_clients_own_read_timeout_counts_as_a_timeout():
    async def scenario():
        async with Client(paged_server(), read_timeout_seconds=0.5) as client:
            return await Dispatcher(await mcp_tools(client)).dispatch("tool0", {})

    envelope = asyncio.run(scenario())
    assert (envelope.kind, envelope.attempts, envelope.outcome_unknown) == (Kind.TIMEOUT, 1, True)


def test_without_the_sdk_the_import_says_how_to_install_it():
    code = "import sys; sys.modules['mcp'] = None; import harness_impl.mcp"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install '/path/to/clone[mcp]'" in done.stderr
