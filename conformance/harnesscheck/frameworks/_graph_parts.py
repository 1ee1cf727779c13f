"""What the built-in LangChain and LangGraph profiles are both made of."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, ToolMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from harnesscheck.agent import Setup
from harnesscheck.frameworks._chat_model import shown
from harnesscheck.frameworks._graphs import Build, Graph
from harnesscheck.frameworks._shared import DENIED, guard_for

ToolAnswer: TypeAlias = ToolMessage | Command[Any]
Execute: TypeAlias = Callable[[ToolCallRequest], Awaitable[ToolAnswer]]


def refusal(request: ToolCallRequest, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=request.tool_call["id"], status="error")


def with_arguments(request: ToolCallRequest, arguments: Mapping[str, object]) -> ToolCallRequest:
    return request.override(tool_call={**request.tool_call, "args": dict(arguments)})


async def guarded(setup: Setup, request: ToolCallRequest, execute: Execute) -> ToolAnswer:
    """The suite's guard and hooks, as the tool-call wrapper that both frameworks document."""
    name = request.tool_call["name"]
    if setup.before_call is not None:
        request = with_arguments(request, setup.before_call(name, request.tool_call["args"]))
    if setup.guard is not None and not setup.guard(name, request.tool_call["args"]):
        return refusal(request, DENIED)
    answer = await execute(request)
    if setup.after_call and isinstance(answer, ToolMessage) and answer.status == "success":
        setup.after_call(name, request.tool_call["args"])
    return answer


def without_repeated_ids(message: AIMessage) -> AIMessage:
    """A call that comes twice is kept once. A different call under its id gets an id of its own."""
    distinct = {json.dumps(call, sort_keys=True): call for call in message.tool_calls}.values()
    ids = [call["id"] for call in distinct]
    calls = [
        call if ids.index(call["id"]) == at else {**call, "id": f"{call['id']}_{at}"}
        for at, call in enumerate(distinct)
    ]
    return message.model_copy(update={"tool_calls": calls})


def with_every_call_answered(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """The history, with an error result for each call that a failed run left open."""
    mended: list[AnyMessage] = []
    open_ids: list[str] = []
    for message in (*messages, None):
        if isinstance(message, ToolMessage):
            open_ids = [id for id in open_ids if id != message.tool_call_id]
        else:
            text = "This call has no result. It may or may not have taken effect."
            mended += [ToolMessage(text, tool_call_id=id, status="error") for id in open_ids]
            open_ids = [item.id for item in shown([message] if message else [])]
        if message is not None:
            mended.append(message)
    return mended


def with_the_guard(build: Build) -> Build:
    def guarded_build(
        model: BaseChatModel, tools: list[BaseTool], setup: Setup
    ) -> Graph | Awaitable[Graph]:
        return build(model, guard_for(setup).langchain(tools, setup.idempotent), setup)

    return guarded_build
