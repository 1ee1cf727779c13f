"""The loop as one pure function: `step(state, event) -> (state, effects)`.

The reference runs this function, and the theorems are about it. The shell around it holds the data
(goal, plans, arguments, results), calls the user's code, reads the clock and writes the log.

**Two kinds of event.** A *record* is a line of the log. All other events are news that is not
logged: a `Tick`, by which the shell asks what comes next, and what the user's code has answered.
News never changes the `Session`. If it calls for a change, the effect is a record, which the shell
writes and then feeds back::

    Tick            -> run the before_tool_call hooks
    Guards.PASSED   -> nothing; the call is cleared
    Tick            -> write Mark.REQUESTED
    Mark.REQUESTED  -> fire Trigger.REQUEST; the call is requested and paid for
    Tick            -> return to the caller

**Restore** follows from that. The session is a fold of `step` over the log's records, with no
effect carried out but the triggers, and any prefix of a log is a session that can go on. A record
that could not have been written raises `OutOfPlace`. What is lost is what the log never held: the
`Scratch`, and which calls were `cleared`. So hooks are asked again, which is safe.

**One call at a time.** A batch may be of any size, so the session only counts its calls. The shell
keeps each call's `Call`, and puts into the state the one that the event concerns. For a `Tick` that
is the waiting call at index `scratch.ready`, in the plan's order. A call's standing moves thus::

    WAITING ---------------------------------> REQUESTED ----> ANSWERED
       |          +--> ALLOWED --------------->    |
       +--> IN_REVIEW --> EDITED ------------->    +--> ALLOWED, if handed back unrun
                  +--> REJECTED --> ANSWERED

A WAITING or EDITED call must first be cleared by the hooks, if there are any. They may instead send
it to review, or stop it, which makes it ANSWERED at once.

**A batch takes two passes.** The first has the hooks clear as many calls as the budget has room
for. The second requests them. So a review holds back the whole batch, not only its own call.

**DONE is final** for a run of the machine. The user's next message starts a new run, from IDLE,
with the same budget and what has been spent of it.
"""

from enum import IntEnum, auto
from inspect import unwrap
from typing import NamedTuple, TypeAlias

from harness_spec._contracts import ensure
from harness_spec.loop import _decisions, _table
from harness_spec.loop import _events as on
from harness_spec.loop._events import Cause, Do, Effects, Event, Guards, Mark, Result, Verdict
from harness_spec.loop._table import (
    AWAITING_TOOL,
    DONE,
    EXECUTING,
    IDLE,
    PLANNING,
    REFLECTING,
    State,
    Trigger,
)
from harness_spec.loop._values import Budget, Choice, Ending, Limit, Topic, Usage, Work

# These run for every call or step. Each is proved to meet its contract on all inputs, so only their
# bodies run here, under the step's own contract.
_forbidding, _next_state = unwrap(_decisions.forbidding), unwrap(_table.next_state)
_reflect, _leave_executing = unwrap(_decisions.reflect), unwrap(_decisions.leave_executing)


class OutOfPlace(ValueError):
    """No session in this state has such an event."""


class Due(IntEnum):
    """The session's next piece of work."""

    PLAN = auto()
    COMMIT = auto()
    START_STEP = auto()
    REST_OF_STEP = auto()
    FINISH = auto()


class Session(NamedTuple):
    waiting: int = 0  # calls of the step, not yet requested
    awaited: int = 0  # requested, not yet answered
    tool_calls: int = 0
    refusals: int = 0  # in a row
    state: State = IDLE
    paused_in: State = IDLE  # IDLE unless it is paused
    cause: Cause = Cause.ERROR  # of the last pause
    due: Due = Due.PLAN
    steps_left: int = 0  # of the plan, not yet started
    turns: int = 0
    model_requests: int = 0
    errors: int = 0
    planned: bool = False  # the planner has given a step or an answer
    bad_call: bool = False  # in this step
    deferred: bool = False  # a call was handed back, and the session has yet to pause for that
    crashed: bool = False  # the user's code has raised, and likewise
    closed: bool = False


