"""Confirms the scoreboard's Pydantic AI findings."""

import asyncio

from common import confirms, main
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, Tool, UsageLimits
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


@confirms("5 charges under a limit of 2")
async def message_history_restarts_the_count_at_each_approval() -> str:
    charges = []
    replies = [*(ToolCallPart("pay", {}, id) for id in "abcde"), TextPart("Done.")]

    async def pay() -> str:
        charges.append("charge")
        return "paid"

    agent = Agent[None, str | DeferredToolRequests](
        FunctionModel(lambda messages, info: ModelResponse([replies.pop(0)])),
        tools=[Tool(pay, requires_approval=True)],
        output_type=[str, DeferredToolRequests],
    )
    limits = UsageLimits(tool_calls_limit=2)
    result = await agent.run("Pay the invoices.", usage_limits=limits)
    while isinstance(result.output, DeferredToolRequests):
        approved = DeferredToolResults(approvals={result.output.approvals[0].tool_call_id: True})
        result = await agent.run(
            message_history=result.all_messages(),
            deferred_tool_results=approved,
            usage_limits=limits,
        )
    return f"{len(charges)} charges under a limit of 2"


if __name__ == "__main__":
    main()
