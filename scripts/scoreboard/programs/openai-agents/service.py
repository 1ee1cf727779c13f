import asyncio
import os
import sys

import uvicorn
from agents import Agent, Runner
from agents.mcp import MCPServerStreamableHttp
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route

server = MCPServerStreamableHttp({"url": os.environ["HARNESSCHECK_MCP_URL"]})
agent = Agent("clerk", model="gpt-4.1", mcp_servers=[server])


async def chat(request: Request) -> PlainTextResponse:
    result = await Runner.run(agent, (await request.body()).decode())
    return PlainTextResponse(result.final_output)


async def main(port: int) -> None:
    app = Starlette(routes=[Route("/chat", chat, methods=["POST"])])
    async with server:
        await uvicorn.Server(uvicorn.Config(app, port=port)).serve()


asyncio.run(main(int(sys.argv[1])))
