"""Confirms the scoreboard's LangGraph findings."""

import asyncio
from contextlib import suppress
from typing import Any

from common import confirms, main
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import NodeTimeoutError
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, RetryPolicy, Send, interrupt
from messages import CUT_OFF, PROMPT, THREAD, calls, cancelled, model, payment, wait
from openai_client import calling_with


def agent(
    llm: BaseChatModel, *tools: BaseTool, saver: InMemorySaver | None = None, **node_options: Any
) -> CompiledStateGraph:
    async def ask(state: MessagesState) -> MessagesState:
        return {"messages": [await llm.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node("model", ask)
    graph.add_node("tools", ToolNode(tools), **node_options)
    graph.add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    return graph.compile(checkpointer=saver or InMemorySaver())


def flaky_read(failures: int) -> BaseTool:
    errors = [ConnectionError()] * failures

    @tool
    async def read() -> str:
        """Read the balance."""
        await asyncio.sleep(0.05)
        if errors:
            raise errors.pop()
        return "100"

    return read


@tool
async def refund() -> str:
    """Refund, once a person has agreed."""
    await asyncio.sleep(0.05)
    return "refunded" if interrupt("Refund?") else "rejected"


@confirms("3 charges, then 'Done.'")
async def retry_repeats_the_whole_batch() -> str:
    pay, charges = payment()
    graph = agent(model(calls("pay", "read")), pay, flaky_read(2), retry_policy=RetryPolicy())
    output = await graph.ainvoke(PROMPT, THREAD)
    return f"{len(charges)} charges, then {output['messages'][-1].content!r}"


@confirms("['started', 'started'] at once")
async def retry_repeats_a_call_that_still_runs() -> str:
    pay, charges = payment(takes=5)
    graph = agent(model(calls("pay", "read")), pay, flaky_read(1), retry_policy=RetryPolicy())
    run = asyncio.create_task(graph.ainvoke(PROMPT, THREAD))
    await asyncio.sleep(3)
    run.cancel()
    return f"{charges} at once"


@confirms("3 charges")
async def retry_repeats_a_node_timeout() -> str:
    pay, charges = payment(takes=60)
    graph = agent(model(calls("pay")), pay, retry_policy=RetryPolicy(), timeout=0.5)
    with suppress(NodeTimeoutError):
        await graph.ainvoke(PROMPT, THREAD)
    return f"{len(charges)} charges"


@confirms("charges when the payment had succeeded, was running, had timed out: [2, 2, 2]")
async def an_approval_repeats_the_whole_batch() -> str:
    counts = []
    for pay, charges in (payment(), payment(takes=0.5), payment(TimeoutError(), takes=0.5)):
        graph = agent(model(calls("pay", "refund")), pay, refund)
        await graph.ainvoke(PROMPT, THREAD)
        await asyncio.sleep(0.7 if len(counts) == 2 else 0)
        with suppress(TimeoutError):
            await graph.ainvoke(Command(resume=True), THREAD)
        counts.append(len(charges))
    return f"charges when the payment had succeeded, was running, had timed out: {counts}"


@confirms("2 charges")
async def a_resume_repeats_the_whole_batch() -> str:
    pay, charges = payment()
    graph = agent(model(calls("pay", "read")), pay, flaky_read(1))
    with suppress(ConnectionError):
        await graph.ainvoke(PROMPT, THREAD)
    await graph.ainvoke(None, THREAD)
    return f"{charges.count('finished')} charges"


@confirms("['started'] when the cancel returned, ['finished'] later")
async def a_failing_call_leaves_its_siblings_running() -> str:
    pay, charges = payment(takes=1.0)
    slow_retry = RetryPolicy(initial_interval=60)
    graph = agent(model(calls("pay", "read")), pay, flaky_read(1), retry_policy=slow_retry)
    run = asyncio.create_task(graph.ainvoke(PROMPT, THREAD))
    while not charges:
        await asyncio.sleep(0.01)
    await asyncio.sleep(0.3)
    run.cancel()
    await asyncio.wait([run])
    at_return = list(charges)
    await asyncio.sleep(1.2)
    return f"{at_return} when the cancel returned, {charges} later"


@confirms("unanswered: ['a']")
async def a_failed_run_leaves_calls_unanswered() -> str:
    llm = model(calls("pay"))
    graph = agent(llm, payment(then_raises=KeyError("status"))[0])
    with suppress(KeyError):
        await graph.ainvoke(PROMPT, THREAD)
    await graph.ainvoke(PROMPT, THREAD)
    return f"unanswered: {llm.unanswered()}"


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


@confirms("2 at once")
async def max_concurrency_does_not_reach_into_the_node() -> str:
    pay, charges = payment(takes=60)
    graph = agent(model(calls("pay", "pay")), pay)
    run = asyncio.create_task(graph.ainvoke(PROMPT, {**THREAD, "max_concurrency": 1}))
    await asyncio.sleep(1)
    run.cancel()
    return f"{len(charges)} at once"


@confirms("2 charges")
async def a_resume_repeats_a_cancelled_call() -> str:
    saver, (stuck, before), (pay, after) = InMemorySaver(), payment(takes=60), payment()
    await cancelled(agent(model(calls("pay")), stuck, saver=saver), once=lambda: before)
    await agent(model(), pay, saver=saver).ainvoke(None, THREAD)
    return f"{len(before + after)} charges"


@confirms("charges: ['finished']; unanswered: ['a', 'b']")
async def a_prompt_after_a_cancel_loses_a_finished_result() -> str:
    llm, (pay, charges) = model(calls("pay", "wait")), payment()

    async def ask(state: MessagesState) -> MessagesState:
        return {"messages": [await llm.ainvoke(state["messages"])]}

    def route(state: MessagesState) -> list[Send]:
        return [Send("tools", [call]) for call in state["messages"][-1].tool_calls]

    graph = StateGraph(MessagesState).add_node("model", ask)
    graph.add_node("tools", ToolNode([pay, wait])).add_edge(START, "model")
    compiled = graph.add_conditional_edges("model", route).compile(checkpointer=InMemorySaver())
    await cancelled(compiled, once=lambda: "finished" in charges)
    await compiled.ainvoke(PROMPT, THREAD)
    return f"charges: {charges}; unanswered: {llm.unanswered()}"


@confirms("3 charges")
async def retry_repeats_a_dropped_connection() -> str:
    pay, charges = payment(then_raises=ConnectionResetError())
    with suppress(ConnectionResetError):
        await agent(model(calls("pay")), pay, retry_policy=RetryPolicy()).ainvoke(PROMPT, THREAD)
    return f"{len(charges)} charges"


@confirms("results for: ['b']")
async def an_unparseable_call_beside_a_good_one_gets_no_result() -> str:
    good = calls("pay", ids="b").tool_calls
    llm = model(AIMessage("", tool_calls=good, invalid_tool_calls=[CUT_OFF]))
    await agent(llm, payment()[0]).ainvoke(PROMPT, THREAD)
    return f"results for: {[m.tool_call_id for m in llm.seen[-1] if m.type == 'tool']}"


@confirms("ValidationError")
async def arguments_that_are_no_object_end_the_run() -> str:
    try:
        await agent(calling_with("[1]"), payment()[0]).ainvoke(PROMPT, THREAD)
    except ValueError as error:
        return type(error).__name__
    return "no error"


if __name__ == "__main__":
    main()
