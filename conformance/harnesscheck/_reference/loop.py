"""The reference loop behind the loop port."""

import logging
from collections.abc import Sequence
from functools import partial

from harness_impl import loop as ours
from harness_spec import JsonObject
from harnesscheck import loop as port

FEATURES = frozenset({"replay", "close", "step-ids", "replan", "review", "batches", "every-state"})

# The suite makes hooks raise on purpose. With no handler, each would go to standard error.
logging.getLogger("harness_impl.loop").addHandler(logging.NullHandler())


def adapter(setup: port.Setup) -> port.Session:
    def planner(request: ours.PlanRequest) -> list[ours.Step]:
        return [
            ours.Step([ours.Call(call.tool, call.arguments) for call in step.calls], step.name)
            for step in setup.planner()
        ]

    # Each event makes at most one move, and the journal is called before each.
    loop = ours.Loop(planner, limits=_limits(setup.limits), journal=lambda event: setup.moved())
    for topic, hook in setup.hooks:
        loop.on(topic, partial(_fire, hook))
    if setup.log is not None:
        loop.replay(_joined(event) for event in setup.log)

    def answer(results: Sequence[port.Result]) -> port.Pull | port.Done:
        outcomes = (
            ours.Outcome(ours.Call(r.call.tool, id=r.call.id), r.value, r.error) for r in results
        )
        return _reply(loop.resume(*outcomes))

    def decide(calls: Sequence[port.Call], allow: bool) -> port.Pull | port.Done:
        verdict = ours.Allow(calls[0].id) if allow else ours.Reject(calls[0].id)
        return _reply(loop.resume(decision=verdict))

    return port.Session(
        state=lambda: loop.state,
        events=lambda: map(_split, loop.events()),
        run=lambda goal: _reply(loop.run(goal)),
        answer=answer,
        resume=lambda more: _reply(loop.resume(extend=_limits(more.added) if more else None)),
        decide=decide,
        close=loop.close,
    )


def _fire(hook: port.Hook, occasion: ours.Occasion) -> None:
    call = occasion.call
    name, arguments = (call.tool, call.arguments) if call else (occasion.note, None)
    try:
        hook(name, arguments, occasion.message)
    except port.Abort as abort:
        raise ours.HookAbort(str(abort)) from None
    except port.Review as review:
        raise ours.HookReview(str(review)) from None


def _limits(limits: port.Limits) -> ours.Limits:
    return ours.Limits(turns=limits.turns, tool_calls=limits.tool_calls, seconds=limits.seconds)


def _reply(returned: ours.PullRequest | ours.FinalResult) -> port.Pull | port.Done:
    if isinstance(returned, ours.FinalResult):
        return port.Done()
    return port.Pull(
        returned.reason, [port.Call(c.tool, c.arguments, c.id) for c in returned.calls]
    )


def _split(event: JsonObject) -> port.Event:
    data = dict(event)
    return port.Event(str(data.pop("type")), data, data.pop("at_ms"))


def _joined(event: port.Event) -> JsonObject:
    data = event.data if isinstance(event.data, dict) else {}
    return {"type": event.type, "at_ms": event.when, **data}
