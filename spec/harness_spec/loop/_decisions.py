"""Every choice that a loop makes, as a pure function."""

from harness_spec._contracts import ensure, implies, require
from harness_spec.loop._table import WORKING, State, Trigger
from harness_spec.loop._values import Budget, Choice, Ending, Input, Limit, Reason, Usage, Work


@ensure(lambda state, result: implies(state is State.DONE, not result))
@ensure(
    lambda state, paused, given, result: implies(
        given is Input.RUN, result == (state is State.IDLE and not paused)
    )
)
@ensure(
    lambda state, given, result: implies(
        given is Input.RESULT, result == (state is State.AWAITING_TOOL)
    )
)
@ensure(
    lambda state, paused, given, result: implies(
        state is State.IDLE and paused, result == (given in (Input.RESUME, Input.CLOSE))
    )
)
def accepts(state: State, paused: bool, given: Input) -> bool:
    """Whether a session at rest in `state` takes this input.

    It rests in a working state only when it was cut short, as when rebuilt from part of a log.
    """
    if state is State.DONE:
        return False
    if given is Input.CLOSE:
        return True
    if state is State.IDLE:
        return given is (Input.RESUME if paused else Input.RUN)
    return given is (Input.RESUME if state in WORKING else Input.RESULT)


def _stays_within(work: Work, used: Usage, budget: Budget) -> bool:
    """With `work` paid for, no counter that it raises is past its limit, and time is left."""
    after, limit = (
        (used.turns + 1, budget.turns)
        if work is Work.STEP
        else (used.tool_calls + 1, budget.tool_calls)
        if work is Work.CALL
        else (used.model_requests + 1, budget.model_requests)
    )
    in_time = budget.time_ms is None or used.time_ms < budget.time_ms
    return in_time and (limit is None or after <= limit)


# One contract only: this runs twice in every step.
@ensure(lambda work, used, budget, result: (result is None) == _stays_within(work, used, budget))
def forbidding(work: Work, used: Usage, budget: Budget) -> Limit | None:
    """The limit that forbids starting `work` now, if one does."""
    if work is Work.STEP and _reached(used.turns, budget.turns):
        return Limit.TURNS
    if work is Work.CALL and _reached(used.tool_calls, budget.tool_calls):
        return Limit.TOOL_CALLS
    if work is Work.PLAN and _reached(used.model_requests, budget.model_requests):
        return Limit.MODEL_REQUESTS
    return Limit.TIME if _reached(used.time_ms, budget.time_ms) else None


def _reached(used: int, limit: int | None) -> bool:
    return limit is not None and used >= limit


@require(lambda extra: extra is None or extra >= 0)
@ensure(lambda limit, result: (result is None) == (limit is None))
@ensure(lambda limit, extra, result: limit is None or result - limit == (extra or 0))
def raised(limit: int | None, extra: int | None) -> int | None:
    """A limit after an extension. What had no limit gets none."""
    return limit if limit is None or extra is None else limit + extra


def extended(budget: Budget, extra: Budget) -> Budget:
    return Budget(
        raised(budget.turns, extra.turns),
        raised(budget.tool_calls, extra.tool_calls),
        raised(budget.time_ms, extra.time_ms),
        raised(budget.model_requests, extra.model_requests),
    )


@ensure(lambda cleared, result: (result is Trigger.REQUEST) == cleared)
@ensure(lambda cleared, held, result: (result is Trigger.PAUSE) == (held and not cleared))
@ensure(lambda result: result in (Trigger.REQUEST, Trigger.PAUSE, Trigger.SKIP))
def leave_executing(cleared: bool, held: bool) -> Trigger:
    """How EXECUTING ends, given whether any call is cleared to run and any is held by a limit.

    An aborted call is neither, so a step whose calls were all aborted goes on to REFLECTING.
    """
    if cleared:
        return Trigger.REQUEST
    return Trigger.PAUSE if held else Trigger.SKIP


@ensure(lambda steps_left, result: implies(result is Choice.NEXT, steps_left))
@ensure(
    lambda bad_call, wish, result: (
        (result is Choice.REPLAN) == (wish is Choice.REPLAN or (wish is None and bad_call))
    )
)
@ensure(
    lambda steps_left, wish, result: implies(
        result is Choice.FINISH, wish is Choice.FINISH or not steps_left
    )
)
@ensure(lambda wish, result: implies(wish is Choice.FINISH, result is Choice.FINISH))
def reflect(steps_left: bool, bad_call: bool, wish: Choice | None) -> Choice:
    """What follows a step. `wish` is the caller's choice, where it supplies one."""
    if wish is None:
        wish = Choice.REPLAN if bad_call else Choice.NEXT
    return Choice.FINISH if wish is Choice.NEXT and not steps_left else wish


@ensure(lambda reason, result: (result is State.AWAITING_TOOL) == (reason is Reason.TOOL_CALL))
@ensure(lambda result: result in (State.AWAITING_TOOL, State.IDLE))
def pull_state(reason: Reason) -> State:
    """The state in which a pull request with this reason is returned."""
    return State.AWAITING_TOOL if reason is Reason.TOOL_CALL else State.IDLE


@require(lambda run, threshold: run >= 0 and (threshold is None or threshold >= 1))
@ensure(lambda run, threshold, result: result != (threshold is None or run < threshold))
def too_many_refusals(run: int, threshold: int | None) -> bool:
    return _reached(run, threshold)


@ensure(lambda closed, result: (result is Ending.CLOSED) == closed)
@ensure(
    lambda closed, planned, errors, result: (
        (result is Ending.GOAL_MET) == (planned and not errors and not closed)
    )
)
@ensure(lambda planned, result: implies(result is Ending.NO_PLAN, not planned))
@ensure(lambda errors, result: implies(result is Ending.FINISHED_WITH_ERRORS, errors))
def ending(closed: bool, planned: bool, errors: bool) -> Ending:
    """How a session ended. `planned`: the planner gave a step or an answer."""
    if closed:
        return Ending.CLOSED
    if errors:
        return Ending.FINISHED_WITH_ERRORS
    return Ending.GOAL_MET if planned else Ending.NO_PLAN
