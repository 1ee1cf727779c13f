"""The life of one tool call, as a pure function: `step(call, event) -> (call, effects)`.

The reference runs this function, restores a session by folding it over the log, and decides nothing
about a call by itself. `harnesscheck prove` proves its theorems about this same function.

    IN_REVIEW <-> NEW -> ALLOWED -> QUEUED -> STARTING -> RUNNING -> SAVING -> DONE
         |         |        |        ^  ^        |           |
         +-> REFUSED        |        |  +--------|-- BACKING_OFF
                            |        |           v
                            +------> FOLLOWING <-+      (and from most phases straight to DONE)

Permission. A call is NEW until the gates have spoken, and while a review is open they are not even
asked. Only ALLOWED leads on to a handler, and nothing leads out of REFUSED.

Attempts. An attempt is one entry into the handler. It may have committed, unless it ends in the
transient error, by which a handler says that it did nothing. `unknown` remembers that some failed
attempt may have committed. A call goes on only as `should_retry` says, so a non-idempotent one
never goes on once `unknown` is set. That is all there is to "at most once" in one process.

Crashes. A process can die between any two instructions, and a power cut also takes every write that
was not synced. So the handler is entered on one event only, RECORDED, which says that the attempt's
start is on disk. Whoever finds that start and no end must assume that the attempt committed, and
treats it as a timeout. No other write needs a sync: to lose one makes the record more doubtful than
the truth, and never less.

Slots. A call holds a slot while it is STARTING or RUNNING, and until a result has been saved. A
handler cannot be forced to stop, so one that has timed out or been cancelled becomes a stray: the
call moves on, and the stray keeps its slot and the key until it exits.

Callers. Callers with one key share one call. Any may leave, by a cancel or at its deadline, and the
work stops only when the last has left.

Keys. In one process a key's entry is reserved when the call is admitted, and afterwards kept or
freed as `keeps_outcome` says. Between processes the key has a row in a store, and recording an
attempt's start is a compare-and-swap on that row: it succeeds if there is no row, if the row is
this call's own, or if it is still as the call saw it at TAKE_OVER. Every other write touches only
the call's own row. A call that loses the swap is FOLLOWING, and watches the row. It can only guess
whether a silent owner is dead or slow, so the guess must never matter: it takes over a
non-idempotent call only between attempts, and otherwise answers that the outcome is unknown.

An event that means nothing in a phase changes nothing. Timers and answers that come too late are
such events, so the shell need not know which of them still matter.
"""

from collections.abc import Mapping
from enum import IntEnum, StrEnum, auto
from typing import NamedTuple, TypeAlias

from harness_spec._contracts import ensure, implies, require
from harness_spec.dispatch._keys import keeps_outcome, may_have_committed
from harness_spec.dispatch._retry import should_retry
from harness_spec.dispatch._values import Kind


class Phase(IntEnum):
    NEW = auto()
    IN_REVIEW = auto()
    REFUSED = auto()
    ALLOWED = auto()
    FOLLOWING = auto()  # another call has the key
    QUEUED = auto()
    STARTING = auto()  # it has a slot, and the attempt's start is being recorded
    BACKING_OFF = auto()
    RUNNING = auto()
    SAVING = auto()  # the outcome is settled, and is on its way to the store
    DONE = auto()


class CallState(NamedTuple):
    idempotent: bool
    max_attempts: int
    phase: Phase = Phase.NEW
    attempts: int = 0
    unknown: bool = False
    succeeded: bool = False
    strays: int = 0
    sharers: int = 0  # callers besides the last