class Scratch(NamedTuple):
    announced: bool = False  # the hooks before the next plan or step have run
    ready: int = 0  # calls that the first pass has found clear
    checked: bool = False  # the first pass is over


class Standing(IntEnum):
    WAITING = auto()
    IN_REVIEW = auto()
    ALLOWED = auto()
    EDITED = auto()
    REJECTED = auto()
    REQUESTED = auto()
    ANSWERED = auto()


class Call(NamedTuple):
    standing: Standing = Standing.WAITING
    cleared: bool = False  # by the hooks, since the process started


class LoopState(NamedTuple):
    budget: Budget
    session: Session = Session()
    scratch: Scratch = Scratch()
    call: Call = Call()


Stepped: TypeAlias = tuple[LoopState, Effects]

RETURN, REQUEST = (Do.RETURN,), (Mark.REQUESTED,)
_REQUESTED, _ANSWERED = Call(Standing.REQUESTED), Call(Standing.ANSWERED)
_UNDECIDED = (Standing.WAITING, Standing.EDITED)
_REQUESTABLE = (*_UNDECIDED, Standing.ALLOWED)


def _keeps_its_word(state: LoopState, event: Event, result: Stepped) -> bool:
    was, now, effects = state.session, result[0].session, result[1]
    if now.state is not was.state:  # only a record moves the machine, and it names the trigger
        return isinstance(effects[0], Trigger) and not isinstance(event, on.Tick)
    if effects is REQUEST:  # only a tick orders a request, and only of a call that may have one
        return now is was and isinstance(event, on.Tick) and state.call.standing in _REQUESTABLE
    return True


@ensure(_keeps_its_word)
def step(state: LoopState, event: Event) -> Stepped:
    match event:  # the three that every call needs come first
        case on.Tick():
            return _tick(state, event)
        case Result():
            return _answered(state, event)
        case Mark.REQUESTED:
            return _requested(state)
        case Guards():
            return _guarded(state, event)
        case on.Finished():
            return _finished(state, event.effect)
        case on.Raised():
            return state, _raised(state.session, event.effect)
        case on.Reflected():
            left, bad_call = state.session.steps_left > 0, state.session.bad_call
            return state, (on.StepEnded(_reflect(left, bad_call, event.wish)),)
    return _apply(state, event)


# News: what to do next.


def _tick(state: LoopState, tick: on.Tick) -> Stepped:
    session = state.session
    if session.state is AWAITING_TOOL:  # the second pass goes on for as long as it can
        more = session.waiting > 0 and _is_clear(state.call, tick.guarded)
        return state, REQUEST if more and not _spent(state, Work.CALL, tick) else RETURN
    if session.state is IDLE or session.state is DONE:
        return state, RETURN
    if session.crashed:
        return state, (on.Paused(Cause.ERROR),)
    if session.due != Due.REST_OF_STEP:
        return state, _between_steps(state, tick)
    if session.state is EXECUTING:
        return _execute(state, tick)
    if session.deferred:
        return state, _pause_for(Limit.TOOL_CALLS)
    return state, (Mark.CONTINUED,) if session.waiting > 0 else (Do.REFLECT,)


def _between_steps(state: LoopState, tick: on.Tick) -> Effects:
    session = state.session
    if session.due == Due.COMMIT:
        return (Topic.AFTER_PLAN,)
    if session.due == Due.FINISH:
        return (on.Completed(_decisions.ending(False, session.planned, session.errors > 0)),)
    if session.refusals and _decisions.too_many_refusals(session.refusals, tick.max_refusals):
        return (on.Paused(Cause.REFUSALS),)
    work = Work.PLAN if session.due == Due.PLAN else Work.STEP
    if limit := _spent(state, work, tick):
        return _pause_for(limit)
    if not state.scratch.announced:  # hooks take time, so the next tick checks the budget again
        return (Topic.BEFORE_PLAN if work is Work.PLAN else Topic.BEFORE_STEP,)
    return (Mark.ASKED if work is Work.PLAN else Do.START_STEP,)


