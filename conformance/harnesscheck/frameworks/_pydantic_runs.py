"""Drives a Pydantic AI agent as it was built."""

import inspect
import os
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Collection,
    Iterator,
    Mapping,
    Sequence,
)
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, cast, get_args

import pydantic_ai
from pydantic_ai.agent import AbstractAgent, capture_run_conversation
from pydantic_ai.conversation import Conversation
from pydantic_ai.messages import (
    ModelMessage,
    ModelResponse,
    RetryPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models import Model
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, DeltaToolCalls, FunctionModel

from harness_spec import Json
from harnesscheck._targets.as_built import AsBuilt, Trial
from harnesscheck._targets.target import Target
from harnesscheck.agent import Agent, Call, Fragment, Limits, Result, Setup, Tool
from harnesscheck.frameworks import _shared as shared
from harnesscheck.frameworks._shared import ANSWER_ID, Functions, Script, Seen

# The first run would otherwise print a banner, and ask the network for the newest version.
os.environ.setdefault("PYDANTIC_AI_NO_BANNER", "1")
os.environ.setdefault("PYDANTIC_AI_NO_VERSION_CHECK", "1")

# The user's agent has whatever dependencies and output it likes.
Build: TypeAlias = Callable[[Model, list[pydantic_ai.Tool[Any]], Setup], AbstractAgent[Any, Any]]

_RESERVED = ("user_prompt", "model", "message_history", "deferred_tool_results", "usage")
# For synchronous tools and validators: as many as AnyIO's own, which virtual time cannot follow.
_THREADS = ThreadPoolExecutor(40)
_GOES_ON = frozenset({"recover", "resume", "restore"})
_ONCE_ASSUMED = frozenset({"approval", "edit", "timeout", "limits", "resume", "recover"})


@dataclass(frozen=True)
class _Habits:
    script: Script
    stream: bool
    conversation: bool
    settings: Mapping[str, Any]  # for `Agent.run`
    declared: frozenset[str] = frozenset()
    seen: Seen = field(default_factory=Seen)


def target_for(
    build: Build,
    *,
    features: Collection[str] = (),
    deps: object = None,
    tools: shared.Tools | None = None,
    stream: bool = False,
    conversation: bool = False,
    answer: Json = None,
    aside: Json = None,
    **settings: object,
) -> Target:
    """A target for the agent that `build(model, tools, setup)` returns, as it is built.

    `features` are what `build` takes from `setup`. `tools` lists your own, as `Target` does; an
    entry may hold your function or `Tool` as "tool". A later run goes on with `message_history=`,
    or if `conversation` is true with `conversation=`. `answer` is the model's final answer, and
    `aside` its reply to a request that offers no tool. `deps` and other settings, such as
    `usage_limits`, go to every run.
    """
    shared.check_settings(settings, AbstractAgent.run, _RESERVED)
    habits = _Habits(Script(tools, answer, aside), stream, conversation, {"deps": deps, **settings})
    adapter, examine = partial(_agent, build, habits), partial(_examine, build, habits)
    return shared.agent_target(adapter, examine, features, tools, _functions_of)


def _agent(build: Build, habits: _Habits, setup: Setup) -> Agent:
    return _Session(build, habits, setup).agent()


def _examine(build: Build, habits: _Habits, declared: frozenset[str], trial: Trial) -> AsBuilt:
    seen = Seen()
    adapter = partial(_agent, build, replace(habits, declared=declared, seen=seen))
    trial(adapter)
    limits = Limits()
    if (own := habits.settings.get("usage_limits")) is not None:
        requests = own.request_limit
        if own.tool_calls_limit and requests == pydantic_ai.UsageLimits().request_limit:
            requests = None  # the default, which the user did not choose
        limits = shared.within_reach(own.tool_calls_limit, requests)
    return AsBuilt(
        adapter=adapter,
        features=declared | {"cancel", *seen.more, *["streaming"] * seen.streams},
        limits=limits,
        gaps=[shared.NOT_STREAMED] * (not seen.streams),
        once_assumed=_ONCE_ASSUMED,
    )


def _functions_of(tool: object) -> Functions:
    if isinstance(tool, pydantic_ai.Tool):
        return [tool.function]
    return [tool] if inspect.isroutine(tool) else []


class _Session:
    def __init__(self, build: Build, habits: _Habits, setup: Setup) -> None:
        self._habits, self._setup, self._limits = habits, setup, setup.limits
        # With `restore`: the history as the last request or reply left it.
        self._saved = setup.checkpoint if isinstance(setup.checkpoint, list) else []
        self._past = Conversation(messages=self._saved) if self._saved else None
        tools = cast(list[pydantic_ai.Tool[Any]], habits.script.tools_for(setup, self._tool))
        model = FunctionModel(self._respond, stream_function=self._stream)
        self._agent = build(model, tools, setup)
        if _defers(habits.settings.get("output_type") or self._agent.output_type):
            habits.seen.more.add("approval")

    def agent(self) -> Agent:
        return Agent(run=self._run, resume=self._resume, checkpoint=lambda: deepcopy(self._saved))

    def _tool(self, tool: Tool) -> pydantic_ai.Tool[Any]:
        """Whether one of the user's own tools waits for approval is for their code to say."""
        waits = tool.needs_approval and self._habits.script.tools is None
        return pydantic_ai.Tool(tool.function, requires_approval=waits, timeout=self._setup.timeout)

    def _is_for_tools(self, info: AgentInfo) -> bool:
        offered = {tool.name: tool.description or "" for tool in info.function_tools}
        return self._habits.script.is_for_tools(self._setup, offered)

    def _words(self, info: AgentInfo, *, aside: bool) -> TextPart | ToolCallPart:
        script = self._habits.script
        in_words = not isinstance(script.aside if aside else script.answer, Mapping)
        if info.output_tools and not (info.allow_text_output and in_words):
            tool = info.output_tools[0]
            arguments = script.words(tool.parameters_json_schema, aside=aside)
            return ToolCallPart(tool.name, arguments, ANSWER_ID)
        wanted = info.model_request_parameters.output_object
        return TextPart(script.words(wanted.json_schema if wanted else None, aside=aside))

    async def _respond(self, messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        if not self._is_for_tools(info):
            return ModelResponse([self._words(info, aside=True)])
        self._saved = [*messages]
        calls = await self._setup.model(list(_shown(messages)))
        parts = [ToolCallPart(call.tool, call.arguments, call.id) for call in calls]
        reply = ModelResponse(parts if calls else [self._words(info, aside=False)])
        self._saved = [*messages, reply]
        return reply

    async def _stream(
        self, messages: list[ModelMessage], info: AgentInfo
    ) -> AsyncIterator[str | DeltaToolCalls]:
        """Pydantic AI puts the pieces together, as it does for a provider's."""
        aside, silent = not self._is_for_tools(info), True
        if not aside:
            self._habits.seen.streams, self._saved = True, [*messages]
            async for piece in shared.fragments(self._setup, list(_shown(messages))):
                if isinstance(piece, Fragment):
                    silent, name, id = False, piece.tool or None, piece.id or None
                    yield {piece.index: DeltaToolCall(name, piece.text, tool_call_id=id)}
        if silent and isinstance(part := self._words(info, aside=aside), TextPart):
            yield part.content
        elif silent and isinstance(part, ToolCallPart):
            yield {0: DeltaToolCall(part.tool_name, str(part.args), tool_call_id=ANSWER_ID)}

    async def _resume(self, limits: Limits) -> None:
        self._limits = limits
        await self._run(None)

    async def _run(self, prompt: str | None) -> None:
        output = await self._invoke(prompt, None)
        while isinstance(output, pydantic_ai.DeferredToolRequests):
            answers = pydantic_ai.DeferredToolResults()
            for call in output.approvals:
                arguments = shared.as_object(call.args_as_json_str()) or {}
                review = await self._setup.review(call.tool_name, arguments)
                edited = None if review.arguments is None else dict(review.arguments)
                answers.approvals[call.tool_call_id] = review.approved and pydantic_ai.ToolApproved(
                    override_args=edited
                )
            output = await self._invoke(None, answers)

    async def _invoke(
        self, prompt: str | None, answers: pydantic_ai.DeferredToolResults | None
    ) -> object:
        habits, past = self._habits, self._past
        settings = {"infer_name": False, **habits.settings, "deferred_tool_results": answers}
        if habits.conversation:
            settings["conversation"] = past  # it carries the usage, too
        else:
            settings["message_history"] = past and past.messages
        if habits.declared & {"limits", "call-limit", "request-limit"}:
            calls, requests = self._limits.tool_calls, self._limits.model_requests
            limits = pydantic_ai.UsageLimits(tool_calls_limit=calls, request_limit=requests)
            settings.setdefault("usage_limits", limits)
        if habits.stream:
            settings.setdefault("event_stream_handler", _consume)
        with AbstractAgent.using_thread_executor(_THREADS), capture_run_conversation() as captured:
            try:
                result = await self._agent.run(prompt, **settings)
            finally:
                if habits.declared & _GOES_ON:  # otherwise a run that fails leaves nothing
                    self._past = captured.conversation or past
        self._past = result.conversation
        return result.output


async def _consume(context: object, events: AsyncIterable[object]) -> None:
    async for _ in events:
        pass


def _defers(output_type: object) -> bool:
    members = output_type if isinstance(output_type, list | tuple) else get_args(output_type)
    return output_type is pydantic_ai.DeferredToolRequests or any(map(_defers, members))


def _shown(messages: Sequence[ModelMessage]) -> Iterator[Call | Result]:
    for part in (part for message in messages for part in message.parts):
        if getattr(part, "tool_call_id", "") == ANSWER_ID:
            continue
        if isinstance(part, ToolCallPart):
            yield Call(part.tool_call_id, part.tool_name, part.args_as_json_str())
        elif isinstance(part, ToolReturnPart):
            yield Result(part.tool_call_id, part.model_response_str())
        elif isinstance(part, RetryPromptPart) and part.tool_name is not None:
            yield Result(part.tool_call_id, part.model_response())
