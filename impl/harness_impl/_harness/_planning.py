"""What the harness adds around the user's planner."""

from collections.abc import Awaitable, Sequence
from inspect import isawaitable

from harness_impl.loop import Call, Plan, Planner, PlanRequest, Step
from harness_spec._json import canonical, copy_json

_Reply = Plan | Sequence[Step]


def without_repeats(planner: Planner) -> Planner:
    """Models sometimes send one call twice in a batch, under one id. It is planned once."""

    async def awaited(reply: Awaitable[_Reply]) -> _Reply:
        return _merged(await reply)

    def plan(request: PlanRequest) -> _Reply | Awaitable[_Reply]:
        reply = planner(request)
        return awaited(reply) if isawaitable(reply) else _merged(reply)

    return plan


def _merged(reply: _Reply) -> _Reply:
    """Whatever is malformed passes untouched, for the loop to name."""
    if isinstance(reply, Plan):
        return Plan(_merged_steps(reply.steps), reply.answer)
    return _merged_steps(reply) if isinstance(reply, list | tuple) else reply


def _merged_steps(steps: Sequence[Step]) -> Sequence[Step]:
    return [_merged_step(step) if isinstance(step, Step) else step for step in steps]


def _merged_step(step: Step) -> Step:
    calls = tuple(step.calls)
    refs = [call.ref for call in calls if isinstance(call, Call) and call.ref]
    if len(set(refs)) == len(refs):
        return Step(calls, step.note)
    distinct = {_identity(call) or place: call for place, call in enumerate(calls)}
    return Step(tuple(distinct.values()), step.note)


def _identity(call: object) -> str | None:
    if not isinstance(call, Call) or not call.ref:
        return None
    try:
        return canonical(copy_json([call.ref, call.tool, call.arguments]))
    except ValueError:
        return None
