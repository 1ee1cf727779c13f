"""A session under every planner, hook, tool and caller.

It keeps what is left of the budget, not what is used, so that sessions of any length, with any
number of new plans and extensions, pass through finitely many states.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from harness_spec import loop
from harness_spec._internal.loop import extended, leave_executing
from harness_spec.loop import Budget, State, Trigger, Usage
from harnesscheck._core.claim import Broken
from harnesscheck._core.exploration import Exploration, Move

STEPS, BATCH, LEFT = 3, 2, 2

_ONE_MORE = {
    loop.Limit.TURNS: Budget(turns=1),
    loop.Limit.TOOL_CALLS: Budget(tool_calls=1),
    loop.Limit.TIME: Budget(time_ms=1),
    loop.Limit.MODEL_REQUESTS: Budget(model_requests=1),
}


class Session(NamedTuple):
    left: Budget
    state: State = State.IDLE
    paused_in: State | None = None
    stopped_by: loop.Limit | None = None
    steps: int = 0  # of the plan, not yet started
    calls: int = 0  # of this step, not yet requested or aborted
    choice: loop.Choice | None = None  # made in REFLECTING, and not yet acted on


class Sessions:
    def starts(self) -> Iterator[Move[Session]]:
        amounts = (None, *range(LEFT + 1))
        for limits in product(amounts, amounts, (None, 1), amounts):
            yield Move(str(Budget(*limits)), Session(Budget(*limits)))

    def moves(self, state: Session) -> Iterator[Move[Session]]:
        if state.state is State.DONE:
            return
        if state.left.time_ms and state.state is not State.IDLE:
            late = state._replace(left=replace(state.left, time_ms=0))
            yield Move("the time runs out", late, optional=True)
        if state.state in _WORK:
            yield Move("a crash or a review pauses it", _pause(state, None), optional=True)
            yield from _WORK[state.state](state)
        else:
            yield from _caller(state)

    def is_goal(self, state: Session) -> bool:
        return state.state is State.DONE


def _caller(now: Session) -> Iterator[Move[Session]]:
    takes = [
        given for given in loop.Input if loop.accepts(now.state, now.paused_in is not None, given)
    ]
    if loop.Input.RUN in takes:
        yield Move("run", _fire(now, Trigger.RUN))
    if loop.Input.RESULT in takes:
        yield Move("the results come", _fire(now, Trigger.ANSWER))
    if loop.Input.RESUME in takes:
        yield Move("resume", _fire(now, Trigger.RESUME))
        if now.stopped_by is not None:
            richer = now._replace(left=extended(now.left, _ONE_MORE[now.stopped_by]))
            yield Move(f"resume with more {now.stopped_by}", _fire(richer, Trigger.RESUME))
    if loop.Input.CLOSE in takes:  # optional, or every session would reach DONE by giving up
        yield Move("close", _fire(now, Trigger.CLOSE), optional=True)


def _plan(now: Session) -> Iterator[Move[Session]]:
    if now.steps:
        yield from _start_step(now, Trigger.COMMIT)
    elif limit := loop.forbidding(loop.Work.PLAN, Usage(), now.left):
        yield Move(f"it pauses for {limit}", _pause(now, limit))
    else:
        paid = now._replace(left=replace(now.left, model_requests=_less(now.left.model_requests)))
        yield Move("the plan is empty", _fire(paid, Trigger.NO_PLAN), optional=True)
        for steps in range(1, STEPS + 1):
            yield Move(f"a plan of {steps}", paid._replace(steps=steps))


def _start_step(now: Session, trigger: Trigger) -> Iterator[Move[Session]]:
    if now.steps == 0:
        raise Broken("a step is started that the plan does not have")
    if limit := loop.forbidding(loop.Work.STEP, Usage(), now.left):
        yield Move(f"it pauses for {limit}", _pause(now, limit))
        return
    left = replace(now.left, turns=_less(now.left.turns))
    started = _fire(now, trigger)._replace(left=left, steps=now.steps - 1, choice=None)
    for calls in range(BATCH + 1):
        yield Move(f"a step of {calls} calls starts", started._replace(calls=calls))


def _execute(now: Session) -> Iterator[Move[Session]]:
    if now.calls:
        yield Move("a hook aborts a call", now._replace(calls=now.calls - 1), optional=True)
    cleared, limit = 0, None
    while cleared < now.calls:
        if limit := loop.forbidding(loop.Work.CALL, Usage(tool_calls=cleared), now.left):
            break
        cleared += 1
    trigger = leave_executing(cleared > 0, limit is not None)
    if trigger is Trigger.PAUSE:
        yield Move(f"it pauses for {limit}", _pause(now, limit))
    else:
        left = replace(now.left, tool_calls=_less(now.left.tool_calls, cleared))
        after = _fire(now, trigger)._replace(left=left, calls=now.calls - cleared)
        yield Move(f"{cleared} calls are requested", after)


def _reflect(now: Session) -> Iterator[Move[Session]]:
    if now.calls:
        yield Move("the rest of the batch", _fire(now, Trigger.NEXT))
    elif now.choice is None:
        for bad_call, wish in product((False, True), (None, *loop.Choice)):
            choice = loop.reflect(now.steps > 0, bad_call, wish)
            yield Move(f"it chooses {choice}", now._replace(choice=choice), bad_call or bool(wish))
    elif now.choice is loop.Choice.NEXT:
        yield from _start_step(now, Trigger.NEXT)
    else:
        trigger = Trigger.REPLAN if now.choice is loop.Choice.REPLAN else Trigger.FINISH
        yield Move(trigger, _fire(now, trigger)._replace(steps=0, choice=None))


_WORK = {State.PLANNING: _plan, State.EXECUTING: _execute, State.REFLECTING: _reflect}


def _less(left: int | None, spent: int = 1) -> int | None:
    if left is not None and left < spent:
        raise Broken("a limit is overspent")
    return None if left is None else left - spent


def _pause(now: Session, limit: loop.Limit | None) -> Session:
    return _fire(now, Trigger.PAUSE)._replace(paused_in=now.state, stopped_by=limit)


def _fire(now: Session, trigger: Trigger) -> Session:
    state = loop.next_state(now.state, trigger, now.paused_in)
    if state is None:
        raise Broken(f"the table has no move {trigger} from {now.state}")
    return now._replace(state=state, paused_in=None, stopped_by=None)


DONE_STAYS_REACHABLE = Exploration(
    "done-stays-reachable",
    "From every reachable state, a caller who answers the pulls and extends each spent limit can "
    "bring the session to DONE by finishing its plan: with no `close`, abort or empty plan. On "
    "the way it never needs a move that the table lacks, and never overspends a limit.",
    ("loop.pause-resumes", "loop.legal-transitions", "loop.budget-never-overspent"),
    f"plans of up to {STEPS} steps; up to {BATCH} calls a step; 0 to {LEFT} left of each counted "
    "limit, or no limit; a deadline that passes at any moment, or none; any number of new plans, "
    "pauses, aborts and extensions",
    Sessions(),
    on_every_path=False,
)
