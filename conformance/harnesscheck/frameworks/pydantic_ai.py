"""Pydantic AI's `Agent`."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypeAlias

import pydantic_ai
from pydantic_ai import Agent, RunContext
from pydantic_ai.agent import AbstractAgent, capture_run_conversation
from pydantic_ai.capabilities import AbstractCapability, ValidatedToolArgs, WrapToolExecuteHandler
from pydantic_ai.conversation import Conversation
from pydantic_ai.exceptions import SkipToolExecution
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    RetryPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models import Model
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.tools import ToolDefinition

from harness_impl.guard import Guard
from harnesscheck import agent as port
from harnesscheck._targets.target import Target
from harnesscheck.agent import Call, Limits, Result, Setup
from harnesscheck.frameworks._guarded import with_a_guard
from harnesscheck.frameworks._shared import DENIED, FINAL_ANSWER, agent_target, as_object

__all__ = ["PROFILES", "target_for"]

# The first run would otherwise print a banner, and ask the network for the newest version.
os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")

# The user's agent has whatever dependencies and output it likes.
_Build: TypeAlias = Callable[[Model, list[pydantic_ai.Tool[Any]], Setup], AbstractAgent[Any, Any]]


def target_for(build: _Build, *, features: Collection[str] = (), deps: object = None) -> Target:
    """A target for the agent that `build(model, tools, setup)` returns, run with `deps`.

    Approvals, edits, tool timeouts, `UsageLimits`, resuming and cancelling are seen to here.
    Declare in `features` whatever else `build` takes from `setup`.
    """
    own = ("approval", "edit", "timeout", "limits", "resume", "recover", "agent.cancel")
    return agent_target(lambda setup: _Session(build, setup, deps).agent(), own, features)


class _Session:
    def __init__(self, build: _Build, setup: Setup, deps: object) -> None:
        self._setup, self._deps, self._limits = setup, deps, setup.limits
        self._conversation: Conversation | None = None
        tools: list[pydantic_ai.Tool[Any]] = [
            pydantic_ai.Tool(
                tool.function, requires_approval=tool.needs_approval, timeout=setup.timeout
            )
            for tool in setup.tools
        ]
        self._agent = build(FunctionModel(self._respond), tools, setup)

    def agent(self) -> port.Agent:
        return port.Agent(run=self._run, resume=self._resume)

    async def _respond(self, messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        calls = await self._setup.model(list(_shown(messages)))
        parts = [ToolCallPart(call.tool, call.arguments, call.id) for call in calls]
        return ModelResponse(parts) if parts else ModelResponse([TextPart(FINAL_ANSWER)])

    async def _resume(self, limits: Limits) -> None:
        self._limits = limits
        await self._run(None)

    async def _run(self, prompt: str | None) -> None:
        output = await self._invoke(prompt, None)
        while isinstance(output, pydantic_ai.DeferredToolRequests):
            answers = pydantic_ai.DeferredToolResults()
            for call in output.approvals:
                arguments = as_object(call.args_as_json_str()) or {}
                review = await self._setup.review(call.tool_name, arguments)
                edited = None if review.arguments is None else dict(review.arguments)
                answers.approvals[call.tool_call_id] = review.approved and pydantic_ai.ToolApproved(
                    override_args=edited
                )
            output = await self._invoke(None, answers)

    async def _invoke(
        self, prompt: str | None, answers: pydantic_ai.DeferredToolResults | None
    ) -> object:
        limits = pydantic_ai.UsageLimits(
            tool_calls_limit=self._limits.tool_calls, request_limit=self._limits.model_requests
        )
        with capture_run_conversation() as captured:
            try:
                result: pydantic_ai.AgentRunResult[
                    str | pydantic_ai.DeferredToolRequests
                ] = await self._agent.run(
                    prompt,
                    conversation=self._conversation,  # it carries the usage, too
                    deferred_tool_results=answers,
                    output_type=[str, pydantic_ai.DeferredToolRequests],
                    usage_limits=limits,
                    deps=self._deps,
                    infer_name=False,
                )
            finally:
                self._conversation = captured.conversation or self._conversation
        return result.output


def _shown(messages: Sequence[ModelMessage]) -> Iterator[Call | Result]:
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, ToolCallPart):
            yield Call(part.tool_call_id, part.tool_name, part.args_as_json_str())
        elif isinstance(part, ToolReturnPart):
            yield Result(part.tool_call_id, part.model_response_str())
        elif isinstance(part, RetryPromptPart) and part.tool_name is not None:
            yield Result(part.tool_call_id, part.model_response())


class _Guard(AbstractCapability[object]):
    def __init__(self, setup: Setup) -> None:
        self._setup = setup

    async def before_tool_execute(
        self,
        ctx: RunContext[object],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
    ) -> ValidatedToolArgs:
        if self._setup.guard is not None and not self._setup.guard(call.tool_name, args):
            raise SkipToolExecution(DENIED)
        return args

    async def after_tool_execute(
        self,
        ctx: RunContext[object],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
        result: object,
    ) -> object:
        if self._setup.after_call is not None:
            self._setup.after_call(call.tool_name, args)
        return result


class _CountFailures(AbstractCapability[object]):
    """`tool_calls_limit` counts only successes, and a call that was cut off may have been one."""

    async def wrap_tool_execute(
        self,
        ctx: RunContext[object],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
        handler: WrapToolExecuteHandler,
    ) -> object:
        try:
            return await handler(args)
        except SkipToolExecution:
            raise
        except BaseException as error:
            ctx.usage.tool_calls += 1
            if not isinstance(error, Exception):
                raise
            return f"The call failed, and may have taken effect: {error}"


def _built_with(*capabilities: AbstractCapability[object]) -> _Build:
    return lambda model, tools, setup: Agent(
        model,
        tools=tools,
        max_tool_concurrency=setup.concurrency,
        capabilities=[_Guard(setup), *capabilities],
    )


def _profile(*capabilities: AbstractCapability[object]) -> Target:
    features = ("deny", "after-hook", "agent.concurrency")
    return target_for(_built_with(*capabilities), features=features)


class _SavedSession(_Session):
    """Saves the history around each model request, and goes on from there after a restart."""

    def __init__(self, setup: Setup, guard: Guard) -> None:
        super().__init__(_built_with(guard.pydantic_ai(setup.idempotent)), setup, None)
        self._saved: list[ModelMessage] = []
        if isinstance(setup.checkpoint, list) and setup.checkpoint:
            self._saved = setup.checkpoint
            self._conversation = Conversation(messages=self._saved)

    def agent(self) -> port.Agent:
        return replace(super().agent(), checkpoint=lambda: deepcopy(self._saved))

    async def _respond(self, messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        self._saved = [*messages]
        reply = await super()._respond(messages, info)
        self._saved = [*messages, reply]
        return reply


_PLAIN = _profile()

# There is no retry profile: `retries` and `ModelRetry` ask the model again, and rerun nothing.
PROFILES: Mapping[str, Target] = {
    "": _PLAIN,
    "hardened": _profile(_CountFailures()),
    "guarded": replace(
        _PLAIN,
        agent=with_a_guard(lambda setup, guard, folder: _SavedSession(setup, guard).agent()),
        features={*_PLAIN.features, "restore"},
    ),
}