def _execute(state: LoopState, tick: on.Tick) -> Stepped:
    scratch, limit = state.scratch, None
    if scratch.ready < state.session.waiting:
        if state.call.standing == Standing.REJECTED:
            return state, (Result.REJECTED,)
        limit = _spent(state, Work.CALL, tick, ahead=scratch.ready)
        if limit is None:
            if not _is_clear(state.call, tick.guarded):
                return state, (Topic.BEFORE_TOOL_CALL,)
            if scratch.checked or not tick.guarded:  # with no hooks, the first pass has no work
                return state, REQUEST
            return state._replace(scratch=scratch._replace(ready=scratch.ready + 1)), ()
    trigger = _leave_executing(scratch.ready > 0, limit is not None)
    if trigger is Trigger.REQUEST:
        return state._replace(scratch=Scratch(checked=True)), ()
    return state, _pause_for(limit) if trigger is Trigger.PAUSE and limit else (Do.REFLECT,)


def _is_clear(call: Call, guarded: bool) -> bool:
    if call.standing in _UNDECIDED:
        return call.cleared or not guarded
    return call.standing == Standing.ALLOWED


def _spent(state: LoopState, work: Work, tick: on.Tick, ahead: int = 0) -> Limit | None:
    """The limit that forbids `work`, if `ahead` more calls are to be requested first."""
    session = state.session
    used = Usage(session.turns, session.tool_calls + ahead, tick.now_ms, session.model_requests)
    limit: Limit | None = _forbidding(work, used, state.budget)
    return limit


def _pause_for(limit: Limit) -> Effects:
    return on.Warned(limit), on.Paused(Cause.BUDGET_EXCEEDED, limit)


def _guarded(state: LoopState, guards: Guards) -> Stepped:
    if guards is Guards.ABORTED:
        return state, (Result.ABORTED,)
    if guards is Guards.RAISED:
        return state, (Result.BLOCKED,)
    # A reviewer who has edited a call has approved it, for as long as no hook changes it again.
    approved = guards is Guards.REVIEW and state.call.standing == Standing.EDITED
    if guards is Guards.PASSED or approved:
        return state._replace(call=Call(state.call.standing, cleared=True)), ()
    return state, (on.Paused(Cause.REVIEW),)


def _finished(state: LoopState, effect: Topic | Do) -> Stepped:
    if effect is Do.CALL_PLANNER:  # the session may have been closed while the planner thought
        return state, () if state.session.state is DONE else (Mark.DRAFTED,)
    if effect is Topic.AFTER_PLAN:
        return state, (Do.COMMIT_PLAN,)
    return state._replace(scratch=Scratch(announced=True)), ()


def _raised(session: Session, effect: Topic | Do) -> Effects:
    if session.state is IDLE or session.state is DONE or effect is Do.REPORT_CRASH:
        return () if effect is Do.CALL_PLANNER else (Do.LOG_CRASH,)
    # on_error is not told of its own crash, which could go on for ever.
    return (Mark.CRASHED,) if effect is Topic.ON_ERROR else (Mark.CRASHED, Do.REPORT_CRASH)


# Records: what has changed. The session that comes out never depends on the scratch.


def _apply(state: LoopState, record: on.Record) -> Stepped:
    session = state.session
    match record:
        case on.Started():
            return _move(state._replace(budget=record.budget), Trigger.RUN, session)
        case Mark.FOLLOWED_UP:
            return _followed_up(state)
        case on.Paused():
            return _paused(state, record)
        case on.Resumed():
            return _resumed(state, record)
        case on.Completed():
            return _completed(state, record.ending)
        case on.Warned() | Mark.CRASHED:
            _expect(session.state is not IDLE and session.state is not DONE)
            crashed = session.crashed | (record is Mark.CRASHED)
            return state._replace(session=session._replace(crashed=crashed)), ()
    session, trigger, effects = _progress(session, record)
    return _move(LoopState(state.budget, state.session, call=state.call), trigger, session, effects)


