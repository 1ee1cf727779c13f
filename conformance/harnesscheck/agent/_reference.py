"""The reference harness behind the agent port. Each prompt starts a session of its own."""

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import harness_impl as impl
from harness_impl.gate import CustomGate
from harness_impl.loop import Occasion
from harness_spec import FEATURES as ALL_FEATURES
from harness_spec import Json, JsonObject
from harness_spec.loop import Reason
from harnesscheck import agent as port

# The harness takes whole plans and keeps no messages. Its gates are synchronous, an edit keeps its
# tool, and it has no sub-agents.
_LACKS = {"streaming", "messages", "slow-guard", "edit-tool", "delegate"}
FEATURES = frozenset(ALL_FEATURES["agent"]) - _LACKS


def adapter(setup: port.Setup) -> port.Agent:
    conversation = _HarnessConversation(setup)
    return port.Agent(
        run=conversation.run,
        resume=conversation.resume,
        checkpoint=conversation.log.read_bytes,
        close=conversation.folder.cleanup,
    )


class _HarnessConversation:
    def __init__(self, setup: port.Setup) -> None:
        self._setup, self._limits = setup, setup.limits
        self._harness: impl.Harness | None = None
        self.folder = tempfile.TemporaryDirectory(prefix="harnesscheck-")
        self.log = Path(self.folder.name, "session.jsonl")
        self.log.write_bytes(cast(bytes | None, setup.checkpoint) or b"")

    async def run(self, prompt: str) -> None:
        self.log.unlink()
        harness = self._build(impl.Harness)
        await self._serve(harness, await harness.run(prompt))

    async def resume(self, limits: port.Limits) -> None:
        self._limits = limits
        harness = self._harness or self._build(impl.Harness.restore)
        stop = harness.pending
        if stop is None or (isinstance(stop, impl.PullRequest) and not stop.calls):
            stop = await harness.resume()
        await self._serve(harness, stop)

    async def _serve(self, harness: impl.Harness, stop: object) -> None:
        """Answer the pauses that the port has an answer for: a review, a limit since raised."""
        while isinstance(stop, impl.PullRequest):
            if stop.reason is Reason.REVIEW:
                stop = await harness.resume(decision=await self._review(stop.calls[0]))
            elif stop.limit and (extra := _shortfall(harness.limits, self._limits)):
                stop = await harness.resume(extend=extra)
            else:
                return

    def _build(self, make: Callable[..., impl.Harness]) -> impl.Harness:
        setup = self._setup
        tools = [
            impl.Tool(t.name, t.handler, t.schema, idempotent=t.idempotent) for t in setup.tools
        ]
        self._harness = make(self._plan, tools, _policy(setup, self._limits), log=self.log)
        self._harness.on("before_tool_call", self._before)
        self._harness.on("after_tool_call", self._after)
        return self._harness

    async def _plan(self, request: impl.PlanRequest) -> list[impl.Step]:
        reply = await self._setup.model(list(_transcript(request)))
        calls = [impl.Call(call.tool, _parsed(call.arguments), ref=call.id) for call in reply]
        return [impl.Step(calls)] if calls else []

    def _before(self, occasion: Occasion) -> None:
        call = occasion.call
        if call is None or not isinstance(call.arguments, dict):
            return  # the port's hook and reviewer take objects; the schema stops anything else
        if self._setup.before_call is not None:
            occasion.edit(self._setup.before_call(call.tool, call.arguments))
        if call.tool in self._setup.needs_approval:
            raise impl.HookReview("this tool needs approval")

    def _after(self, occasion: Occasion) -> None:
        outcome = occasion.outcome
        if self._setup.after_call is not None and outcome is not None and outcome.error is None:
            self._setup.after_call(outcome.call.tool, cast(JsonObject, outcome.call.arguments))

    async def _review(self, call: impl.Call) -> impl.Allow | impl.Reject | impl.Edit:
        review = await self._setup.review(call.tool, cast(JsonObject, call.arguments))
        if not review.approved:
            return impl.Reject(call.id)
        edited = review.arguments
        return impl.Allow(call.id) if edited is None else impl.Edit(call.id, edited)


def _policy(setup: port.Setup, limits: port.Limits) -> impl.Policy:
    default, guard = impl.Policy(), setup.guard
    policy = impl.Policy(
        limits=impl.Limits(tool_calls=limits.tool_calls, model_requests=limits.model_requests),
        timeout=setup.timeout or default.timeout,
        max_attempts=setup.max_attempts or default.max_attempts,
        concurrency=setup.concurrency or default.concurrency,
    )
    if setup.output_cap is not None:
        policy = replace(policy, output_cap=setup.output_cap, count_tokens=len)
    if guard is not None:
        gate = CustomGate(
            "guard", lambda call, _: None if guard(call.tool, call.arguments) else "no"
        )
        policy = replace(policy, gates=[gate])
    return policy


def _shortfall(have: impl.Limits, want: port.Limits) -> impl.Limits | None:
    calls = (want.tool_calls or 0) - (have.tool_calls or 0)
    requests = (want.model_requests or 0) - (have.model_requests or 0)
    return impl.Limits(tool_calls=calls, model_requests=requests) if calls or requests else None


def _transcript(request: impl.PlanRequest) -> Iterator[port.Call | port.Result]:
    for past in request.history:
        calls: Sequence[impl.Call] = [call for step in past.plan.steps for call in step.calls]
        for call in calls:
            text = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
            yield port.Call(call.ref, call.tool, text)
        for outcome in past.outcomes:
            yield port.Result(outcome.call.ref, outcome.message or str(outcome.value))


def _parsed(text: str) -> Json:
    """Text that is not JSON is passed on as it is, for the tool's schema to refuse."""
    try:
        value: Json = json.loads(text)
        json.dumps(value, allow_nan=False)
    except ValueError:
        return text
    return value
