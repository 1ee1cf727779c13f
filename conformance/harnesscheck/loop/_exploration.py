"""The loop's `step` under every planner, hook, tool and caller, with whole batches in view.

The theorems show that nothing bad happens. This shows that the step is never stuck, and never
refuses a record that it has ordered itself. After each move, what was used is taken off the budget,
so that sessions of any length pass through finitely many states.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from harness_spec._internal.loop import events as on
from harness_spec._internal.loop import extended, steps
from harness_spec.loop import Budget, Choice, Input, State, Topic, accepts
from harnesscheck._core.claim import Broken
from harnesscheck._core.exploration import Exploration, Move

STEPS, BATCH = 2, 2

_BUDGETS = (Budget(turns=1), Budget(tool_calls=2), Budget(time_ms=1), Budget(model_requests=1))
_OUTCOMES = (on.Result.VALUE, on.Result.DEFERRED, on.Result.BAD_CALL, on.Result.REFUSED)
_MAY_RAISE = (on.Do.CALL_PLANNER, Topic.BEFORE_PLAN, Topic.AFTER_PLAN, Topic.BEFORE_STEP)
_NO_CALL = steps.Call(steps.Standing.ANSWERED)


class ExploredSession(NamedTuple):
    state: steps.LoopState
    calls: tuple[steps.Call, ...] = ()  # the unanswered ones, in the plan's order

    def places(self, *standings: steps.Standing) -> list[int]:
        return [place for place, call in enumerate(self.calls) if call.standing in standings]


class Sessions:
    def starts(self) -> Iterator[Move[ExploredSession]]:
        for budget in _BUDGETS:
            yield Move(str(budget), ExploredSession(steps.LoopState(budget, call=_NO_CALL)))

    def moves(self, state: ExploredSession) -> Iterator[Move[ExploredSession]]:
        for move in _moves(state):
            yield replace(move, to=_rebased(move.to))

    def is_goal(self, state: ExploredSession) -> bool:
        return state.state.session.state is State.DONE


def _moves(world: ExploredSession) -> Iterator[Move[ExploredSession]]:
    budget, session = world.state.budget, world.state.session
    if session.state is State.DONE:
        if steps.takes_follow_up(session):
            yield from _feed(world, on.Mark.FOLLOWED_UP, None, optional=True)
        return
    forgotten = tuple(steps.Call(call.standing) for call in world.calls)
    yield Move(
        "restore",
        ExploredSession(world.state._replace(scratch=steps.Scratch()), forgotten),
        optional=True,
    )
    if budget.time_ms:
        late = world.state._replace(budget=replace(budget, time_ms=0))
        yield Move("the time runs out", world._replace(state=late), optional=True)
    paused = session.paused_in is not State.IDLE
    if accepts(session.state, paused, Input.RUN):
        yield from _feed(world, on.Started(budget), None)
    elif paused:
        yield from _resumes(world)
    else:
        out = world.places(steps.Standing.REQUESTED)
        waiting = [place for place in range(len(world.calls)) if place not in out]
        shown = next(iter(waiting[world.state.scratch.ready :]), None)
        yield from _feed(world, on.Tick(0, guarded=True, max_refusals=1), shown)
        for place in out if accepts(session.state, paused, Input.RESULT) else ():
            for result in _OUTCOMES:
                yield from _feed(world, result, place, optional=result is not on.Result.VALUE)


def _resumes(world: ExploredSession) -> Iterator[Move[ExploredSession]]:
    budget = world.state.budget
    if world.state.session.cause is on.Cause.REVIEW:
        for verdict in on.Verdict:
            (place,) = world.places(steps.Standing.IN_REVIEW)
            yield from _feed(
                world, on.Resumed(budget, verdict), place, verdict is not verdict.ALLOW
            )
        return
    yield from _feed(world, on.Resumed(budget), None)
    if 0 in (budget.turns, budget.tool_calls, budget.time_ms, budget.model_requests):
        yield from _feed(world, on.Resumed(extended(budget, Budget(1, 1, 1, 1))), None)


def _feed(
    world: ExploredSession, event: on.Event, place: int | None, optional: bool = False
) -> Iterator[Move[ExploredSession]]:
    """Each way in which the event and all its effects can turn out."""
    call = _NO_CALL if place is None else world.calls[place]
    try:
        state, effects = steps.step(world.state._replace(call=call), event)
    except steps.OutOfPlace:
        raise Broken(f"the step refuses {event!r}") from None
    calls = list(world.calls)
    if place is not None:
        calls[place] = state.call
    if isinstance(event, on.StepStarted):
        calls = [steps.Call()] * event.calls
    moves = [
        Move(repr(event), ExploredSession(state._replace(call=_NO_CALL), tuple(calls)), optional)
    ]
    for effect in effects:
        if answers := _answers(effect):
            moves = [
                Move(f"{move.label}, {then.label}", then.to, then.optional)
                for move in moves
                for index, answer in enumerate(answers)
                for then in _feed(move.to, answer, place, move.optional or index > 0)
            ]
    yield from moves


def _answers(effect: on.Effect) -> list[on.Event]:
    """What the shell may feed back after an effect. The goal may rely on the first alone."""
    if isinstance(effect, Topic | on.Do) and effect in _MAY_RAISE:
        return [on.Finished(effect), on.Raised(effect)]
    match effect:
        case on.Do.COMMIT_PLAN:
            return [on.Committed(size, False) for size in range(STEPS, -1, -1)]
        case on.Do.START_STEP:
            return [on.StepStarted(size) for size in range(BATCH, -1, -1)]
        case on.Do.REFLECT:
            return [*map(on.Reflected, (None, *Choice)), on.Raised(on.Do.REFLECT)]
        case Topic.BEFORE_TOOL_CALL:
            return list(on.Guards)
    return [effect] if isinstance(effect, on.Record) else []


def _rebased(world: ExploredSession) -> ExploredSession:
    budget, session = world.state.budget, world.state.session
    calls = tuple(call for call in world.calls if call.standing is not steps.Standing.ANSWERED)
    out = len(world.places(steps.Standing.REQUESTED))
    if (session.waiting, session.awaited) != (len(calls) - out, out):
        raise Broken("the session has miscounted its calls")
    left = Budget(
        _less(budget.turns, session.turns),
        _less(budget.tool_calls, session.tool_calls),
        budget.time_ms,
        _less(budget.model_requests, session.model_requests),
    )
    session = session._replace(turns=0, tool_calls=0, model_requests=0, errors=0)
    session = session._replace(refusals=min(session.refusals, 1))
    if session.state is not State.IDLE:
        session = session._replace(cause=on.Cause.ERROR)  # it is read only in a pause
    return ExploredSession(world.state._replace(budget=left, session=session), calls)


def _less(left: int | None, spent: int) -> int | None:
    if left is not None and left < spent:
        raise Broken("a limit is overspent")
    return None if left is None else left - spent


DONE_STAYS_REACHABLE = Exploration(
    "done-stays-reachable",
    "From every reachable state, a caller who answers the pulls and extends each spent limit can "
    "bring the session to DONE by finishing its plan: with no `close`, abort or empty plan. The "
    "step never refuses a record that it has ordered, and never miscounts its calls.",
    ("loop.pause-resumes",),
    f"plans of up to {STEPS} steps; up to {BATCH} calls a step; one limit at a time; any number of "
    "new plans, reviews, aborts, crashes, extensions, restores and further messages",
    Sessions(),
    on_every_path=False,
)
