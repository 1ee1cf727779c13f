"""Theorems about the loop's `step`, for plans, batches and sessions of any size.

The world holds the step's state, with one call in it, and a tally of what has been written to the
log. That call stands for every call: the step never sees two at once, and no invariant about it
assumes anything of the session, which other calls may change at will.

The moves allow more than any shell does. Any record may come at any moment, and is dropped if the
step refuses it. Only the three that start work need an order from the step. So a journal that
fails, or a process that dies between two records, needs no move of its own.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import Enum
from typing import NamedTuple, TypeVar, cast

from harness_spec._internal.loop import events as on
from harness_spec._internal.loop import steps
from harness_spec.loop import Budget, Choice, Ending, Limit, State, Topic, Trigger
from harnesscheck._core.theorem import Clauses, Theorem, Unsplit, among, must, no, when
from harnesscheck.loop._claims import LEGAL_MOVES

_T = TypeVar("_T")
_Actions = tuple[Topic | on.Do, ...]

# What the theorems trust, under harness_impl.
SHELL = ("loop/_engine.py", "loop/_log.py", "loop/_loop.py", "loop/_machine.py", "loop/_store.py")


class IntegerLimits(NamedTuple):
    """A `Budget` in integers, negative for no limit. The search splits only on one that is read."""

    most_turns: int
    most_calls: int
    deadline: int
    most_requests: int

    @property
    def turns(self) -> int | None:
        return _or_none(self.most_turns)

    @property
    def tool_calls(self) -> int | None:
        return _or_none(self.most_calls)

    @property
    def time_ms(self) -> int | None:
        return _or_none(self.deadline)

    @property
    def model_requests(self) -> int | None:
        return _or_none(self.most_requests)


class _Tick(on.Tick):
    max_refusals = property(lambda self: self[2] if self[2] > 0 else None)


def _or_none(limit: int) -> int | None:
    return None if limit < 0 else limit


class TrueCounts(NamedTuple):
    """What has really happened. The step cannot see it."""

    steps: int
    calls: int  # requested, less those that the caller handed back unrun
    model_requests: int
    late: bool  # some work was ordered at or after the deadline
    # The rest is of the one call.
    requests: int
    stopped: bool  # a hook aborted it or crashed on it, or its reviewer said no
    held: bool  # its last review has had no decision
    allowed: bool  # its last review allowed it as it is, or it was requested and handed back
    passed: bool  # when last asked, in this process, the hooks let it go on
    forbidden: bool  # it was requested although the above did not allow that


class SessionWorld(NamedTuple):
    limits: IntegerLimits
    session: Unsplit[steps.Session]
    scratch: steps.Scratch
    call: Unsplit[steps.Call]
    tally: TrueCounts


Kind = Enum(
    "Kind",
    "TICK GUARDS FINISHED RAISED REFLECTED RESTORE STARTED DRAFTED COMMITTED CONTINUED RESULT "
    "STEP_ENDED WARNED CRASHED PAUSED RESUMED COMPLETED FOLLOWED_UP",
)


class SessionMove(NamedTuple):
    """Each kind reads the fields that its event needs."""

    kind: Kind
    now_ms: int
    max_refusals: int
    size: int  # of a plan or a step
    flag: bool  # there are hooks; the plan has an answer; the caller closes
    limits: IntegerLimits
    which: int  # of the event's variants


_FINISHING: _Actions = (on.Do.CALL_PLANNER, Topic.AFTER_PLAN, Topic.BEFORE_STEP)
_RAISING: _Actions = (on.Do.CALL_PLANNER, on.Do.REPORT_CRASH, Topic.ON_ERROR)
_EVENTS: dict[Kind, Callable[[SessionMove], on.Event]] = {
    Kind.TICK: lambda m: _Tick(m.now_ms, m.flag, m.max_refusals),
    Kind.GUARDS: lambda m: _pick(on.Guards, m),
    Kind.FINISHED: lambda m: on.Finished(_pick(_FINISHING, m)),
    Kind.RAISED: lambda m: on.Raised(_pick(_RAISING, m)),
    Kind.REFLECTED: lambda m: on.Reflected(_pick((None, *Choice), m)),
    Kind.STARTED: lambda m: on.Started(cast(Budget, m.limits)),
    Kind.DRAFTED: lambda m: on.Mark.DRAFTED,
    Kind.COMMITTED: lambda m: on.Committed(m.size, m.flag),
    Kind.CONTINUED: lambda m: on.Mark.CONTINUED,
    Kind.RESULT: lambda m: _pick(on.Result, m),
    Kind.STEP_ENDED: lambda m: on.StepEnded(_pick(Choice, m)),
    Kind.WARNED: lambda m: on.Warned(Limit.TIME),
    Kind.CRASHED: lambda m: on.Mark.CRASHED,
    Kind.PAUSED: lambda m: on.Paused(_pick(on.Cause, m)),
    Kind.RESUMED: lambda m: on.Resumed(cast(Budget, m.limits), _pick(on.Verdict, m)),
    Kind.COMPLETED: lambda m: on.Completed(Ending.CLOSED if m.flag else Ending.GOAL_MET),
    Kind.FOLLOWED_UP: lambda m: on.Mark.FOLLOWED_UP,
}
_NEWS = (Kind.TICK, Kind.GUARDS, Kind.FINISHED, Kind.RAISED, Kind.REFLECTED)
_WORKING = (State.PLANNING, State.EXECUTING, State.REFLECTING)


def _pick(variants: Iterable[_T], move: SessionMove) -> _T:
    *others, last = variants
    for place, variant in enumerate(others):
        if move.which == place:
            return variant
    return last


def _initial(world: SessionWorld) -> bool:
    actual = (*world.session, *world.scratch, *world.call, *world.tally)
    fresh = (*steps.Session(), *steps.Scratch(), *steps.Call(), 0, 0, 0, False, 0, *[False] * 5)
    same = True
    for one, other in zip(actual, fresh, strict=True):
        same = same & (one == other)
    return same


def _enabled(world: SessionWorld, move: SessionMove) -> bool:
    state = world.session.state
    if move.kind is Kind.RESUMED:  # an extension lowers no limit, as a lemma shows
        raises = True
        for old, new in zip(world.limits, move.limits, strict=True):
            raises = raises & ((new < 0) | ((old >= 0) & (new >= old)))
        return raises
    if move.kind is Kind.GUARDS:  # the hooks answer only when asked
        undecided = among(world.call.standing, steps.Standing.WAITING, steps.Standing.EDITED)
        return (state is State.EXECUTING) & undecided & no(world.call.cleared)
    if move.kind is Kind.REFLECTED:
        return state in (State.EXECUTING, State.REFLECTING)
    return move.size >= 0


Check = Callable[[steps.LoopState, on.Event, steps.LoopState, on.Effects, bool], None]


def _after(world: SessionWorld, move: SessionMove, check: Check) -> SessionWorld:
    start = _state_of(world)
    state, tally = start, world.tally
    if move.kind is Kind.RESTORE:
        state, tally = _restored(state), tally._replace(passed=False)
    else:
        event, before = _EVENTS[move.kind](move), state
        with suppress(steps.OutOfPlace):  # a record that the step refuses is not written
            state, effects = steps.step(before, event)
            check(before, event, state, effects, move.kind in _NEWS)
            tally, before = _noted(tally, event, before), state
            if work := _work_ordered(effects, move):
                state, effects = steps.step(before, work)
                check(before, work, state, effects, False)
                tally = _paid(tally, work, world.limits, move)
    if state is start and tally is world.tally:
        return world  # which spares the solver a check
    return SessionWorld(cast(IntegerLimits, state.budget), *state[1:], tally)


def _state_of(world: SessionWorld) -> steps.LoopState:
    return steps.LoopState(cast(Budget, world.limits), world.session, world.scratch, world.call)


def _restored(state: steps.LoopState) -> steps.LoopState:
    return steps.LoopState(
        state.budget, state.session, steps.Scratch(), steps.Call(state.call.standing)
    )


def _work_ordered(effects: on.Effects, move: SessionMove) -> on.Record | None:
    for effect in effects:
        if effect is on.Mark.ASKED or effect is on.Mark.REQUESTED:
            return effect
        if effect is on.Do.START_STEP:
            return on.StepStarted(move.size)
    return None


def _paid(
    tally: TrueCounts, work: on.Record, limits: IntegerLimits, move: SessionMove
) -> TrueCounts:
    late = tally.late | ((limits.deadline >= 0) & (move.now_ms >= limits.deadline))
    if work is on.Mark.ASKED:
        return tally._replace(late=late, model_requests=tally.model_requests + 1)
    if work is not on.Mark.REQUESTED:
        return tally._replace(late=late, steps=tally.steps + 1)
    may = no(tally.stopped) & no(tally.held) & (tally.allowed | tally.passed | no(move.flag))
    tally = tally._replace(late=late, forbidden=tally.forbidden | no(may))
    return tally._replace(calls=tally.calls + 1, requests=tally.requests + 1)


def _noted(tally: TrueCounts, event: on.Event, before: steps.LoopState) -> TrueCounts:
    if isinstance(event, on.Guards):
        edited = (
            before.call.standing == steps.Standing.EDITED
        )  # and so approved, unless changed since
        passed = (event is on.Guards.PASSED) | ((event is on.Guards.REVIEW) & edited)
        return tally._replace(passed=passed)
    if event is on.Result.DEFERRED:
        return tally._replace(calls=tally.calls - 1, requests=tally.requests - 1, allowed=True)
    if isinstance(event, on.Result):
        return tally._replace(stopped=tally.stopped | (before.session.state is State.EXECUTING))
    if isinstance(event, on.Paused) and event.cause is on.Cause.REVIEW:
        return tally._replace(held=True, allowed=False, passed=False)
    if isinstance(event, on.Resumed) and before.session.cause == on.Cause.REVIEW:
        stopped = tally.stopped | (event.verdict is on.Verdict.REJECT)
        return tally._replace(
            held=False, stopped=stopped, allowed=event.verdict is on.Verdict.ALLOW
        )
    return tally


def _sane(world: SessionWorld) -> Clauses:
    state, paused_in = world.session.state, world.session.paused_in
    paused = state is State.IDLE and paused_in in _WORKING
    yield "only IDLE is a pause, and of a working state", paused or paused_in is State.IDLE
    yield "no count is negative", (world.session.refusals >= 0) & (world.scratch.ready >= 0)


def _once_and_if_allowed(world: SessionWorld) -> Clauses:
    standing, requests = world.call.standing, world.tally.requests
    yield from _sane(world)
    yield "the call is requested at most once", (requests == 0) | (requests == 1)
    yield (
        "a call that is out was requested",
        when(standing == steps.Standing.REQUESTED, requests == 1),
    )
    over = among(standing, steps.Standing.REQUESTED, steps.Standing.ANSWERED)
    yield "a requested call does not wait again", when(requests == 1, over)
    call, tally = world.call, world.tally
    yield "the call is requested only if allowed", no(tally.forbidden)
    yield "a review holds the call", when(tally.held, call.standing == steps.Standing.IN_REVIEW)
    final = among(call.standing, steps.Standing.REJECTED, steps.Standing.ANSWERED)
    yield "a stopped call stays stopped", when(tally.stopped, final)
    yield (
        "only a reviewer allows a call",
        when(call.standing == steps.Standing.ALLOWED, tally.allowed),
    )
    yield "only the hooks clear a call", when(call.cleared, tally.passed)


def _within_budget(world: SessionWorld) -> Clauses:
    session, tally, limits = world.session, world.tally, world.limits
    yield from _sane(world)
    yield "no work starts after the deadline", no(tally.late)
    fresh = session.state is State.IDLE and session.paused_in is State.IDLE
    for name, counted, spent, limit in (
        ("steps", session.turns, tally.steps, limits.most_turns),
        ("calls", session.tool_calls, tally.calls, limits.most_calls),
        ("model requests", session.model_requests, tally.model_requests, limits.most_requests),
    ):
        yield f"the {name} are within their limit", (limit < 0) | (spent <= limit)
        yield f"all {name} are counted", (counted == spent) & when(fresh, spent == 0)


def _moves_legally(
    was: steps.Session, event: on.Event, now: steps.Session, effects: on.Effects
) -> None:
    source, target, paused_in = was.state, was.state, was.paused_in
    for trigger in (effect for effect in effects if isinstance(effect, Trigger)):
        if event is on.Mark.FOLLOWED_UP:
            must((source is State.DONE) & no(was.closed), "a next message follows an answer")
            source = State.IDLE
        if paused_in is State.IDLE or trigger is Trigger.CLOSE:
            must((source, trigger) in LEGAL_MOVES, f"the table has {trigger} from {source}")
            target = State(LEGAL_MOVES[source, trigger])
        else:
            must(trigger is Trigger.RESUME, "only `resume` and `close` end a pause")
            target = paused_in
        source, paused_in = target, source if trigger is Trigger.PAUSE else State.IDLE
    must(now.state is target, "the state is the one that the triggers lead to")
    must(now.paused_in is paused_in, "a pause remembers where it began")


def _folds(old: steps.LoopState, event: on.Event, new: steps.LoopState, is_news: bool) -> None:
    try:
        folded = old if is_news else steps.step(_restored(old), event)[0]
    except steps.OutOfPlace:
        must(False, "a restore takes every record that the running loop took")
    same = (new.budget is folded.budget) & (new.call.standing == folded.call.standing)
    for live, rebuilt in zip(new.session, folded.session, strict=True):
        same = same & (live == rebuilt)
    must(same, "the session and the call's standing are as the log alone would make them")


def _legal_and_restorable(
    old: steps.LoopState, event: on.Event, new: steps.LoopState, effects: on.Effects, is_news: bool
) -> None:
    _moves_legally(old.session, event, new.session, effects)
    _folds(old, event, new, is_news)


def _theorem(
    name: str,
    sentence: str,
    rules: tuple[str, ...],
    invariant: Callable[[SessionWorld], Clauses],
    check: Check = lambda *_: None,
) -> Theorem[SessionWorld, SessionMove]:
    def after(world: SessionWorld, move: SessionMove) -> SessionWorld:
        return _after(world, move, check)

    return Theorem(
        name, sentence, rules, SessionWorld, SessionMove, _initial, invariant, _enabled, after
    )


LEGAL = _theorem(
    "the-loop-makes-only-legal-transitions",
    "Every change of a session's state is a move of the table, and a pause ends where it began or "
    "in DONE. Nothing leads out of DONE: the user's next message starts a new run from IDLE. At "
    "every moment, a restore from the log gives the same session, budget and call standings.",
    ("loop.legal-transitions",),
    _sane,
    _legal_and_restorable,
)
ONCE_IF_ALLOWED = _theorem(
    "the-loop-requests-a-call-once-and-only-if-allowed",
    "Across any number of restores, a planned call is requested at most once, unless the caller "
    "hands it back unrun. It is requested only if the hooks, if there are any, let it pass when "
    "last asked, or its own review approved it. After an abort, a hook's crash, a rejection or an "
    "undecided review in the log it is not requested, even by a restore that has lost the hooks.",
    ("loop.at-most-once", "loop.runs-only-if-allowed"),
    _once_and_if_allowed,
)
WITHIN_BUDGET = _theorem(
    "session-budgets-are-never-exceeded",
    "Across any number of extensions, restores and further messages, the steps, tool calls and "
    "model requests never pass their limits, and none is ordered at or after the deadline.",
    ("loop.budget-never-overspent",),
    _within_budget,
)
