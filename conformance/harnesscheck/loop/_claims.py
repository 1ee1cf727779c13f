"""Claims on the session's states, its inputs and its budget."""

from harness_spec._internal import implies
from harness_spec._internal.loop import (
    extended,
    leave_executing,
    pull_state,
    raised,
    too_many_refusals,
)
from harness_spec.loop import (
    Budget,
    Choice,
    Ending,
    Input,
    Limit,
    Reason,
    State,
    Trigger,
    Usage,
    Work,
    accepts,
    ending,
    forbidding,
    next_state,
    reflect,
)
from harnesscheck._core.claim import assume, claim

# The contract's table once more, in other words than the spec's, so that a slip in either shows.
_PAUSABLE = ("PLANNING", "EXECUTING", "REFLECTING")
_LEGAL = (
    "IDLE run PLANNING",
    "PLANNING commit EXECUTING",
    "PLANNING no_plan DONE",
    "EXECUTING request AWAITING_TOOL",
    "EXECUTING skip REFLECTING",
    "AWAITING_TOOL answer REFLECTING",
    "REFLECTING next EXECUTING",
    "REFLECTING replan PLANNING",
    "REFLECTING finish DONE",
    *(f"{state} pause IDLE" for state in _PAUSABLE),
    *(f"{state} close DONE" for state in ("IDLE", "AWAITING_TOOL", *_PAUSABLE)),
)
LEGAL_MOVES = {(source, trigger): target for source, trigger, target in map(str.split, _LEGAL)}


@claim("loop.legal-transitions")
def only_legal_transitions(state: State, trigger: Trigger) -> bool:
    """A session that is not paused has the moves that the contract lists, and no others."""
    return next_state(state, trigger, None) == LEGAL_MOVES.get((state.value, trigger.value))


@claim("loop.legal-transitions", "loop.pause-resumes", "loop.pause-closes")
def a_pause_ends_where_it_began_or_in_done(state: State, trigger: Trigger) -> bool:
    """A paused session has two moves: `resume`, to the state in which it paused, and `close`, to
    DONE."""
    assume(next_state(state, Trigger.PAUSE, None) is State.IDLE)
    owed = state if trigger == "resume" else State.DONE if trigger == "close" else None
    return next_state(State.IDLE, trigger, state) is owed


@claim("loop.legal-transitions", "loop.rejects-illegal-input")
def done_is_final(trigger: Trigger, paused: bool, given: Input) -> bool:
    """No trigger leads out of DONE, and DONE takes no input."""
    return next_state(State.DONE, trigger, None) is None and not accepts(State.DONE, paused, given)


@claim("loop.rejects-illegal-input", "loop.pause-closes")
def inputs_agree_with_the_table(state: State, paused_in: State | None) -> bool:
    """`run`, a tool's result and `close` are each taken exactly where the table has a move for
    them. `resume` is taken by a paused session, and not by a fresh or a waiting one."""
    assume(paused_in is None or (state is State.IDLE and paused_in in _PAUSABLE))
    paused = paused_in is not None
    for given, trigger in (
        (Input.RUN, Trigger.RUN),
        (Input.RESULT, Trigger.ANSWER),
        (Input.CLOSE, Trigger.CLOSE),
    ):
        if accepts(state, paused, given) != (next_state(state, trigger, paused_in) is not None):
            return False
    return state in _PAUSABLE or accepts(state, paused, Input.RESUME) == paused


@claim("loop.tools-pull-in-awaiting")
def tools_are_pulled_only_in_awaiting_tool(reason: Reason, cleared: bool, held: bool) -> bool:
    """A pull for a tool is returned in AWAITING_TOOL and every other pull in IDLE. A step goes
    to AWAITING_TOOL exactly when it has a call that is cleared to run."""
    after = next_state(State.EXECUTING, leave_executing(cleared, held), None)
    owed = State.AWAITING_TOOL if reason == "tool_call" else State.IDLE
    return pull_state(reason) is owed and (after is State.AWAITING_TOOL) == cleared


@claim("loop.abort-skips-tool")
def an_abort_gives_reflecting(steps_left: bool) -> bool:
    """A step whose calls were all aborted goes to REFLECTING, and the session goes on with the
    next step if there is one."""
    after = next_state(State.EXECUTING, leave_executing(False, False), None)
    return after is State.REFLECTING and (reflect(steps_left, False, None) == "next") == steps_left


def _within(used: int, limit: int | None) -> bool:
    return limit is None or used <= limit


def _counters_within(used: Usage, budget: Budget) -> bool:
    return (
        _within(used.turns, budget.turns)
        and _within(used.tool_calls, budget.tool_calls)
        and _within(used.model_requests, budget.model_requests)
    )


def _paid(work: Work, used: Usage) -> Usage:
    return Usage(
        used.turns + (work is Work.STEP),
        used.tool_calls + (work is Work.CALL),
        used.time_ms,
        used.model_requests + (work is Work.PLAN),
    )


def _in_time(used: Usage, budget: Budget) -> bool:
    return _within(used.time_ms + 1, budget.time_ms)


