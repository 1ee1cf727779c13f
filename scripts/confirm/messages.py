"""A scripted chat model and a payment tool, for LangChain and LangGraph."""

import asyncio
from collections.abc import Callable
from typing import Any, Self

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatResult
from langchain_core.tools import BaseTool, tool
from langgraph.graph.state import CompiledStateGraph

THREAD = {"configurable": {"thread_id": "1"}}
PROMPT = {"messages": [("user", "Pay the invoice.")]}
CUT_OFF = {"name": "pay", "args": '{"amount":', "id": "a", "error": None}


class Model(GenericFakeChatModel):
    seen: list = []  # noqa: RUF012  (a pydantic field)

    def bind_tools(self, tools: object, **options: object) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *more: Any, **options: Any) -> ChatResult:
        self.seen.append(messages)
        return super()._generate(messages, *more, **options)

    def unanswered(self) -> list[str]:
        """The ids of the calls that have no result in the last request."""
        history = self.seen[-1]
        answered = {m.tool_call_id for m in history if isinstance(m, ToolMessage)}
        calls = [call["id"] for m in history for call in getattr(m, "tool_calls", ())]
        return [id for id in calls if id not in answered]


def model(*replies: AIMessage) -> Model:
    return Model(messages=iter([*replies, *(AIMessage("Done.") for _ in range(3))]))


def calls(*names: str, ids: str = "abc") -> AIMessage:
    return AIMessage(
        "", tool_calls=[{"name": n, "args": {}, "id": i} for n, i in zip(names, ids, strict=False)]
    )


def payment(then_raises: Exception | None = None, takes: float = 0.0) -> tuple[BaseTool, list[str]]:
    """A tool that charges at once, and the list of its charges."""
    charges = []

    @tool
    async def pay() -> str:
        """Charge the card."""
        charges.append("started")
        number = len(charges) - 1
        await asyncio.sleep(takes)
        if then_raises:
            raise then_raises
        charges[number] = "finished"
        return "paid"

    return pay, charges


@tool
async def wait() -> str:
    """Wait for a minute."""
    await asyncio.sleep(60)
    return "waited"


async def cancelled(graph: CompiledStateGraph, once: Callable[[], object]) -> None:
    """Prompt, and cancel the run a moment after `once` has come true."""
    run = asyncio.create_task(graph.ainvoke(PROMPT, THREAD, durability="sync"))
    while not once():
        await asyncio.sleep(0.05)
    await asyncio.sleep(0.5)
    run.cancel()
    await asyncio.wait([run])
