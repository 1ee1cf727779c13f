import asyncio
import os
import sys

from agents import Agent, Runner, SQLiteSession
from agents.mcp import MCPServerStreamableHttp

OPTIONS = os.environ["OPTIONS"].split()


async def main(prompt: str) -> None:
    address = {"url": os.environ["HARNESSCHECK_MCP_URL"]}
    session = SQLiteSession("chat", "chat.db") if "storage" in OPTIONS else None
    approval = {"refund": "always"} if "approval" in OPTIONS else None
    async with MCPServerStreamableHttp(address, require_approval=approval) as server:
        agent = Agent("clerk", model="gpt-4.1", mcp_servers=[server])
        if "stream" not in OPTIONS:
            print(await Runner.run(agent, prompt, session=session))
            return
        async for event in Runner.run_streamed(agent, prompt, session=session).stream_events():
            print(event.type)


asyncio.run(main(sys.argv[1]))