@claim("loop.budget-never-overspent")
def counters_never_pass_their_limits(work: Work, used: Usage, budget: Budget) -> bool:
    """By induction from nothing used: turns, tool calls and model requests never pass their
    limits, and no work starts once the time is up."""
    assume(_counters_within(used, budget) and forbidding(work, used, budget) is None)
    kept = _counters_within(Usage(), budget) and _counters_within(_paid(work, used), budget)
    return kept and _in_time(used, budget)


@claim("loop.budget-pauses", "loop.exact-budget-completes")
def no_pause_before_a_limit_is_reached(work: Work, used: Usage, budget: Budget) -> bool:
    """Work that fits is never forbidden, even if it takes the last of the budget. A limit that
    is named as forbidding has been reached."""
    limit = forbidding(work, used, budget)
    if limit is None:
        return True
    fits = _counters_within(_paid(work, used), budget) and _in_time(used, budget)
    field = "time_ms" if limit is Limit.TIME else limit.value
    return not fits and not _within(getattr(used, field) + 1, getattr(budget, field))


@claim("loop.budget-pauses")
def a_spent_budget_gives_idle(work: Work, limit: int, over: int, by_time: bool) -> bool:
    """Work whose own limit is spent, or whose time is up, is forbidden. The move that follows
    leads to IDLE, not DONE, from each state that starts work, and the pull is returned there."""
    assume(limit >= 0 and over >= 0)
    spent = limit + over
    budget = Budget(time_ms=limit) if by_time else Budget(limit, limit, None, limit)
    return (
        forbidding(work, Usage(spent, spent, spent, spent), budget) is not None
        and next_state(State.PLANNING, Trigger.PAUSE, None) is State.IDLE
        and next_state(State.REFLECTING, Trigger.PAUSE, None) is State.IDLE
        and next_state(State.EXECUTING, leave_executing(False, True), None) is State.IDLE
        and pull_state(Reason.BUDGET_EXCEEDED) is State.IDLE
    )


@claim("loop.resume-needs-extension")
def a_bare_resume_renews_nothing(budget: Budget) -> bool:
    """An extension by nothing leaves every limit as it was, so what was forbidden still is."""
    return extended(budget, Budget()) == budget == extended(budget, Budget(0, 0, 0, 0))


@claim("loop.pause-resumes", "loop.budget-never-overspent")
def an_extension_buys_what_it_says(used: int, limit: int | None, extra: int) -> bool:
    """A limit that is raised by some amount has room for that many more, and no more. What had
    no limit gets none."""
    assume(extra >= 0)
    return _within(used + extra, raised(limit, extra)) == _within(used, limit)


@claim("loop.pause-resumes", "loop.budget-never-overspent")
def each_limit_is_extended_by_its_own_amount(budget: Budget, extra: Budget) -> bool:
    """An extension raises each of the four limits by the amount given for that limit alone."""
    after = extended(budget, extra)
    for field in ("turns", "tool_calls", "time_ms", "model_requests"):
        if getattr(after, field) != raised(getattr(budget, field), getattr(extra, field)):
            return False
    return True


@claim("loop.follows-plan")
def the_plan_is_followed_to_its_end(steps_left: bool, bad_call: bool, wish: Choice | None) -> bool:
    """REFLECTING never chooses a step that is not there. Unless the caller wishes otherwise or a
    call was bad, it takes the next step, and finishes when none is left."""
    choice = reflect(steps_left, bad_call, wish)
    if wish in (Choice.REPLAN, Choice.FINISH):
        return choice is wish
    if bad_call and wish is None:
        return implies(choice is Choice.NEXT, steps_left)
    return choice is (Choice.NEXT if steps_left else Choice.FINISH)


@claim("loop.follows-plan")
def an_empty_plan_ends_and_meets_no_goal(closed: bool, planned: bool, errors: bool) -> bool:
    """An empty plan leads to DONE. A session is said to have met its goal exactly when it had a
    plan, had no errors and was not closed, and any other ending that it reports is true."""
    said = ending(closed, planned, errors)
    return (
        next_state(State.PLANNING, Trigger.NO_PLAN, None) is State.DONE
        and implies(said is Ending.GOAL_MET, planned and not errors and not closed)
        and implies(said is Ending.FINISHED_WITH_ERRORS, errors)
        and implies(said is Ending.NO_PLAN, not planned)
        and implies(said is Ending.CLOSED, closed)
    )


@claim("loop.replans")
def a_bad_call_leads_back_to_planning(steps_left: bool) -> bool:
    """After a `schema` or `not_found` error, a session left to itself goes back to PLANNING."""
    trigger = Trigger(reflect(steps_left, True, None).value)
    return next_state(State.REFLECTING, trigger, None) is State.PLANNING


@claim()
def a_run_of_refusals_is_stopped(threshold: int, gap: int) -> bool:
    """A run of refusals is too long from its threshold on, not before, and never without one."""
    assume(threshold >= 1 and gap >= 0)
    early = gap < threshold and too_many_refusals(gap, threshold)
    unasked = too_many_refusals(gap, None)
    return too_many_refusals(threshold + gap, threshold) and not early and not unasked
