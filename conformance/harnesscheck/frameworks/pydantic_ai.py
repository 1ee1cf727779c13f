"""Pydantic AI's `Agent`."""

from collections.abc import Callable, Mapping, Sequence

from pydantic_ai import Agent, DeferredToolRequests, RunContext
from pydantic_ai.capabilities import AbstractCapability, ValidatedToolArgs, WrapToolExecuteHandler
from pydantic_ai.exceptions import SkipToolExecution
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from harnesscheck._targets.target import Target
from harnesscheck.agent import Setup
from harnesscheck.frameworks._pydantic_runs import Build, target_for
from harnesscheck.frameworks._shared import DENIED, guard_for

__all__ = ["PROFILES", "target_for"]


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


def _built_with(more: Callable[[Setup], Sequence[AbstractCapability[object]]]) -> Build:
    return lambda model, tools, setup: Agent[object, str | DeferredToolRequests](
        model,
        tools=tools,
        output_type=[str, DeferredToolRequests],
        max_tool_concurrency=setup.concurrency,
        capabilities=[_Guard(setup), *more(setup)],
    )


_CHECKS = ("deny", "approval", "edit", "after-hook")
_FEATURES = (*_CHECKS, "timeout", "limits", "recover", "agent.concurrency")

# There is no retry profile: `retries` and `ModelRetry` ask the model again, and rerun nothing.
PROFILES: Mapping[str, Target] = {
    "": target_for(_built_with(lambda setup: []), features=_FEATURES),
    # Only a conversation can be resumed under a limit: `message_history` leaves the count behind.
    "hardened": target_for(
        _built_with(lambda setup: [_CountFailures()]),
        features=(*_FEATURES, "resume"),
        conversation=True,
    ),
    "guarded": target_for(
        _built_with(lambda setup: [guard_for(setup).pydantic_ai(setup.idempotent)]),
        features=(*_FEATURES, "restore"),
    ),
}
