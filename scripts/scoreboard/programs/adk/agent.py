import asyncio
import os
import sys

from google.adk import Agent, Runner
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.sessions import InMemorySessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools.mcp_tool import McpToolset, StreamableHTTPConnectionParams

OPTIONS = os.environ["OPTIONS"].split()


async def main(prompt: str) -> None:
    server = StreamableHTTPConnectionParams(url=os.environ["HARNESSCHECK_MCP_URL"])
    tools = [McpToolset(connection_params=server, tool_filter=["pay", "read", "sweep"])]
    if "approval" in OPTIONS:
        tools.append(
            McpToolset(connection_params=server, tool_filter=["refund"], require_confirmation=True)
        )
    agent = Agent(name="clerk", model="gemini-2.5-flash", tools=tools)
    mode = StreamingMode.SSE if "stream" in OPTIONS else StreamingMode.NONE
    sessions = SqliteSessionService("chat.db") if "storage" in OPTIONS else InMemorySessionService()
    async with Runner(app_name="bank", agent=agent, session_service=sessions) as runner:
        await runner.run_debug(prompt, run_config=RunConfig(streaming_mode=mode))


asyncio.run(main(sys.argv[1]))
