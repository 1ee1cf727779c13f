"""harnesscheck verify --run 'python langchain_agent.py {prompt}' --effort quick --jobs 2"""

import asyncio
import os
import sys

from langchain.agents import create_agent
from langchain.mcp import MCPAdapter
from langchain_openai import ChatOpenAI


async def main(prompt: str) -> None:
    async with MCPAdapter(os.environ["HARNESSCHECK_MCP_URL"]) as server:
        agent = create_agent(ChatOpenAI(model="gpt-4.1", streaming=True), await server.list_tools())
        state = await agent.ainvoke({"messages": [{"role": "user", "content": prompt}]})
    print(state["messages"][-1].content)


asyncio.run(main(sys.argv[1]))
