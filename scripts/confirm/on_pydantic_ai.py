"""Confirms the scoreboard's Pydantic AI findings."""

import asyncio

from common import confirms, main
from pydantic_ai import Agent, Tool, UsageLimits
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel


@confirms("2 charges under a limit of 1")
async def a_timed_out_call_is_not_counted() -> str:
    charges = []
    replies = [ToolCallPart("pay", {}, "a"), ToolCallPart("pay", {}, "b"), TextPart("Done.")]

    async def pay() -> str:
        charges.append("charge")
        await asyncio.sleep(60 if len(charges) == 1 else 0)
        return "paid"

    model = FunctionModel(lambda messages, info: ModelResponse([replies.pop(0)]))
    agent = Agent(model, tools=[Tool(pay, timeout=0.2)])
    await agent.run("Pay the invoice.", usage_limits=UsageLimits(tool_calls_limit=1))
    return f"{len(charges)} charges under a limit of 1"


if __name__ == "__main__":
    main()
