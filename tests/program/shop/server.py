"""The shop's own MCP server, on the official SDK. An argument renames its first tool."""

import sys

import payments
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("shop")


@server.tool(*sys.argv[1:], annotations=ToolAnnotations(idempotent_hint=True))
def refund_order(order_id: str, cents: int, reason: str = "unspecified") -> str:
    """Refund an order."""
    return payments.real_effect()["status"]


@server.tool()
def close_account() -> str:
    return payments.real_effect()["status"]


server.run()
