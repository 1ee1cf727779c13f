"""The guard around a function tool of the OpenAI Agents SDK."""

import copy
from collections.abc import Collection
from functools import partial
from typing import TypeVar

from agents import FunctionTool
from agents.tool_context import ToolContext

from harness_impl.guard._once import NotRun, Once, OutcomeUnknown, Recalled, as_text, for_the_model

_T = TypeVar("_T")


def guarded_tool(once: Once, tool: _T, idempotent: Collection[str]) -> _T:
    if not isinstance(tool, FunctionTool) or tool.name in idempotent:
        return tool
    name, invoke = tool.name, tool.on_invoke_tool

    async def invoke_once(context: ToolContext[object], text: str) -> object:
        arguments = {"arguments": text}  # the model's own text, which need not be JSON
        key = once.key_of_call(name, arguments, context.tool_call_id)
        try:
            outcome = await once.run(name, arguments, key, partial(invoke, context, text))
        except (OutcomeUnknown, NotRun) as error:
            return for_the_model(error)
        return as_text(outcome) if isinstance(outcome, Recalled) else outcome

    guarded = copy.copy(tool)
    guarded.on_invoke_tool = invoke_once
    return guarded