class Event(StrEnum):
    # From the loop, its reviewer and the gates.
    REVIEW_ASKED = auto()
    APPROVED = auto()
    REJECTED = auto()
    REQUESTED = auto()
    ALLOWED = auto()
    DENIED = auto()
    RESTARTED = auto()  # a new process has read the call from the log
    # From the callers, the dispatcher and its timers.
    ADMITTED = auto()
    JOINED = auto()
    LEFT = auto()
    SLOT_GRANTED = auto()
    WAIT_OVER = auto()
    TIMED_OUT = auto()
    # From the handler.
    RETURNED = auto()
    RAISED_TRANSIENT = auto()
    RAISED_TIMEOUT = auto()
    RAISED_OTHER = auto()
    STRAY_EXITED = auto()
    # From the log and the store.
    RECORDED = auto()
    NOT_RECORDED = auto()
    SAVED = auto()  # or given up on: a result is delivered even if it cannot be saved
    KEY_BUSY = auto()
    KEY_OPEN = auto()  # its row is gone, or its owner has fallen silent between attempts
    OWNER_LOST = auto()  # its owner has fallen silent in an attempt
    # An answer that no attempt of this call gave: the key's, or the dispatcher's refusal.
    TOLD_RESULT = auto()
    TOLD_FAILURE = auto()
    TOLD_UNKNOWN = auto()


class Effect(StrEnum):
    """What the shell is to do, in the order given; and the events by which it reports back."""

    ASK_GATES = auto()  # ALLOWED or DENIED
    SUBMIT = auto()  # ADMITTED, KEY_BUSY or TOLD_*, as `admit` says
    REQUEST_SLOT = auto()  # SLOT_GRANTED
    LEAVE_QUEUE = auto()
    RELEASE_SLOT = auto()
    RECORD_START = auto()  # RECORDED once it is synced, NOT_RECORDED, or what `found` says
    ENTER_HANDLER = auto()  # RETURNED, RAISED_* or TIMED_OUT
    CANCEL_HANDLER = auto()  # STRAY_EXITED
    END_ATTEMPT = auto()  # tell the log and the observer how it ended
    BACK_OFF = auto()  # WAIT_OVER
    WATCH_ROW = auto()  # what `found` says, after a while
    STOP_WAITING = auto()
    TAKE_OVER = auto()  # the next swap may replace the row as it was last seen
    MARK_ROW_IDLE = auto()
    SAVE_ROW = auto()  # SAVED
    ERASE_ROW = auto()  # SAVED
    RESERVE_KEY = auto()
    KEEP_KEY = auto()
    FREE_KEY = auto()
    AGE_KEY = auto()  # its lifetime starts now
    CONCLUDE = auto()  # what came with this event is the call's outcome
    BOOK = auto()  # a row in the ledger
    ANSWER = auto()


Effects: TypeAlias = tuple[Effect, ...]
Stepped: TypeAlias = tuple[CallState, Effects]


def is_sound(call: CallState) -> bool:
    """Written with `&` and `|`, which the solver follows without splitting its search."""
    phase = call.phase
    return (
        (call.attempts >= 0)
        & (call.attempts <= call.max_attempts)
        & ((phase >= Phase.RUNNING) | (call.attempts < call.max_attempts))
        & ((phase != Phase.RUNNING) | (call.attempts >= 1))
        & ((phase >= Phase.SAVING) | (call.succeeded ^ True))
        & ((phase >= Phase.SAVING) | call.idempotent | (call.unknown ^ True))
        & (call.strays >= 0)
        & (call.sharers >= 0)
    )


