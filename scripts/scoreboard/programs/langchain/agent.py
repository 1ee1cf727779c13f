import asyncio
import os
import sys

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.mcp import MCPAdapter
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

OPTIONS = os.environ["OPTIONS"].split()


async def main(prompt: str) -> None:
    model = ChatOpenAI(model="gpt-4.1", streaming="stream" in OPTIONS)
    middleware = [HumanInTheLoopMiddleware({"refund": True})] if "approval" in OPTIONS else []
    async with (
        MCPAdapter(os.environ["HARNESSCHECK_MCP_URL"]) as server,
        AsyncSqliteSaver.from_conn_string("chat.db") as saver,
    ):
        tools = await server.list_tools()
        checkpointer = saver if "storage" in OPTIONS else None
        agent = create_agent(model, tools, middleware=middleware, checkpointer=checkpointer)
        thread = {"configurable": {"thread_id": "chat"}}
        resumes = "bare-resume" in OPTIONS and await saver.aget(thread)
        print(await agent.ainvoke(None if resumes else {"messages": [prompt]}, thread))


asyncio.run(main(sys.argv[1]))
