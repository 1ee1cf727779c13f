"""An MCP server over stdio whose one tool charges at once, into the file given, and then stalls."""

import asyncio
import sys

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("bank", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(idempotent_hint=False))
async def pay(amount: int) -> str:
    with open(sys.argv[1], "a") as ledger:
        print(amount, file=ledger)
    await asyncio.sleep(600)
    return "paid"


if __name__ == "__main__":
    server.run()