def _progress(session: Session, record: on.Record) -> tuple[Session, Trigger | None, Effects]:
    """The records that take a session through its plans and steps."""
    at, due = session.state, session.due
    match record:
        case Mark.ASKED if due == Due.PLAN and at in (PLANNING, REFLECTING):
            session = session._replace(model_requests=session.model_requests + 1, steps_left=0)
            return session, Trigger.REPLAN if at is REFLECTING else None, (Do.CALL_PLANNER,)
        case Mark.DRAFTED if due == Due.PLAN and at is PLANNING:
            return session._replace(due=Due.COMMIT), None, ()
        case on.Committed(steps, answered) if due == Due.COMMIT and at is PLANNING:
            if steps == 0:
                return (
                    session._replace(due=Due.FINISH, planned=session.planned | answered),
                    None,
                    (),
                )
            session = session._replace(due=Due.START_STEP, steps_left=steps, planned=True)
            return session, Trigger.COMMIT, ()
        case on.StepStarted(calls) if due == Due.START_STEP and at in (EXECUTING, REFLECTING):
            session = session._replace(due=Due.REST_OF_STEP, waiting=calls, bad_call=False)
            session = session._replace(steps_left=session.steps_left - 1, turns=session.turns + 1)
            return session, Trigger.NEXT if at is REFLECTING else None, ()
        case Mark.CONTINUED if due == Due.REST_OF_STEP and at is REFLECTING:
            return session, Trigger.NEXT, ()
        case on.StepEnded(then) if due == Due.REST_OF_STEP and at in (EXECUTING, REFLECTING):
            _expect(session.waiting == 0 and (then is not Choice.NEXT or session.steps_left > 0))
            trigger = Trigger.SKIP if at is EXECUTING else None
            return session._replace(due=_AFTER_STEP[then]), trigger, (Topic.AFTER_STEP,)
    raise OutOfPlace


_AFTER_STEP = {Choice.NEXT: Due.START_STEP, Choice.REPLAN: Due.PLAN, Choice.FINISH: Due.FINISH}


def _requested(state: LoopState) -> Stepped:
    was = state.session
    _expect(state.call.standing in _REQUESTABLE)
    now = _counted(was, was.waiting - 1, was.awaited + 1, was.tool_calls + 1, was.refusals)
    state = LoopState(state.budget, now, state.scratch, _REQUESTED)
    return (state, ()) if was.state is AWAITING_TOOL else _move(state, Trigger.REQUEST, now)


def _answered(state: LoopState, result: Result) -> Stepped:
    was, call = state.session, _ANSWERED
    effects: Effects
    if was.state is EXECUTING:  # the loop itself has stopped the call
        _expect(result > Result.DEFERRED)
        _expect(state.call.standing in (*_REQUESTABLE, Standing.REJECTED))
        now = _failed(was, result)._replace(waiting=was.waiting - 1)
        effects = (Mark.CRASHED, Topic.ON_ERROR) if result is Result.BLOCKED else (Topic.ON_ERROR,)
        return LoopState(state.budget, now, state.scratch, call), effects
    _expect(was.state is AWAITING_TOOL and state.call.standing == Standing.REQUESTED)
    if result is Result.VALUE:
        now = _counted(was, was.waiting, was.awaited - 1, was.tool_calls, refusals=0)
        effects = (Topic.AFTER_TOOL_CALL,)
    elif result is Result.DEFERRED:
        now = _counted(was, was.waiting + 1, was.awaited - 1, was.tool_calls - 1, was.refusals)
        now, call, effects = now._replace(deferred=True), Call(Standing.ALLOWED), ()
    else:
        now = _failed(was, result)._replace(awaited=was.awaited - 1)
        effects = (Topic.AFTER_TOOL_CALL, Topic.ON_ERROR)
    state = LoopState(state.budget, now, state.scratch, call)
    return _move(state, Trigger.ANSWER, now, effects) if now.awaited == 0 else (state, effects)


