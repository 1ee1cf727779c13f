"""The reference loop behind the loop port.

The loop can be driven in two ways, and both must be verified. A session with a limit on turns
takes the second: an async planner, a batch's results one by one, and edits through `edit`.
"""

import logging
from collections.abc import Awaitable, Sequence
from copy import deepcopy
from functools import partial

from harness_impl import loop as ours
from harness_spec import JsonObject
from harnesscheck import loop as port
from harnesscheck.loop._port import Reply

FEATURES = frozenset(
    {"replay", "close", "step-ids", "replan", "review", "batches", "result-values", "every-state"}
)

# The suite makes hooks raise on purpose. With no handler, each would go to standard error.
logging.getLogger("harness_impl.loop").addHandler(logging.NullHandler())


def adapter(setup: port.Setup) -> port.Session:
    def planner(request: ours.PlanRequest) -> list[ours.Step]:
        return [
            ours.Step([ours.Call(call.tool, call.arguments) for call in step.calls], step.name)
            for step in setup.planner()
        ]

    async def awaited_planner(request: ours.PlanRequest) -> list[ours.Step]:
        return planner(request)

    second_way = setup.limits.turns is not None
    loop = ours.Loop(
        awaited_planner if second_way else planner,
        limits=_limits(setup.limits),
        journal=lambda event: setup.moved(),  # called before each event, which moves at most once
    )
    for topic, hook in setup.hooks:
        loop.on(topic, partial(_fire, hook, second_way and topic == "before_tool_call"))
    if setup.log is not None:
        loop.replay(_joined(event) for event in setup.log)

    def run(goal: str) -> Reply:
        return _later(loop.arun(goal)) if second_way else _reply(loop.run(goal))

    def resume(extend: ours.Limits | None, decision: ours.Allow | ours.Reject | None) -> Reply:
        if second_way:
            return _later(loop.aresume(extend=extend, decision=decision))
        return _reply(loop.resume(extend=extend, decision=decision))

    def answer(results: Sequence[port.Result]) -> Reply:
        outcomes = [
            ours.Outcome(ours.Call(r.call.tool, id=r.call.id), r.value, r.error) for r in results
        ]
        if not second_way:
            return _reply(loop.resume(*outcomes))
        for outcome in outcomes[:-1]:
            loop.record(outcome)
        return _later(loop.aresume(outcomes[-1]))

    def decide(calls: Sequence[port.Call], allow: bool) -> Reply:
        return resume(None, ours.Allow(calls[0].id) if allow else ours.Reject(calls[0].id))

    return port.Session(
        state=lambda: loop.state,
        events=lambda: map(_split, loop.events()),
        run=run,
        answer=answer,
        resume=lambda more: resume(_limits(more.added) if more else None, None),
        decide=decide,
        close=loop.close,
    )


def _fire(hook: port.Hook, through_edit: bool, occasion: ours.Occasion) -> None:
    call = occasion.call
    name, arguments = (call.tool, call.arguments) if call else (occasion.note, None)
    if through_edit:
        occasion.edit(arguments := deepcopy(arguments))
    try:
        hook(
            name, arguments, occasion.message, occasion.outcome.value if occasion.outcome else None
        )
    except port.HookAbort as abort:
        raise ours.HookAbort(str(abort)) from None
    except port.HookReview as review:
        raise ours.HookReview(str(review)) from None


def _limits(limits: port.Limits) -> ours.Limits:
    return ours.Limits(turns=limits.turns, tool_calls=limits.tool_calls, seconds=limits.seconds)


def _reply(returned: ours.PullRequest | ours.FinalResult) -> port.PullRequest | port.FinalResult:
    if isinstance(returned, ours.FinalResult):
        return port.FinalResult()
    return port.PullRequest(
        returned.reason, [port.Call(c.tool, c.arguments, c.id) for c in returned.calls]
    )


async def _later(
    returned: Awaitable[ours.PullRequest | ours.FinalResult],
) -> port.PullRequest | port.FinalResult:
    return _reply(await returned)


def _split(event: JsonObject) -> port.Event:
    data = dict(event)
    return port.Event(str(data.pop("type")), data, data.pop("at_ms"))


def _joined(event: port.Event) -> JsonObject:
    data = event.data if isinstance(event.data, dict) else {}
    return {"type": event.type, "at_ms": event.when, **data}
