"""The suite's tools on a real MCP server, which the OpenAI Agents SDK reaches in memory."""

import asyncio

from agents import ToolInputGuardrail, ToolOutputGuardrail
from agents.mcp import MCPServerStdio
from mcp.client._memory import InMemoryTransport
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

from harnesscheck.agent import Setup


class InMemoryServer(MCPServerStdio):
    """The SDK's stdio client, with memory streams in place of the child process."""

    def __init__(
        self,
        setup: Setup,
        max_retry_attempts: int,
        before: list[ToolInputGuardrail[object]],
        after: list[ToolOutputGuardrail[object]],
    ) -> None:
        super().__init__(
            {"command": "in-memory"},
            cache_tools_list=True,
            client_session_timeout_seconds=setup.timeout,
            max_retry_attempts=max_retry_attempts,
            require_approval=dict.fromkeys(setup.needs_approval, "always") or None,
            tool_input_guardrails=before,
            tool_output_guardrails=after,
        )
        self._peer = MCPServer("harnesscheck", log_level=None)
        for tool in setup.tools:
            hints = ToolAnnotations(idempotent_hint=tool.idempotent)
            self._peer.add_tool(tool.function, annotations=hints, structured_output=False)

    def create_streams(self) -> InMemoryTransport:
        return InMemoryTransport(self._peer)

    async def start(self) -> None:
        """Connect, and stay connected until the scenario's tasks are cancelled."""
        connected = asyncio.get_running_loop().create_future()

        async def hold() -> None:
            async with self:
                connected.set_result(None)
                await asyncio.Event().wait()

        self._holder = asyncio.create_task(hold())
        done, _ = await asyncio.wait([connected, self._holder], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
