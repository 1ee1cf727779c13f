"""A dispatcher's calls, slots and one key, under every interleaving.

The theorems say that nothing bad happens. This says that every call is answered, which no single
step can show. Every choice is the real step's, and nothing happens to a call unless one of its
effects has asked for it: a step that forgets an effect leaves a call waiting.

Time is left out: any timer may fire at any moment. Any waiter may get a freed slot. Calls that
differ only in their order are one state. Whenever a handler is entered, the invariants' monitors
are shown a shortest history that leads there.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product

from harness_spec._internal.dispatch import (
    Admission,
    AtMostOnce,
    CallState,
    Effect,
    Ending,
    Event,
    Exited,
    Fact,
    KeyEvent,
    KeyState,
    Line,
    Started,
    Submitted,
    UnsafeTimeoutNeverRetries,
    admit,
    busy_after_release,
    busy_after_request,
    next_key_state,
    replay,
    step,
)
from harnesscheck._core.claim import Broken
from harnesscheck._core.exploration import Exploration, Move
from harnesscheck.dispatch._theorems.keys import KEY_EVENTS

CALLS, SLOTS, ATTEMPTS = 3, 2, 2
_TIMEOUT_MS, _LIFETIME_MS = 1, 1000  # for the monitors: time passes only when one of them does

_EXITS = {
    Event.RETURNED: Ending.RETURNS,
    Event.RAISED_TRANSIENT: Ending.TRANSIENT,
    Event.RAISED_OTHER: Ending.CRASHES,
}
# What the shell owes a call after an effect, in place of what it owed before.
_OWED = {
    Effect.REQUEST_SLOT: (Event.SLOT_GRANTED,),
    Effect.RECORD_START: (Event.RECORDED, Event.NOT_RECORDED),
    Effect.ENTER_HANDLER: (*_EXITS, Event.TIMED_OUT),
    Effect.BACK_OFF: (Event.WAIT_OVER,),
    Effect.SAVE_ROW: (Event.SAVED,),
    Effect.ERASE_ROW: (Event.SAVED,),
    Effect.LEAVE_QUEUE: (),
    Effect.STOP_WAITING: (),
    Effect.END_ATTEMPT: (),
}


@dataclass(frozen=True, slots=True, order=True)
class ExploredCall:
    state: CallState
    keyed: bool  # it has come with the key, and has not given it up
    callers: int = 1  # that wait for an answer
    owed: tuple[Event, ...] = ()
    strays: int = 0
    number: int = field(default=0, compare=False)  # these two are for the monitors alone
    handlers: tuple[int, ...] = field(default=(), compare=False)


@dataclass(frozen=True, slots=True)
class CallsWorld:
    slots: int
    allowed: CallState  # as each call arrives
    to_come: int = CALLS
    busy: int = 0
    key: KeyState = KeyState.FREE
    calls: tuple[ExploredCall, ...] = ()
    commits: int = 0  # under the key: histories that differ in this must not be taken for one
    now: int = field(default=0, compare=False)
    facts: tuple[Fact, ...] = field(default=(), compare=False)


class CallsModel:
    def starts(self) -> Iterator[Move[CallsWorld]]:
        for slots, most, safe in product(
            range(1, SLOTS + 1), range(1, ATTEMPTS + 1), (False, True)
        ):
            pool = CallsWorld(slots, replay(CallState(safe, most), Line.ALLOWED))
            yield Move(f"slots={slots}, attempts={most}, idempotent={safe}", pool)

    def moves(self, state: CallsWorld) -> Iterator[Move[CallsWorld]]:
        if sum(len(call.handlers) for call in state.calls) > state.slots:
            raise Broken("more handlers run than there are slots")
        for keyed in (False, True) if state.to_come else ():
            label = "a call arrives" + " with the key" * keyed
            yield from (Move(label, pool, optional=True) for pool in _arrive(state, keyed))
        if (key := next_key_state(state.key, KeyEvent.LIFETIME_OVER)) is not state.key:
            expired = replace(state, key=key, commits=0, now=state.now + _LIFETIME_MS)
            yield Move("the key expires", expired, optional=True)
        for call in dict.fromkeys(state.calls):
            events: list[Event] = [event for event in call.owed if event is not Event.SLOT_GRANTED]
            events += [Event.LEFT] * bool(call.callers) + [Event.STRAY_EXITED] * bool(call.strays)
            for event in events:
                for pool in _feed(*_happen(_without(state, call), call, event), event):
                    yield Move(event, pool, optional=event is Event.LEFT)

    def is_goal(self, state: CallsWorld) -> bool:
        return state.busy == 0 and not state.calls and state.key is not KeyState.LINGERING


def _arrive(pool: CallsWorld, keyed: bool) -> Iterator[CallsWorld]:
    """Only two admissions wait: any other is answered at once."""
    number = 0 if keyed else pool.to_come
    asked = Submitted(pool.now, pool.to_come, "t", {"n": number}, "k" if keyed else None, True)
    pool = replace(pool, to_come=pool.to_come - 1, facts=(*pool.facts, asked))
    admission = admit(True, True, pool.key if keyed else KeyState.FREE, keyed, True)
    if admission is Admission.EXECUTE:
        yield from _feed(pool, ExploredCall(pool.allowed, keyed, number=number), Event.ADMITTED)
    elif admission is Admission.SHARE:
        owner = next((call for call in pool.calls if call.keyed and call.callers), None)
        if owner is None:
            raise Broken("a repeat waits for a call that is over")
        joined = replace(owner, callers=owner.callers + 1)
        yield from _feed(_without(pool, owner), joined, Event.JOINED)
    else:
        yield pool


def _happen(rest: CallsWorld, call: ExploredCall, event: Event) -> tuple[CallsWorld, ExploredCall]:
    """What the event is in the world, before the step hears of it."""
    if event is Event.LEFT:
        return rest, replace(call, callers=call.callers - 1)
    if event is Event.STRAY_EXITED:
        exited = Exited(rest.now, call.handlers[0], Ending.RETURNS)
        call = replace(call, strays=call.strays - 1, handlers=call.handlers[1:])
        return replace(rest, facts=(*rest.facts, exited)), call
    if event in _EXITS:
        refund = event is Event.RAISED_TRANSIENT and _counts(call)
        exited = Exited(rest.now, call.handlers[-1], _EXITS[event])
        rest = replace(rest, facts=(*rest.facts, exited), commits=rest.commits - refund)
        call = replace(call, handlers=call.handlers[:-1])
    elif event is Event.TIMED_OUT:
        rest = replace(rest, now=rest.now + _TIMEOUT_MS)
    return rest, replace(call, owed=())


def _feed(rest: CallsWorld, call: ExploredCall, event: Event) -> Iterator[CallsWorld]:
    """The step, and its effects. `rest` does not hold the call."""
    state, effects = step(call.state, event)
    call, granted = replace(call, state=state), False
    for effect in effects:
        if effect in _OWED:
            call = replace(call, owed=_OWED[effect])
        if effect in KEY_EVENTS and call.keyed:
            rest = replace(rest, key=next_key_state(rest.key, KEY_EVENTS[effect]))
            call = replace(call, keyed=rest.key is not KeyState.FREE)
        elif effect is Effect.REQUEST_SLOT:
            busy = busy_after_request(rest.busy, rest.slots)
            rest, granted = replace(rest, busy=busy), busy != rest.busy
        elif effect is Effect.ENTER_HANDLER:
            rest, call = _enter(rest, call)
        elif effect is Effect.CANCEL_HANDLER:
            call = replace(call, strays=call.strays + 1)
        elif effect is Effect.ANSWER:
            call = replace(call, callers=0, owed=())
    if granted:
        yield from _feed(rest, call, Event.SLOT_GRANTED)
    elif Effect.RELEASE_SLOT in effects:
        yield from _release(_with(rest, call))
    else:
        yield _with(rest, call)


def _counts(call: ExploredCall) -> bool:
    return call.number == 0 and not call.state.idempotent


def _enter(rest: CallsWorld, call: ExploredCall) -> tuple[CallsWorld, ExploredCall]:
    attempt = len(rest.facts)
    facts = (*rest.facts, Started(rest.now, attempt, "t", {"n": call.number}))
    unsafe = () if call.state.idempotent else ("t",)
    for monitor in AtMostOnce(unsafe, _LIFETIME_MS), UnsafeTimeoutNeverRetries(unsafe, _TIMEOUT_MS):
        if breach := next(filter(None, map(monitor.see, facts)), None):
            raise Broken(f"{monitor.rule.id}: {breach.message}")
    rest = replace(rest, facts=facts, commits=rest.commits + _counts(call))
    return rest, replace(call, handlers=(*call.handlers, attempt))


def _release(pool: CallsWorld) -> Iterator[CallsWorld]:
    waiting = [call for call in pool.calls if Event.SLOT_GRANTED in call.owed]
    busy = busy_after_release(pool.busy, bool(waiting))
    if busy == pool.busy and waiting:
        for waiter in dict.fromkeys(waiting):
            yield from _feed(_without(pool, waiter), waiter, Event.SLOT_GRANTED)
    else:
        yield replace(pool, busy=busy)


def _with(rest: CallsWorld, call: ExploredCall) -> CallsWorld:
    if not (call.callers or call.strays or call.handlers):
        return rest
    return replace(rest, calls=tuple(sorted((*rest.calls, call))))


def _without(pool: CallsWorld, call: ExploredCall) -> CallsWorld:
    return replace(pool, calls=tuple(other for other in pool.calls if other is not call))


NO_CALL_WAITS_FOR_EVER = Exploration(
    "no-call-waits-for-ever",
    "From every reachable state, every order of events answers every call, frees every slot and "
    "starts the key's lifetime, with no help from a cancel, an expiry or a new call, provided that "
    "each handler exits in the end. On the way, the invariants' monitors find nothing.",
    (
        "dispatch.always-answers",
        "dispatch.slots-return",
        "dispatch.at-most-once",
        "dispatch.unsafe-timeout-never-retries",
    ),
    f"up to {CALLS} calls of one tool, idempotent or not, each with the one key or none; 1 to "
    f"{SLOTS} slots; 1 to {ATTEMPTS} attempts; any queue order; cancels, timeouts, handlers that "
    "run on after either, and starts that cannot be recorded",
    CallsModel(),
    on_every_path=True,
)
