"""Confirms the scoreboard's OpenAI Agents findings."""

import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from agents import Agent, Model, ModelBehaviorError, ModelResponse, Runner, Usage, function_tool
from agents.mcp import MCPServerStdio
from common import confirms, main
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)

SERVER = Path(__file__).with_name("slow_bank.py")
DONE = ResponseOutputMessage(
    type="message",
    id="m",
    role="assistant",
    status="completed",
    content=[ResponseOutputText(type="output_text", text="Done.", annotations=[])],
)


class Scripted(Model):
    def __init__(self, *replies: ResponseFunctionToolCall) -> None:
        self.replies = [*replies, DONE]

    async def get_response(self, *given: object, **options: object) -> ModelResponse:
        return ModelResponse([self.replies.pop(0)], Usage(), None)

    def stream_response(self, *given: object, **options: object) -> NoReturn:
        raise NotImplementedError


def call(name: str, amount: int = 1) -> ResponseFunctionToolCall:
    arguments = f'{{"amount": {amount}}}'
    return ResponseFunctionToolCall(
        type="function_call", call_id="a", name=name, arguments=arguments
    )


@function_tool
async def pay(amount: int) -> str:
    """Charge the card."""
    return "paid"


async def how_it_ends(*replies: ResponseFunctionToolCall) -> str:
    try:
        await Runner.run(Agent("billing", model=Scripted(*replies), tools=[pay]), "Pay.")
    except ModelBehaviorError as error:
        return type(error).__name__
    return "normally"


@confirms("ModelBehaviorError")
async def an_unknown_tool_ends_the_run() -> str:
    return await how_it_ends(call("pay_all"))


@confirms("ModelBehaviorError")
async def a_reused_id_ends_the_run() -> str:
    return await how_it_ends(call("pay", 1), call("pay", 2))


@confirms("3 charges")
async def mcp_retry_repeats_a_timeout() -> str:
    with tempfile.TemporaryDirectory() as folder:
        ledger = Path(folder, "ledger")
        async with MCPServerStdio(
            {"command": sys.executable, "args": [str(SERVER), str(ledger)]},
            client_session_timeout_seconds=6,  # it must also cover the server's start
            max_retry_attempts=2,
        ) as server:
            await Runner.run(
                Agent("billing", model=Scripted(call("pay")), mcp_servers=[server]), "Pay."
            )
        return f"{len(ledger.read_text().splitlines())} charges"


if __name__ == "__main__":
    main()
