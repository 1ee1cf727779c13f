import asyncio
import os
import sys

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.mcp import MCPToolset

OPTIONS = os.environ["OPTIONS"].split()


async def main(prompt: str) -> None:
    server = MCPToolset(os.environ["HARNESSCHECK_MCP_URL"])
    if "approval" in OPTIONS:
        tools = server.approval_required(lambda context, tool, arguments: tool.name == "refund")
        agent = Agent("openai:gpt-4.1", toolsets=[tools], output_type=[str, DeferredToolRequests])
    else:
        agent = Agent("openai:gpt-4.1", toolsets=[server])
    if "stream" not in OPTIONS:
        print(await agent.run(prompt))
        return
    async with agent.run_stream_events(prompt) as events:
        async for event in events:
            print(event)


asyncio.run(main(sys.argv[1]))
