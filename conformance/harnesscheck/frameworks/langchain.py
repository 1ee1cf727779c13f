"""LangChain's `create_agent`."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Any, TypeAlias

from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    HumanInTheLoopMiddleware,
    ModelCallLimitMiddleware,
    ModelRequest,
    ModelResponse,
    ToolCallLimitMiddleware,
    ToolErrorMiddleware,
    ToolRetryMiddleware,
    hook_config,
)
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt.tool_node import ToolCallRequest

from harnesscheck._targets.target import Target
from harnesscheck.agent import Setup
from harnesscheck.frameworks import _graph_parts as parts
from harnesscheck.frameworks._graphs import Build, target_for

__all__ = ["PROFILES", "target_for"]

_Middleware: TypeAlias = AgentMiddleware[Any, Any, Any]  # each has a state of its own


class _Guard(AgentMiddleware):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: parts.Execute
    ) -> parts.ToolAnswer:
        return await parts.guarded(self._setup, request, handler)


class _Tidy(AgentMiddleware):
    """What no stock middleware does: answer the calls that a failed run left open, drop a repeated
    id, and go on after a reply whose calls are all unparseable."""

    @hook_config(can_jump_to=["model"])
    async def aafter_model(self, state: AgentState, runtime: object) -> dict[str, object] | None:
        reply = state["messages"][-1]
        if isinstance(reply, AIMessage) and reply.invalid_tool_calls and not reply.tool_calls:
            return {"jump_to": "model"}
        return None

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        messages = parts.with_every_call_answered(request.messages)
        response = await handler(request.override(messages=messages))
        response.result = [
            parts.without_repeated_ids(message) if isinstance(message, AIMessage) else message
            for message in response.result
        ]
        return response


def _policy(setup: Setup, hardened: bool = False) -> Iterator[_Middleware]:
    """The first is outermost around a call, so the guard sees a reviewer's edit."""
    if setup.needs_approval:
        yield HumanInTheLoopMiddleware(
            dict.fromkeys(setup.needs_approval, True),
            interrupt_mode="per_call" if hardened else "batched",
        )
    if setup.guard or setup.before_call or setup.after_call:
        yield _Guard(setup)
    if (calls := setup.limits.tool_calls) is not None:
        yield ToolCallLimitMiddleware(
            run_limit=None if hardened else calls, thread_limit=calls if hardened else None
        )
    if (requests := setup.limits.model_requests) is not None:
        yield ModelCallLimitMiddleware(
            run_limit=None if hardened else requests, thread_limit=requests if hardened else None
        )


def _retry(setup: Setup) -> Iterator[_Middleware]:
    yield from _policy(setup)
    attempts = setup.max_attempts
    yield ToolRetryMiddleware(max_retries=attempts - 1) if attempts else ToolRetryMiddleware()


class _RetryTimeouts(ToolRetryMiddleware):
    """An agent takes each middleware class once."""


def _hardened(setup: Setup) -> Iterator[_Middleware]:
    yield _Tidy()
    yield ToolErrorMiddleware(lambda error, request: f"The call failed: {type(error).__name__}")
    yield from _policy(setup, hardened=True)
    retries = (setup.max_attempts or 3) - 1
    unsafe = [tool.name for tool in setup.tools if not tool.idempotent]
    yield ToolRetryMiddleware(max_retries=retries, tools=[*unsafe], retry_on=(setup.transient,))
    yield _RetryTimeouts(
        max_retries=retries, tools=[*setup.idempotent], retry_on=(setup.transient, TimeoutError)
    )


def _built_with(middleware: Callable[[Setup], Iterator[_Middleware]]) -> Build:
    return lambda model, tools, setup: create_agent(
        model, tools, middleware=[*middleware(setup)], checkpointer=InMemorySaver()
    )


_CHECKS = ("deny", "approval", "edit", "hook-edit", "after-hook")
_FEATURES = (*_CHECKS, "limits", "restore", "agent.concurrency")

PROFILES: Mapping[str, Target] = {
    "": target_for(_built_with(_policy), features=_FEATURES),
    "retry": target_for(_built_with(_retry), features=(*_FEATURES, "retry")),
    # Only `thread_limit` can be resumed under: to `run_limit`, a resume is a new run.
    "hardened": target_for(_built_with(_hardened), features=(*_FEATURES, "retry", "resume")),
    # The worst of them, `retry`, with the guard and no other change.
    "guarded": target_for(
        parts.with_the_guard(_built_with(_retry)), features=(*_FEATURES, "retry")
    ),
}
