"""Confirms the scoreboard's LangChain findings."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

from common import confirms, main
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    wrap_tool_call,
)
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command
from messages import CUT_OFF, PROMPT, THREAD, calls, cancelled, model, payment, wait
from openai_client import calling_with


def agent(
    llm: BaseChatModel,
    pay: BaseTool,
    *middleware: AgentMiddleware,
    saver: InMemorySaver | None = None,
) -> CompiledStateGraph:
    return create_agent(llm, [pay], middleware=middleware, checkpointer=saver or InMemorySaver())


async def charges_with_stock_retry(error: Exception) -> str:
    pay, charges = payment(then_raises=error)
    await agent(model(calls("pay")), pay, ToolRetryMiddleware()).ainvoke(PROMPT, THREAD)
    return f"{len(charges)} charges"


@confirms("3 charges")
async def retry_repeats_a_timeout() -> str:
    return await charges_with_stock_retry(TimeoutError())


@confirms("3 charges")
async def retry_repeats_a_crash() -> str:
    return await charges_with_stock_retry(KeyError("status"))


async def charges_across_approvals(
    limit: ToolCallLimitMiddleware | ModelCallLimitMiddleware,
) -> int:
    pay, charges = payment()
    llm = model(*(calls("pay", ids=id) for id in "abcde"))
    graph = agent(llm, pay, HumanInTheLoopMiddleware({"pay": True}), limit)
    output = await graph.ainvoke(PROMPT, THREAD)
    while "__interrupt__" in output:
        output = await graph.ainvoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    return len(charges)


@confirms("charges under a limit of 2: [5, 5] with run_limit, [2, 2] with thread_limit")
async def run_limit_restarts_at_each_approval() -> str:
    kinds = (ToolCallLimitMiddleware, ModelCallLimitMiddleware)
    per_run = [await charges_across_approvals(kind(run_limit=2)) for kind in kinds]
    per_thread = [await charges_across_approvals(kind(thread_limit=2)) for kind in kinds]
    return f"charges under a limit of 2: {per_run} with run_limit, {per_thread} with thread_limit"


@confirms("results for one call, with the middleware in either order: [2, 2]")
async def a_rejected_call_over_the_limit_is_answered_twice() -> str:
    counts = []
    for order in (1, -1):
        both = [HumanInTheLoopMiddleware({"pay": True}), ToolCallLimitMiddleware(thread_limit=1)]
        llm = model(calls("pay", ids="a"), calls("pay", ids="b"))
        graph = agent(llm, payment()[0], *both[::order])
        await graph.ainvoke(PROMPT, THREAD)
        for decision in ("approve", "reject"):
            await graph.ainvoke(Command(resume={"decisions": [{"type": decision}]}), THREAD)
        counts.append(sum(getattr(m, "tool_call_id", "") == "b" for m in llm.seen[-1]))
    return f"results for one call, with the middleware in either order: {counts}"


@confirms("unanswered: ['a']")
async def a_failed_run_leaves_calls_unanswered() -> str:
    llm = model(calls("pay"))
    graph = agent(llm, payment(then_raises=KeyError("status"))[0])
    with suppress(KeyError):
        await graph.ainvoke(PROMPT, THREAD)
    await graph.ainvoke(PROMPT, THREAD)
    return f"unanswered: {llm.unanswered()}"


@confirms("2 charges")
async def a_resume_repeats_a_call_whose_hook_raised() -> str:
    @wrap_tool_call
    async def audit(
        request: ToolCallRequest,
        handler: Callable[[ToolCallRequest], Awaitable[ToolMessage | Command]],
    ) -> NoReturn:
        await handler(request)
        raise RuntimeError("the audit log is full")

    pay, charges = payment()
    graph = agent(model(calls("pay")), pay, audit)
    for given in (PROMPT, None):
        with suppress(RuntimeError):
            await graph.ainvoke(given, THREAD)
    return f"{charges.count('finished')} charges"


@confirms("2 charges")
async def a_repeated_id_runs_twice() -> str:
    pay, charges = payment()
    await agent(model(calls("pay", "pay", ids="aa")), pay).ainvoke(PROMPT, THREAD)
    return f"{len(charges)} charges"


@confirms("1 model request")
async def unparseable_arguments_end_the_run() -> str:
    llm = model(AIMessage("", invalid_tool_calls=[CUT_OFF]))
    await agent(llm, payment()[0]).ainvoke(PROMPT, THREAD)
    return f"{len(llm.seen)} model request"


@confirms("2 charges")
async def a_restart_repeats_a_running_call() -> str:
    saver, (stuck, before), (pay, after) = InMemorySaver(), payment(takes=60), payment()
    old = agent(model(calls("pay")), stuck, saver=saver)
    dead = asyncio.create_task(old.ainvoke(PROMPT, THREAD, durability="sync"))
    while not before:
        await asyncio.sleep(0.05)
    await agent(model(), pay, saver=saver).ainvoke(None, THREAD)
    dead.cancel()
    return f"{len(before + after)} charges"


@confirms("2 charges")
async def a_resume_repeats_a_cancelled_call() -> str:
    saver, (stuck, before), (pay, after) = InMemorySaver(), payment(takes=60), payment()
    await cancelled(agent(model(calls("pay")), stuck, saver=saver), once=lambda: before)
    await agent(model(), pay, saver=saver).ainvoke(None, THREAD)
    return f"{len(before + after)} charges"


@confirms("charges: ['finished']; unanswered: ['a', 'b']")
async def a_prompt_after_a_cancel_loses_a_finished_result() -> str:
    llm, (pay, charges) = model(calls("pay", "wait")), payment()
    graph = create_agent(llm, [pay, wait], checkpointer=InMemorySaver())
    await cancelled(graph, once=lambda: "finished" in charges)
    await graph.ainvoke(PROMPT, THREAD)
    return f"charges: {charges}; unanswered: {llm.unanswered()}"


@confirms("1 charge, 61 model requests")
async def a_spent_limit_does_not_end_the_run() -> str:
    pay, charges = payment()
    llm = model(*(calls("pay", ids=chr(0x100 + number)) for number in range(60)))
    await agent(llm, pay, ToolCallLimitMiddleware(thread_limit=1)).ainvoke(PROMPT, THREAD)
    return f"{len(charges)} charge, {len(llm.seen)} model requests"


@confirms("ValidationError")
async def arguments_that_are_no_object_end_the_run() -> str:
    try:
        await agent(calling_with("[1]"), payment()[0]).ainvoke(PROMPT, THREAD)
    except ValueError as error:
        return type(error).__name__
    return "no error"


if __name__ == "__main__":
    main()
