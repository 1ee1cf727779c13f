"""The OpenAI Agents SDK's `Agent` and `Runner`."""

from collections.abc import Mapping

import agents
from agents import Agent

from harnesscheck._targets.target import Target
from harnesscheck.agent import Setup
from harnesscheck.frameworks._mcp import InMemoryServer
from harnesscheck.frameworks._openai_runs import target_for
from harnesscheck.frameworks._shared import DENIED, as_object, guard_for

__all__ = ["PROFILES", "target_for"]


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


async def _with_mcp_retries(
    model: agents.Model, tools: list[agents.FunctionTool], setup: Setup
) -> Agent[object]:
    """The SDK retries only MCP tools. It sees a tool's own error as a result, so what is retried
    is a timeout or a broken transport: that is why the feature `retry` is not declared."""
    before, after = _guardrails(setup)
    server = InMemoryServer(setup, max_retry_attempts=2, before=before, after=after)
    await server.start()
    return Agent("payments", model=model, mcp_servers=[server])


def _guarded(model: agents.Model, tools: list[agents.FunctionTool], setup: Setup) -> Agent[object]:
    return _with_function_tools(
        model, guard_for(setup).openai_agents(tools, setup.idempotent), setup
    )


def _in_memory(setup: Setup) -> agents.Session:
    return agents.SQLiteSession("harnesscheck")


def _on_disk(setup: Setup) -> agents.Session:
    return agents.SQLiteSession("harnesscheck", setup.folder() / "session.db")


_FEATURES = ("deny", "after-hook", "approval", "timeout", "request-limit", "agent.concurrency")

PROFILES: Mapping[str, Target] = {
    "": target_for(_with_function_tools, features=_FEATURES, session=_in_memory),
    "retry": target_for(_with_mcp_retries, features=_FEATURES, session=_in_memory),
    "hardened": target_for(
        _with_function_tools,
        features=_FEATURES,
        session=_in_memory,
        run_config=agents.RunConfig(tool_not_found_behavior="return_error_to_model"),
    ),
    "guarded": target_for(_guarded, features=(*_FEATURES, "restore"), session=_on_disk),
}