@require(lambda call: is_sound(call))
@ensure(lambda result: is_sound(result[0]))
@ensure(
    lambda call, event, result: (
        (Effect.ENTER_HANDLER in result[1])
        == (call.phase is Phase.STARTING and event is Event.RECORDED)
    )
)
@ensure(
    lambda call, result: result[0].attempts == call.attempts + result[1].count(Effect.ENTER_HANDLER)
)
@ensure(lambda result: implies(Effect.BOOK in result[1], result[0].succeeded))
@ensure(
    lambda call, result: implies(
        call.phase in (Phase.REFUSED, Phase.DONE), result[0].phase is call.phase
    )
)
def step(call: CallState, event: Event) -> Stepped:
    if event is Event.JOINED:
        return call._replace(sharers=call.sharers + 1), ()
    if event is Event.LEFT:
        return _caller_left(call)
    if event is Event.STRAY_EXITED:
        return _stray_exited(call)
    match call.phase, event:
        case Phase.NEW, Event.REVIEW_ASKED:
            return _to(call, Phase.IN_REVIEW)
        case Phase.IN_REVIEW, Event.APPROVED:
            return _to(call, Phase.NEW)
        case Phase.IN_REVIEW, Event.REJECTED:
            return _to(call, Phase.REFUSED)
        case Phase.NEW, Event.REQUESTED:
            return call, (Effect.ASK_GATES,)
        case (Phase.NEW, Event.DENIED) | (Phase.IN_REVIEW, Event.REQUESTED):
            return _to(call, Phase.REFUSED, Effect.ANSWER)
        case (Phase.NEW, Event.ALLOWED) | (Phase.ALLOWED, Event.REQUESTED):
            return _to(call, Phase.ALLOWED, Effect.SUBMIT)
        case Phase.REFUSED | Phase.DONE, Event.REQUESTED:
            return call, (Effect.ANSWER,)

        case Phase.ALLOWED, Event.ADMITTED if call.attempts == 0:
            return _to(call, Phase.QUEUED, Effect.RESERVE_KEY, Effect.REQUEST_SLOT)
        case Phase.ALLOWED, Event.ADMITTED:
            return _to(call, Phase.BACKING_OFF, Effect.RESERVE_KEY, Effect.BACK_OFF)
        case Phase.BACKING_OFF, Event.WAIT_OVER:
            return _to(call, Phase.QUEUED, Effect.REQUEST_SLOT)
        case Phase.QUEUED, Event.SLOT_GRANTED:
            return _to(call, Phase.STARTING, Effect.RECORD_START)
        case Phase.STARTING, Event.RECORDED:
            counted = call._replace(attempts=call.attempts + 1)
            return _to(counted, Phase.RUNNING, Effect.ENTER_HANDLER)
        case Phase.STARTING, Event.NOT_RECORDED:
            return _abandoned(call, Effect.RELEASE_SLOT)

        case Phase.RUNNING, Event.RETURNED:
            return _concluded(call._replace(succeeded=True), Effect.END_ATTEMPT)
        case Phase.RUNNING, Event.RAISED_TRANSIENT:
            return _failed(call, Kind.TRANSIENT, Effect.RELEASE_SLOT)
        case Phase.RUNNING, Event.RAISED_TIMEOUT:
            return _failed(call, Kind.TIMEOUT, Effect.RELEASE_SLOT)
        case Phase.RUNNING, Event.RAISED_OTHER:
            return _failed(call, Kind.INTERNAL, Effect.RELEASE_SLOT)
        case Phase.RUNNING, Event.TIMED_OUT:
            stray = call._replace(strays=call.strays + 1)
            return _failed(stray, Kind.TIMEOUT, Effect.CANCEL_HANDLER)
        case Phase.SAVING, Event.SAVED:
            return _done(call)

        case Phase.RUNNING, Event.RESTARTED:
            lost = call._replace(unknown=True)
            if should_retry(Kind.TIMEOUT, lost.idempotent, lost.attempts, lost.max_attempts):
                return _to(lost, Phase.ALLOWED, Effect.END_ATTEMPT)
            return _to(lost, Phase.DONE, Effect.END_ATTEMPT, Effect.CONCLUDE)
        case Phase.BACKING_OFF, Event.RESTARTED:
            return _to(call, Phase.ALLOWED)

        case Phase.ALLOWED, Event.KEY_BUSY:
            return _to(call, Phase.FOLLOWING)
        case Phase.ALLOWED, Event.TOLD_RESULT | Event.TOLD_FAILURE | Event.TOLD_UNKNOWN:
            return _told(call, event)
        case Phase.STARTING | Phase.FOLLOWING, _:
            return _heard_of_key(call, event)
    return call, ()


def _to(call: CallState, phase: Phase, *effects: Effect) -> Stepped:
    return call._replace(phase=phase), effects


