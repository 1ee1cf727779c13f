"""A LangGraph graph of a model node and a `ToolNode`."""

from collections.abc import Mapping
from functools import partial
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import RetryPolicy, Send, interrupt

from harnesscheck._targets.target import Target
from harnesscheck.agent import Setup
from harnesscheck.frameworks import _graph_parts as parts
from harnesscheck.frameworks._graphs import Graph, target_for

__all__ = ["PROFILES", "target_for"]


_Decision: TypeAlias = Mapping[str, Any]  # as `HumanInTheLoopMiddleware` defines it


class _Reviewed(MessagesState, total=False):
    decisions: dict[str, _Decision]  # for the last reply's calls, by id


async def _as_decided(
    setup: Setup, decision: _Decision, request: ToolCallRequest, execute: parts.Execute
) -> parts.ToolAnswer:
    if decision.get("type") == "reject":
        return parts.refusal(request, "The reviewer rejected this call.")
    if decision.get("type") == "edit":
        request = parts.with_arguments(request, decision["edited_action"]["args"])
    return await parts.guarded(setup, request, execute)


def _last_reply(state: MessagesState) -> AIMessage:
    return next(m for m in reversed(state["messages"]) if isinstance(m, AIMessage))


def _one_tool_node(
    model: BaseChatModel, tools: list[BaseTool], setup: Setup, retry: bool = False
) -> Graph:
    """Reviews have a node of their own, since a node that interrupts is run again whole."""

    async def ask(state: _Reviewed) -> MessagesState:
        return {"messages": [await model.bind_tools(tools).ainvoke(state["messages"])]}

    async def review(state: _Reviewed) -> dict[str, object]:
        calls = [c for c in _last_reply(state).tool_calls if c["name"] in setup.needs_approval]
        return {"decisions": {call["id"]: interrupt(call) for call in calls}}

    async def wrap(request: ToolCallRequest, execute: parts.Execute) -> parts.ToolAnswer:
        decision = request.state["decisions"].get(request.tool_call["id"], {})
        return await _as_decided(setup, decision, request, execute)

    policy = RetryPolicy(max_attempts=setup.max_attempts) if setup.max_attempts else RetryPolicy()
    graph = StateGraph(_Reviewed).add_node("model", ask).add_node("review", review)
    graph.add_node(
        "tools",
        ToolNode(tools, awrap_tool_call=wrap),
        retry_policy=policy if retry else None,
        timeout=setup.timeout,
    )
    graph.add_edge(START, "model").add_edge("review", "tools").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition, {"tools": "review", END: END})
    return graph.compile(InMemorySaver())


def _a_task_for_each_call(model: BaseChatModel, tools: list[BaseTool], setup: Setup) -> Graph:
    """With `Send`, one call is the unit that is retried, timed, interrupted and saved."""

    async def ask(state: MessagesState) -> MessagesState:
        history = parts.with_every_call_answered(state["messages"])
        reply = await model.bind_tools(tools).ainvoke(history)
        return {"messages": [parts.without_repeated_ids(reply)]}

    async def route(state: MessagesState) -> list[Send] | str:
        reply = _last_reply(state)
        sends = [Send("tools", [call]) for call in reply.tool_calls]
        return sends or ("model" if reply.invalid_tool_calls else END)

    async def wrap(request: ToolCallRequest, execute: parts.Execute) -> parts.ToolAnswer:
        call = request.tool_call
        decision = interrupt(call) if call["name"] in setup.needs_approval else {}
        return await _as_decided(setup, decision, request, execute)

    def report(error: Exception) -> str:
        if isinstance(error, setup.transient):
            raise error  # for the retry policy
        return f"The call failed: {error}"

    graph = StateGraph(MessagesState).add_node("model", ask)
    graph.add_node(
        "tools",
        ToolNode(tools, handle_tool_errors=report, awrap_tool_call=wrap),
        retry_policy=RetryPolicy(max_attempts=setup.max_attempts or 3, retry_on=setup.transient),
        timeout=setup.timeout,
    )
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", route).compile(InMemorySaver())


# No limits: `recursion_limit` counts a single invocation's steps, not calls or requests. And when
# it runs async, one `ToolNode` starts its whole batch whatever `max_concurrency` says.
_FEATURES = ("deny", "approval", "edit", "hook-edit", "after-hook", "timeout", "restore")

_RETRYING = partial(_one_tool_node, retry=True)

PROFILES: Mapping[str, Target] = {
    "": target_for(_one_tool_node, features=_FEATURES),
    "retry": target_for(_RETRYING, features=(*_FEATURES, "retry")),
    "hardened": target_for(
        _a_task_for_each_call, features=(*_FEATURES, "retry", "agent.concurrency")
    ),
    "guarded": target_for(parts.with_the_guard(_RETRYING), features=(*_FEATURES, "retry")),
}
