"""The guard inside a LangChain tool, and so beneath every middleware, retry policy and wrapper."""

import json
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial

from langchain_core.messages import ToolMessage
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langchain_core.tools import tool as as_tool
from langgraph.errors import GraphInterrupt

from harness_impl.guard._once import NotRun, Once, OutcomeUnknown, Recalled, as_text, for_the_model
from harness_spec import JsonObject


def guarded_tools(
    once: Once, tools: Iterable[BaseTool | Callable[..., object]], idempotent: Collection[str]
) -> list[BaseTool]:
    # A tool that calls `interrupt` is run again from its start, so it acts only afterwards.
    once = once.also_transient(GraphInterrupt)
    made = [tool if isinstance(tool, BaseTool) else as_tool(tool) for tool in tools]
    return [tool if tool.name in idempotent else _guarded(once, tool) for tool in made]


def _guarded(once: Once, tool: BaseTool) -> BaseTool:
    """A copy of the tool's own class, since LangGraph reads a tool's fields to inject state."""
    own = type(tool)

    def call(given: object, options: Mapping[str, object]) -> tuple[str, JsonObject, str]:
        named = given if isinstance(given, dict) else dict.fromkeys(tool.args, given)
        chosen = {name: value for name, value in named.items() if name in tool.args}
        arguments = json.loads(json.dumps(chosen, default=str))
        config = options.get("config")
        settings = (config if isinstance(config, dict) else ensure_config()).get("configurable", {})
        ids = str(settings.get("thread_id", "")), str(options["tool_call_id"])
        return tool.name, arguments, once.key_of_call(tool.name, arguments, *ids)

    def message(outcome: object, id: object) -> object:
        if isinstance(outcome, OutcomeUnknown | NotRun):
            return ToolMessage(for_the_model(outcome), tool_call_id=id, status="error")
        if not isinstance(outcome, Recalled):
            return outcome
        if isinstance(outcome.value, dict) and outcome.value.get("type") == "tool":
            return ToolMessage(**outcome.value)
        return ToolMessage(as_text(outcome), tool_call_id=id)

    def run(self: BaseTool, given: object, *args: object, **options: object) -> object:
        work = partial(getattr(own, "run"), self, given, *args, **options)  # noqa: B009
        if (id := options.get("tool_call_id")) is None:  # called by code, and not by a model
            return work()
        try:
            return message(once.run_blocking(*call(given, options), work), id)
        except (OutcomeUnknown, NotRun) as error:
            return message(error, id)

    async def arun(self: BaseTool, given: object, *args: object, **options: object) -> object:
        work = partial(getattr(own, "arun"), self, given, *args, **options)  # noqa: B009
        if (id := options.get("tool_call_id")) is None:
            return await work()
        try:
            return message(await once.run(*call(given, options), work), id)
        except (OutcomeUnknown, NotRun) as error:
            return message(error, id)

    copy = tool.model_copy()
    methods = {"run": run, "arun": arun, "__module__": __name__}
    if own.ainvoke in (StructuredTool.ainvoke, Tool.ainvoke):
        # These give a synchronous tool to `run` in a thread, where the guard would need a second.
        methods["ainvoke"] = BaseTool.ainvoke
    object.__setattr__(copy, "__class__", type(own.__name__, (own,), methods))
    return copy
