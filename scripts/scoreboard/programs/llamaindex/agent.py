import asyncio
import os
import sys

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.memory import Memory
from llama_index.llms.openai import OpenAI
from llama_index.tools.mcp import aget_tools_from_mcp_url

OPTIONS = os.environ["OPTIONS"].split()


async def main(prompt: str) -> None:
    tools = await aget_tools_from_mcp_url(os.environ["HARNESSCHECK_MCP_URL"])
    agent = FunctionAgent(llm=OpenAI("gpt-4.1"), tools=tools, streaming="stream" in OPTIONS)
    memory = Memory.from_defaults("chat", async_database_uri="sqlite+aiosqlite:///chat.db")
    print(await agent.run(prompt, memory=memory if "storage" in OPTIONS else None))


asyncio.run(main(sys.argv[1]))