def _failed(call: CallState, kind: Kind, with_handler: Effect) -> Stepped:
    call = call._replace(unknown=call.unknown | may_have_committed(kind))
    ended = (Effect.END_ATTEMPT, with_handler)
    if should_retry(kind, call.idempotent, call.attempts, call.max_attempts):
        return _to(call, Phase.BACKING_OFF, *ended, Effect.MARK_ROW_IDLE, Effect.BACK_OFF)
    return _concluded(call, *ended)


def _is_kept(call: CallState) -> bool:
    return keeps_outcome(call.succeeded, call.unknown, call.idempotent)


def _concluded(call: CallState, *first: Effect) -> Stepped:
    """The answer waits for the store, so that whatever a caller has heard outlasts the process."""
    write = Effect.SAVE_ROW if _is_kept(call) else Effect.ERASE_ROW
    return _to(call, Phase.SAVING, *first, Effect.CONCLUDE, write)


def _done(call: CallState, *first: Effect) -> Stepped:
    key: Effects = (Effect.FREE_KEY,)
    if _is_kept(call):
        key = (Effect.KEEP_KEY,) if call.strays else (Effect.KEEP_KEY, Effect.AGE_KEY)
    if call.succeeded:  # the slot goes last, so that a log has this end before the next start
        return _to(call, Phase.DONE, *first, *key, Effect.BOOK, Effect.ANSWER, Effect.RELEASE_SLOT)
    return _to(call, Phase.DONE, *first, *key, Effect.ANSWER)


def _abandoned(call: CallState, *first: Effect) -> Stepped:
    """Concluded, with an answer that does not wait for the store."""
    saving, effects = _concluded(call, *first)
    return _done(saving, *effects)


def _caller_left(call: CallState) -> Stepped:
    if call.sharers > 0:
        return call._replace(sharers=call.sharers - 1), ()
    match call.phase:
        case Phase.NEW | Phase.IN_REVIEW | Phase.ALLOWED:
            return _told(call, Event.TOLD_FAILURE)
        case Phase.FOLLOWING:
            return _told(call, Event.TOLD_UNKNOWN, Effect.STOP_WAITING)
        case Phase.QUEUED:
            return _abandoned(call, Effect.LEAVE_QUEUE)
        case Phase.STARTING:
            return _abandoned(call, Effect.RELEASE_SLOT)
        case Phase.BACKING_OFF:
            return _abandoned(call, Effect.STOP_WAITING)
        case Phase.RUNNING:
            stray = call._replace(unknown=True, strays=call.strays + 1)
            return _abandoned(stray, Effect.CANCEL_HANDLER, Effect.END_ATTEMPT)
        case Phase.SAVING:
            return _done(call)
    return call, ()


def _stray_exited(call: CallState) -> Stepped:
    if call.strays == 0:
        return call, ()
    call = call._replace(strays=call.strays - 1)
    effects: Effects = (Effect.RELEASE_SLOT,)
    if call.phase >= Phase.SAVING and call.strays == 0 and _is_kept(call):
        # The row is saved once more, because only now may it start to age.
        aged = (Effect.AGE_KEY,) if call.phase is Phase.DONE else ()
        effects = (Effect.SAVE_ROW, *aged, *effects)
    return call, effects


def _heard_of_key(call: CallState, event: Event) -> Stepped:
    """A swap has failed, or a watched row has been read."""
    starting = call.phase is Phase.STARTING
    release: Effects = (Effect.RELEASE_SLOT,) if starting else ()
    match event:
        case Event.KEY_BUSY:
            return _to(call, Phase.FOLLOWING, *release, Effect.WATCH_ROW)
        case Event.OWNER_LOST if not call.idempotent:
            return _told(call, Event.TOLD_UNKNOWN, *release)
        case Event.OWNER_LOST | Event.KEY_OPEN:
            call = call._replace(unknown=call.unknown | (event is Event.OWNER_LOST))
            if starting:
                return call, (Effect.TAKE_OVER, Effect.RECORD_START)
            return _to(call, Phase.QUEUED, Effect.TAKE_OVER, Effect.REQUEST_SLOT)
        case Event.TOLD_RESULT | Event.TOLD_FAILURE | Event.TOLD_UNKNOWN:
            return _told(call, event, *release)
    return call, ()


