"""The tools of an MCP server, as tools of the reference harness. Needs the `mcp` extra."""

from harness_impl.mcp._tools import mcp_tools

__all__ = ["mcp_tools"]
