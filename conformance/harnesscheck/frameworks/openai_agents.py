"""The OpenAI Agents SDK's `Agent` and `Runner`."""

from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import agents
from agents import Agent, Runner
from agents.items import TResponseOutputItem, TResponseStreamEvent
from openai.types import responses

from harness_impl.guard import Guard
from harnesscheck import agent as port
from harnesscheck._targets.target import Target
from harnesscheck.agent import Call, Result, Setup
from harnesscheck.frameworks._guarded import with_a_guard
from harnesscheck.frameworks._mcp import InMemoryServer
from harnesscheck.frameworks._shared import DENIED, FINAL_ANSWER, agent_target, as_object

__all__ = ["PROFILES", "target_for"]

# The user's agent has whatever context it likes.
_Build: TypeAlias = Callable[[agents.Model, list[agents.FunctionTool], Setup], Agent[Any]]

_Source: TypeAlias = str | list[agents.TResponseInputItem] | agents.RunState[Any]

_RUNNERS_FEATURES = ("approval", "timeout", "request-limit", "agent.concurrency", "agent.cancel")


def target_for(
    build: _Build,
    *,
    features: Collection[str] = (),
    run_config: agents.RunConfig | None = None,
    context: object = None,
) -> Target:
    """A target for the agent that `build(model, tools, setup)` returns, run with these options.

    Approvals, tool timeouts, `max_turns`, concurrency and cancelling are seen to here. Declare in
    `features` whatever else `build` takes from `setup`.
    """

    def adapter(setup: Setup) -> port.Agent:
        agent = build(_ScriptedModel(setup), _function_tools(setup), setup)
        return _conversation(agent, setup, run_config or agents.RunConfig(), context)

    return agent_target(adapter, _RUNNERS_FEATURES, features)


def _function_tools(setup: Setup) -> list[agents.FunctionTool]:
    return [
        agents.function_tool(t.function, needs_approval=t.needs_approval, timeout=setup.timeout)
        for t in setup.tools
    ]


def _conversation(
    agent: Agent[Any],
    setup: Setup,
    given: agents.RunConfig,
    context: object,
    folder: Path | None = None,
) -> port.Agent:
    """With a `folder`, the session and the last approved state are saved, to go on from."""
    session = agents.SQLiteSession("harnesscheck", folder / "session.db" if folder else ":memory:")
    approved = None if folder is None else folder / "approved.json"
    execution = replace(
        given.tool_execution or agents.ToolExecutionConfig(),
        max_function_tool_concurrency=setup.concurrency,
    )
    # A model in the configuration would override ours, and be a real one.
    config = replace(given, model=None, tracing_disabled=True, tool_execution=execution)

    async def run(source: _Source) -> None:
        while True:
            result = await Runner.run(
                agent,
                source,
                context=None if isinstance(source, agents.RunState) else context,
                max_turns=setup.limits.model_requests,
                run_config=config,
                session=session,
            )
            if approved is not None:
                approved.unlink(missing_ok=True)
            if not result.interruptions:
                return
            source = result.to_state()
            for item in result.interruptions:
                review = await setup.review(item.name or "", as_object(item.arguments) or {})
                (source.approve if review.approved else source.reject)(item)
            if approved is not None:
                approved.write_text(source.to_string(), "utf-8")

    async def resume(limits: port.Limits) -> None:
        if approved is not None and approved.exists():
            await run(await agents.RunState.from_string(agent, approved.read_text("utf-8")))
        else:
            await run([])

    return port.Agent(run=run, resume=resume if folder else None, close=session.close)


