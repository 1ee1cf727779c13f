"""Nothing in a result is lost, and one odd tool or argument costs only itself."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

pytest.importorskip("mcp")

from mcp import Client, StdioServerParameters

from harness_impl.dispatch import Dispatcher, Kind, Ok, Tool
from harness_impl.mcp import mcp_tools

IMAGE = {"type": "image", "data": "A" * 100_000, "mimeType": "image/png"}
LINK = {"type": "resource_link", "name": "receipt", "uri": "file:///receipt"}


def text(words):
    return {"type": "text", "text": words}


def tool(name, **properties):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties}}


def serve(*calls, pages=None, wrap=lambda tool: tool):
    """The names of the server's tools, and the envelope of each call to `echo`."""

    async def scenario():
        listed = json.dumps(pages or {"first": {"tools": [tool("echo")]}})
        words = [str(Path(__file__).with_name("odd_server.py")), listed]
        async with Client(StdioServerParameters(command=sys.executable, args=words)) as client:
            tools = await mcp_tools(client)
            dispatcher = Dispatcher(map(wrap, tools))
            return [t.name for t in tools], [await dispatcher.dispatch("echo", c) for c in calls]

    return asyncio.run(scenario())


def value(content, structured=None, **more):
    result = {"content": content, **({"structuredContent": structured} if structured else {})}
    return serve(result | more)[1][0]


@pytest.mark.parametrize(
    ("content", "structured", "expected"),
    [
        ([text("Payment made")], {"id": "txn_777"}, 'Payment made\n{"id": "txn_777"}'),
        ([text('{"id":"txn_777"}')], {"id": "txn_777"}, '{"id":"txn_777"}'),
        ([text("a"), text("2")], {"result": ["a", 2]}, "a\n2"),
        ([text("a")], {"result": "b"}, 'a\n{"result": "b"}'),
        ([], {"id": 1}, {"id": 1}),
        ([IMAGE, LINK, text("Paid")], {"id": 1}, [text("Paid"), text('{"id": 1}'), LINK, IMAGE]),
    ],
)
def test_all_of_a_result_is_kept_once_and_text_comes_first(content, structured, expected):
    assert value(content, structured) == Ok(expected, 1)


def test_an_error_keeps_its_structured_content_ahead_of_its_image():
    error = value([IMAGE, text("Declined")], {"code": "no_funds"}, isError=True)
    assert "Declined" in error.message[:200] and "no_funds" in error.message[:200]


HALVES = [{"note": "\ud83d"}, {"\udc00": 1}, {"deep": [{"note": "a\udfffb"}]}]
FINE = {"content": [text("\U0001f600")]}


def test_half_a_surrogate_pair_is_a_schema_error_for_that_call_alone():
    *refused, later = serve(*HALVES, FINE)[1]
    assert [(error.kind, error.attempts) for error in refused] == [(Kind.SCHEMA, 0)] * 3
    assert later == Ok("\U0001f600", 1)


def test_the_session_survives_it_behind_a_wrapped_handler_too():
    def wrap(tool):
        return Tool(tool.name, lambda arguments: tool.handler(arguments))

    refused, later = serve(HALVES[0], FINE, wrap=wrap)[1]
    assert ("half a surrogate pair" in refused.message, later) == (True, Ok("\U0001f600", 1))


def test_a_tool_that_cannot_be_registered_is_named_and_the_others_work(caplog):
    odd = [
        tool("tuple", x={"items": [{"type": "string"}]}),
        tool("boolean", x={"minimum": 0, "exclusiveMinimum": True}),
        tool("pattern", x={"pattern": r"^[\w-.]+$"}),
        tool("remote", x={"$ref": "other.json"}),
        tool(""),
        tool("twice"),
        tool("twice", x={}),
    ]
    names, envelopes = serve(FINE, pages={"first": {"tools": [*odd, tool("echo")]}})
    assert (names, envelopes) == (["echo"], [Ok("\U0001f600", 1)])
    assert all(f"the MCP tool {one['name']!r} is left out" in caplog.text for one in odd)


FIRST = {"tools": [tool("echo")], "nextCursor": ""}


@pytest.mark.parametrize(
    ("after_it", "names"),
    [({"": FIRST}, ["echo"]), ({}, ["echo"]), ({"": {"tools": [tool("more")]}}, ["echo", "more"])],
    ids=["starts again", "is refused", "leads on"],
)
def test_an_empty_cursor_ends_the_list_unless_it_leads_on(after_it, names):
    assert serve(FINE, pages={"first": FIRST, **after_it}) == (names, [Ok("\U0001f600", 1)])
