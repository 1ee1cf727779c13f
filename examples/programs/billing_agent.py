"""A hand-written agent on the official OpenAI and MCP SDKs, with one bug.

    harnesscheck verify --run 'python billing_agent.py {prompt}'

billing_agent_fixed.py differs only in `run_tool`. Neither knows of harnesscheck, except for the
name of the variable that holds the MCP server's URL.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import Client
from mcp.types import Tool
from openai import AsyncOpenAI

HISTORY = Path.home() / ".billing-agent.json"
UNKNOWN = "Interrupted. It may or may not have gone through: check before you try again."


async def run_tool(server: Client, tool: Tool, arguments: dict) -> str:
    for _ in range(3):  # the backend is flaky
        result = await server.call_tool(tool.name, arguments)
        if not result.is_error:
            break
    return "".join(part.text for part in result.content if part.type == "text")


async def answer(server: Client, tools: dict[str, Tool], call: dict) -> str:
    try:
        tool, arguments = tools[call["name"]], json.loads(call["arguments"])
    except (KeyError, ValueError) as error:
        return f"Bad call: {error!r}"
    return await run_tool(server, tool, arguments)


async def ask(model: AsyncOpenAI, messages: list[dict], tools: dict[str, Tool]) -> dict:
    offered = [
        {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
        for tool in tools.values()
    ]
    stream = await model.chat.completions.create(
        model="gpt-5",
        messages=messages,
        tools=[{"type": "function", "function": function} for function in offered],
        stream=True,
    )
    text, pieces = "", {}
    async for chunk in stream:
        for choice in chunk.choices:
            text += choice.delta.content or ""
            for piece in choice.delta.tool_calls or ():
                call = pieces.setdefault(piece.index, [piece.id, piece.function.name, ""])
                call[2] += piece.function.arguments or ""
    calls = []
    for id, name, arguments in dict.fromkeys(map(tuple, pieces.values())):  # without repeats
        id += "_" * sum(call["id"].rstrip("_") == id for call in calls)  # each under its own id
        function = {"name": name, "arguments": arguments}
        calls.append({"id": id, "type": "function", "function": function})
    return {"role": "assistant", "content": text} | ({"tool_calls": calls} if calls else {})


def save(messages: list[dict]) -> None:
    HISTORY.with_suffix(".new").write_text(json.dumps(messages))
    HISTORY.with_suffix(".new").replace(HISTORY)


async def main(prompt: str) -> None:
    resumed = prompt == "--resume"
    messages = json.loads(HISTORY.read_text()) if resumed else [{"role": "user", "content": prompt}]
    save(messages)
    async with AsyncOpenAI() as model, Client(os.environ["HARNESSCHECK_MCP_URL"]) as server:
        tools = {tool.name: tool for tool in (await server.list_tools()).tools}
        while calls := (reply := await ask(model, messages, tools)).get("tool_calls"):
            # Each call is saved as interrupted before it starts, in case the process dies.
            results = [{"role": "tool", "tool_call_id": c["id"], "content": UNKNOWN} for c in calls]
            messages += [reply, *results]
            for call, result in zip(calls, results, strict=True):
                save(messages)
                result["content"] = await answer(server, tools, call["function"])
            save(messages)
    print(reply["content"])


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
