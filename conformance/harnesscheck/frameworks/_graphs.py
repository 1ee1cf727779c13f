"""Drives a compiled LangGraph graph over `messages`, which is also what LangChain's agents are."""

import asyncio
import copy
import json
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeAlias

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.pregel import Pregel
from langgraph.types import Command
from langsmith import tracing_context
from pydantic import BaseModel, Field

from harness_impl.guard import Guard
from harnesscheck.agent import Adapter, Agent, Call, Limits, Result, Setup, Tool
from harnesscheck.frameworks._guarded import with_a_guard
from harnesscheck.frameworks._shared import DENIED, FINAL_ANSWER, as_object

# The user's graph has whatever state, context, input and output it likes.
Graph: TypeAlias = Pregel[Any, Any, Any, Any]
Build: TypeAlias = Callable[[BaseChatModel, list[BaseTool], Setup], Graph]
ToolAnswer: TypeAlias = ToolMessage | Command[Any]
Execute: TypeAlias = Callable[[ToolCallRequest], Awaitable[ToolAnswer]]

_POLL_SECONDS = 0.02
_CONTENTS = ("storage", "writes", "blobs", "transcripts", "transcript_entries")
_schemas: dict[str, type[BaseModel]] = {}  # inferring one costs as much as a whole scenario


class ScriptedModel(BaseChatModel):
    ask: Callable[[Sequence[Call | Result]], Awaitable[Sequence[Call]]]
    loop: asyncio.AbstractEventLoop = Field(default_factory=asyncio.get_running_loop)
    loops_thread: threading.Thread = Field(default_factory=threading.current_thread)

    @property
    def _llm_type(self) -> str:
        return "harnesscheck"

    def bind_tools(self, tools: object, **options: object) -> Self:
        return self

    def _generate(
        self, messages: list[BaseMessage], *more: object, **options: object
    ) -> ChatResult:
        """For a node that is a plain function, which the graph runs in an executor's thread."""
        if threading.current_thread() is self.loops_thread:
            raise RuntimeError("`model.invoke` would block the event loop: await `model.ainvoke`")
        answer = asyncio.run_coroutine_threadsafe(self._agenerate(messages), self.loop)
        while not answer.done():
            time.sleep(_POLL_SECONDS)  # the one way to wait that virtual time can see
        return answer.result()

    async def _agenerate(
        self, messages: list[BaseMessage], *more: object, **options: object
    ) -> ChatResult:
        calls = await self.ask(list(_shown(messages)))
        message = AIMessage("" if calls else FINAL_ANSWER)
        for call in calls:  # as the providers' integrations sort them
            if (arguments := as_object(call.arguments)) is None:
                broken = invalid_tool_call(name=call.tool, args=call.arguments, id=call.id)
                message.invalid_tool_calls.append(broken)
            else:
                message.tool_calls.append(tool_call(name=call.tool, args={**arguments}, id=call.id))
        return ChatResult(generations=[ChatGeneration(message=message)])


def _shown(messages: Sequence[BaseMessage]) -> Iterator[Call | Result]:
    for message in messages:
        if isinstance(message, ToolMessage):
            yield Result(message.tool_call_id, str(message.text))
        elif isinstance(message, AIMessage):
            for call in message.tool_calls:
                yield Call(call["id"] or "", call["name"], json.dumps(call["args"]))
            for broken in message.invalid_tool_calls:  # the integrations send these back too
                yield Call(broken["id"] or "", broken["name"] or "", broken["args"] or "")


def _tool(tool: Tool) -> BaseTool:
    key = tool.name + json.dumps(tool.schema)
    made = StructuredTool.from_function(coroutine=tool.function, args_schema=_schemas.get(key))
    if isinstance(made.args_schema, type) and issubclass(made.args_schema, BaseModel):
        _schemas[key] = made.args_schema
    return made


class Thread:
    """One conversation, kept by a checkpointer of ours in place of the graph's own."""

    def __init__(self, build: Build, setup: Setup) -> None:
        self._build, self._setup = build, setup
        self._saver = InMemorySaver()
        if isinstance(setup.checkpoint, dict):
            vars(self._saver).update(setup.checkpoint)
        self._config: RunnableConfig = {"configurable": {"thread_id": "harnesscheck"}}
        if setup.concurrency is not None:
            self._config["max_concurrency"] = setup.concurrency
        self._graph = self._compile()

    def agent(self) -> Agent:
        return Agent(run=self._run, resume=self._resume, checkpoint=self._checkpoint)

    def _compile(self) -> Graph:
        setup = self._setup
        graph = self._build(ScriptedModel(ask=setup.model), [_tool(t) for t in setup.tools], setup)
        return graph.copy({"checkpointer": self._saver})

    def _checkpoint(self) -> object:
        return copy.deepcopy({k: v for k, v in vars(self._saver).items() if k in _CONTENTS})

    async def _run(self, prompt: str) -> None:
        await self._invoke({"messages": [HumanMessage(prompt)]})

    async def _resume(self, limits: Limits) -> None:
        if limits != self._setup.limits:  # limits are fixed when a graph is built
            self._setup = replace(self._setup, limits=limits)
            self._graph = self._compile()
        state = await self._graph.aget_state(self._config)
        await self._invoke(None if state.tasks else {"messages": []})

    async def _invoke(self, first: object) -> None:
        with tracing_context(enabled=False):
            output = await self._graph.ainvoke(first, self._config)
            while interrupts := output.get("__interrupt__"):
                answers = {each.id: await self._answer(each.value) for each in interrupts}
                output = await self._graph.ainvoke(Command(resume=answers), self._config)

    async def _answer(self, request: Mapping[str, Any]) -> object:
        """Interrupts and decisions have the shapes of `HumanInTheLoopMiddleware`'s."""
        if "action_requests" in request:
            return {"decisions": [await self._answer(r) for r in request["action_requests"]]}
        review = await self._setup.review(request["name"], request["args"])
        if review.arguments is not None:
            edited = {"name": request["name"], "args": review.arguments}
            return {"type": "edit", "edited_action": edited}
        return {"type": "approve" if review.approved else "reject"}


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
            open_ids = [item.id for item in _shown([message] if message else [])]
        if message is not None:
            mended.append(message)
    return mended


def guarded_adapter(build: Build) -> Adapter:
    def agent(setup: Setup, guard: Guard, folder: Path) -> Agent:
        def with_guard(model: BaseChatModel, tools: list[BaseTool], setup: Setup) -> Graph:
            return build(model, guard.langchain(tools, setup.idempotent), setup)

        return Thread(with_guard, setup).agent()

    return with_a_guard(agent)
