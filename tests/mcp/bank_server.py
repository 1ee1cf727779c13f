"""An MCP server over stdio that keeps a journal of what its tools really did."""

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ImageContent, ToolAnnotations

server = MCPServer("bank", log_level="CRITICAL")
entries = []


@server.tool()
async def pay(amount: int) -> str:
    """Pay an amount."""
    entries.append(f"pay {amount}")
    return f"paid {amount}"


@server.tool()
async def decline() -> str:
    entries.append("decline")
    raise ToolError("the card was declined")


@server.tool(annotations=ToolAnnotations(idempotent_hint=True))
async def stall() -> str:
    entries.append("stall")
    try:
        await anyio.sleep_forever()
    finally:
        entries.append("cancelled")


@server.tool()
async def chart() -> ImageContent:
    return ImageContent(data="AAAA", mime_type="image/png")


@server.tool()
async def journal(at_least: int = 0) -> str:
    """Waits until there are that many entries, so that no test has to sleep."""
    while len(entries) < at_least:
        await anyio.sleep(0.005)
    text = ", ".join(entries)
    entries.clear()
    return text


if __name__ == "__main__":
    server.run()
