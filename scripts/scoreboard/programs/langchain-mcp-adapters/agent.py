import asyncio
import os
import sys

from langchain.agents import create_agent
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_openai import ChatOpenAI

OPTIONS = os.environ["OPTIONS"].split()


async def main(prompt: str) -> None:
    server = {"transport": "streamable_http", "url": os.environ["HARNESSCHECK_MCP_URL"]}
    tools = await MultiServerMCPClient({"bank": server}).get_tools()
    agent = create_agent(ChatOpenAI(model="gpt-4.1", streaming="stream" in OPTIONS), tools)
    print(await agent.ainvoke({"messages": [prompt]}))


asyncio.run(main(sys.argv[1]))
