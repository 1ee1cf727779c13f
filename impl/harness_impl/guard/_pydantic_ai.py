"""The guard as a Pydantic AI capability."""

import json
from collections.abc import Collection
from functools import partial

from pydantic_ai import ApprovalRequired, CallDeferred, RunContext
from pydantic_ai.capabilities import AbstractCapability, ValidatedToolArgs, WrapToolExecuteHandler
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.tools import ToolDefinition
from pydantic_core import to_json

from harness_impl.guard._once import NotRun, Once, OutcomeUnknown, Recalled, for_the_model


class GuardCapability(AbstractCapability[object]):
    def __init__(self, once: Once, idempotent: Collection[str]) -> None:
        # A tool that asks for approval is run again from its start, so it acts only afterwards.
        self._once = once.also_transient(ApprovalRequired, CallDeferred)
        self._idempotent = idempotent

    async def wrap_tool_execute(
        self,
        ctx: RunContext[object],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: ValidatedToolArgs,
        handler: WrapToolExecuteHandler,
    ) -> object:
        if call.tool_name in self._idempotent:
            return await handler(args)
        # The reply's time is saved with the history, and tells apart two replies that share an id.
        replies = (m for m in reversed(ctx.messages) if isinstance(m, ModelResponse))
        when = next((reply.timestamp.isoformat() for reply in replies), "")
        arguments = json.loads(to_json(args, serialize_unknown=True))
        key = self._once.key_of_call(call.tool_name, arguments, when, call.tool_call_id)
        try:
            outcome = await self._once.run(call.tool_name, arguments, key, partial(handler, args))
        except (OutcomeUnknown, NotRun) as error:
            return for_the_model(error)
        return outcome.value if isinstance(outcome, Recalled) else outcome