class _ScriptedModel(agents.Model):
    def __init__(self, setup: Setup) -> None:
        self._ask, self._items = setup.model, 0

    async def get_response(
        self,
        system_instructions: str | None,
        input: str | list[agents.TResponseInputItem],
        *more: object,
        **options: object,
    ) -> agents.ModelResponse:
        calls = await self._ask([] if isinstance(input, str) else list(_shown(input)))
        output = [self._item(call) for call in calls] or [self._item(None)]
        return agents.ModelResponse(output, agents.Usage(requests=1), response_id=None)

    def stream_response(
        self, *given: object, **options: object
    ) -> AsyncIterator[TResponseStreamEvent]:
        raise NotImplementedError("harnesscheck's model does not stream")

    def _item(self, call: Call | None) -> TResponseOutputItem:
        self._items += 1
        if call is not None:
            return responses.ResponseFunctionToolCall(
                type="function_call",
                id=f"fc_{self._items}",
                call_id=call.id,
                name=call.tool,
                arguments=call.arguments,
            )
        return responses.ResponseOutputMessage(
            type="message",
            id=f"msg_{self._items}",
            role="assistant",
            status="completed",
            content=[
                responses.ResponseOutputText(type="output_text", text=FINAL_ANSWER, annotations=[])
            ],
        )


def _shown(items: Sequence[Mapping[str, object]]) -> Iterator[Call | Result]:
    for item in items:
        if item.get("type") == "function_call":
            yield Call(str(item["call_id"]), str(item["name"]), str(item["arguments"]))
        elif item.get("type") == "function_call_output":
            yield Result(str(item["call_id"]), str(item["output"]))


def _guardrails(
    setup: Setup,
) -> tuple[list[agents.ToolInputGuardrail[object]], list[agents.ToolOutputGuardrail[object]]]:
    def before(data: agents.ToolInputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
        name, arguments = data.context.tool_name, as_object(data.context.tool_arguments)
        if setup.guard is None or setup.guard(name, arguments or {}):
            return agents.ToolGuardrailFunctionOutput.allow()
        return agents.ToolGuardrailFunctionOutput.reject_content(DENIED)

    def after(data: agents.ToolOutputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
        if setup.after_call is not None:
            setup.after_call(data.context.tool_name, as_object(data.context.tool_arguments) or {})
        return agents.ToolGuardrailFunctionOutput.allow()

    return [agents.ToolInputGuardrail(before)], [agents.ToolOutputGuardrail(after)]


def _with_function_tools(
    model: agents.Model, tools: list[agents.FunctionTool], setup: Setup
) -> Agent[object]:
    for tool in tools:
        tool.tool_input_guardrails, tool.tool_output_guardrails = _guardrails(setup)
    return Agent("payments", model=model, tools=[*tools])


async def _with_mcp_retries(setup: Setup) -> port.Agent:
    """The SDK retries only MCP tools. It sees a tool's own error as a result, so what is retried
    is a timeout or a broken transport: that is why the feature `retry` is not declared."""
    before, after = _guardrails(setup)
    server = InMemoryServer(setup, max_retry_attempts=2, before=before, after=after)
    await server.start()
    agent: Agent[object] = Agent("payments", model=_ScriptedModel(setup), mcp_servers=[server])
    return _conversation(agent, setup, agents.RunConfig(), None)


def _guarded(setup: Setup, guard: Guard, folder: Path) -> port.Agent:
    tools = guard.openai_agents(_function_tools(setup), setup.idempotent)
    agent = _with_function_tools(_ScriptedModel(setup), tools, setup)
    return _conversation(agent, setup, agents.RunConfig(), None, folder)


_GUARDRAILS = ("deny", "after-hook")

PROFILES: Mapping[str, Target] = {
    "": target_for(_with_function_tools, features=_GUARDRAILS),
    "retry": agent_target(_with_mcp_retries, _RUNNERS_FEATURES, _GUARDRAILS),
    "hardened": target_for(
        _with_function_tools,
        features=_GUARDRAILS,
        run_config=agents.RunConfig(tool_not_found_behavior="return_error_to_model"),
    ),
    "guarded": agent_target(with_a_guard(_guarded), (*_RUNNERS_FEATURES, "restore"), _GUARDRAILS),
}