def _told(call: CallState, event: Event, *first: Effect) -> Stepped:
    """The outcome is not this call's own, so it is not this call's to store."""
    unknown = call.unknown | (event is Event.TOLD_UNKNOWN)
    call = call._replace(succeeded=event is Event.TOLD_RESULT, unknown=unknown)
    row = (Effect.BOOK,) if call.succeeded else ()
    return _to(call, Phase.DONE, *first, Effect.CONCLUDE, Effect.FREE_KEY, *row, Effect.ANSWER)


def is_in_doubt(call: CallState) -> bool:
    """Whether a caller who leaves now must be told that the call may take effect."""
    under_way = call.phase in (Phase.FOLLOWING, Phase.RUNNING, Phase.SAVING)
    return call.unknown or under_way or call.sharers > 0


class Stored(IntEnum):
    """What a store's row says of a key."""

    ABSENT = auto()
    IDLE = auto()  # its owner is between attempts
    STARTED = auto()
    RESULT = auto()
    UNKNOWN = auto()


def found(row: Stored, same_call: bool, silent: bool) -> Event:
    """The event for a row that is not the call's own. `silent` is the guess that its owner died."""
    if row is Stored.ABSENT or (row is Stored.IDLE and silent):
        return Event.KEY_OPEN
    if not same_call:
        return Event.TOLD_FAILURE
    if row is Stored.RESULT:
        return Event.TOLD_RESULT
    if row is Stored.UNKNOWN:
        return Event.TOLD_UNKNOWN
    return Event.OWNER_LOST if silent else Event.KEY_BUSY


class Line(StrEnum):
    """What a line of a session's log says of a call."""

    REVIEW_ASKED = auto()
    APPROVED = auto()
    REJECTED = auto()
    ALLOWED = auto()
    DENIED = auto()
    STARTED = auto()
    TRANSIENT = auto()
    TIMEOUT = auto()
    INTERNAL = auto()
    CANCELLED = auto()
    INTERRUPTED = auto()
    RESULT = auto()
    ERROR = auto()


# The log leaves out waiting. So a line stands for its own event and for all that may have led up to
# it, of which those that did not happen mean nothing in the phase that they meet.
_UP_TO_STARTING = (Event.ADMITTED, Event.WAIT_OVER, Event.SLOT_GRANTED)
EVENTS_OF: Mapping[Line, tuple[Event, ...]] = {
    Line.REVIEW_ASKED: (Event.REVIEW_ASKED,),
    Line.APPROVED: (Event.APPROVED,),
    Line.REJECTED: (Event.REJECTED,),
    Line.ALLOWED: (Event.ALLOWED,),
    Line.DENIED: (Event.DENIED,),
    Line.STARTED: (*_UP_TO_STARTING, Event.RECORDED),
    Line.TRANSIENT: (Event.RAISED_TRANSIENT, Event.SAVED),
    Line.TIMEOUT: (Event.RAISED_TIMEOUT, Event.SAVED),
    Line.INTERNAL: (Event.RAISED_OTHER, Event.SAVED),
    Line.CANCELLED: (Event.RAISED_OTHER, Event.SAVED),
    Line.INTERRUPTED: (Event.RESTARTED,),
    Line.RESULT: (*_UP_TO_STARTING, Event.TOLD_RESULT, Event.RETURNED, Event.SAVED),
    Line.ERROR: (Event.LEFT,),
}


def replay(call: CallState, line: Line) -> CallState:
    """The call after one more line of its log. The effects have had their day, and are dropped."""
    for event in EVENTS_OF[line]:
        call, _ = step(call, event)
    return call