def _counted(was: Session, waiting: int, awaited: int, tool_calls: int, refusals: int) -> Session:
    """`_replace` for the first four fields. It runs twice for every call, and is much faster."""
    return Session(waiting, awaited, tool_calls, refusals, *was[4:])


def _failed(session: Session, result: Result) -> Session:
    refusals = session.refusals + 1 if result in (Result.REFUSED, Result.ABORTED) else 0
    bad_call = session.bad_call | (result is Result.BAD_CALL)
    return session._replace(errors=session.errors + 1, refusals=refusals, bad_call=bad_call)


def _paused(state: LoopState, pause: on.Paused) -> Stepped:
    call = state.call
    if pause.cause is Cause.REVIEW:
        _expect(state.session.state is EXECUTING and call.standing in _REQUESTABLE)
        call = Call(Standing.IN_REVIEW)
    told: Effects = (Topic.ON_BUDGET_EXCEEDED,) if pause.cause is Cause.BUDGET_EXCEEDED else ()
    state = state._replace(scratch=Scratch(state.scratch.announced), call=call)
    session = state.session._replace(cause=pause.cause)
    return _move(state, Trigger.PAUSE, session, (*told, Topic.ON_PAUSE))


_DECIDED = {
    Verdict.ALLOW: Call(Standing.ALLOWED),
    Verdict.EDIT: Call(Standing.EDITED),
    Verdict.REJECT: Call(Standing.REJECTED),
}


def _resumed(state: LoopState, record: on.Resumed) -> Stepped:
    session, call = state.session, state.call
    if session.cause == Cause.REVIEW:
        if record.verdict is None or call.standing != Standing.IN_REVIEW:
            raise OutOfPlace
        call = _DECIDED[record.verdict]
    elif session.cause == Cause.REFUSALS:
        session = session._replace(refusals=0)
    elif session.cause == Cause.ERROR:
        session = session._replace(crashed=False)
    else:
        session = session._replace(deferred=False)
    return _move(LoopState(record.budget, session, state.scratch, call), Trigger.RESUME, session)


def _completed(state: LoopState, ending: Ending) -> Stepped:
    session, trigger = state.session._replace(closed=ending is Ending.CLOSED), Trigger.CLOSE
    if not session.closed:
        _expect(session.due == Due.FINISH)
        trigger = Trigger.NO_PLAN if session.state is PLANNING else Trigger.FINISH
    return _move(state, trigger, session, (Topic.ON_COMPLETE,))


def takes_follow_up(session: Session) -> bool:
    return session.state is DONE and not session.closed


def _followed_up(state: LoopState) -> Stepped:
    was = state.session
    _expect(takes_follow_up(was))
    fresh = Session(turns=was.turns, tool_calls=was.tool_calls, model_requests=was.model_requests)
    return _move(LoopState(state.budget, call=state.call), Trigger.RUN, fresh)


def _move(state: LoopState, trigger: Trigger | None, to: Session, then: Effects = ()) -> Stepped:
    """The one place where the machine's state changes, and only as the table allows."""
    if trigger is not None:
        target = _next_state(to.state, trigger, None if to.paused_in is IDLE else to.paused_in)
        _expect(target is not None)
        to = to._replace(state=target, paused_in=to.state if trigger is Trigger.PAUSE else IDLE)
        then = (trigger, *then)
    return LoopState(state.budget, to, state.scratch, state.call), then


def _expect(possible: bool) -> None:
    if not possible:
        raise OutOfPlace
