"""Any number of calls with one key: in one process's memory, and in a store that many share.

Each invariant says something of the key, and the same thing of each call. So it is enough to let
one arbitrary call move, and to show that this keeps what is said of the key, of that call, and of
an arbitrary other one. A call that is yet to come is one that has not moved, and a process that is
killed or frozen is a call that never moves again.
"""

from enum import IntEnum, auto
from typing import NamedTuple

from harness_spec._internal.dispatch import (
    Admission,
    CallState,
    Effect,
    Event,
    KeyEvent,
    KeyState,
    Phase,
    Stored,
    admit,
    found,
    is_sound,
    next_key_state,
    step,
)
from harnesscheck._core.claim import assume
from harnesscheck._core.theorem import Clauses, Theorem, Unsplit, among, member, must, no, when
from harnesscheck.dispatch._theorems.common import commits_after, is_fresh

KEY_EVENTS = {
    Effect.RESERVE_KEY: KeyEvent.RESERVED,
    Effect.KEEP_KEY: KeyEvent.OUTCOME_KEPT,
    Effect.FREE_KEY: KeyEvent.OUTCOME_DROPPED,
    Effect.AGE_KEY: KeyEvent.HANDLERS_EXITED,
}
_TOLD = (Event.TOLD_RESULT, Event.TOLD_FAILURE, Event.TOLD_UNKNOWN)
_FROM_OUTSIDE = (Event.RESTARTED, Event.KEY_BUSY, Event.KEY_OPEN, Event.OWNER_LOST)


def _is_waiting(call: CallState) -> bool:
    return (call.phase == Phase.ALLOWED) & is_fresh(call) & no(call.idempotent)


def _is_at_the_dispatcher(call: CallState) -> bool:
    return is_sound(call) & no(call.idempotent) & (call.phase >= Phase.ALLOWED)


class Key(IntEnum):
    """`KeyState` as an integer, so that it can be `Unsplit`."""

    FREE = auto()
    EXECUTING = auto()
    LINGERING = auto()
    REMEMBERED = auto()


class Memory(NamedTuple):
    call: CallState
    holds: bool  # the key's entry is this call's
    other: Unsplit[CallState]
    other_holds: bool
    key: Unsplit[Key]
    commits: int  # since the key last expired


class MemoryMove(NamedTuple):
    event: Event
    expires: bool  # with WAIT_OVER: it is the key's lifetime that is over, and not a back-off


def can_happen_without_a_store(call: CallState, event: Event) -> bool:
    if event in _TOLD:
        return call.phase is not Phase.STARTING
    return call.phase <= Phase.ALLOWED or event not in _FROM_OUTSIDE


def _in_memory_after(world: Memory, move: MemoryMove) -> Memory:
    before, event = world.call, move.event
    if event is Event.WAIT_OVER and move.expires:
        return _expired(world)
    if event is Event.ADMITTED:
        assume(admit(True, True, _state_of(world), True, True) is Admission.EXECUTE)
    call, effects = step(before, event)
    if call is before and not effects:
        return world
    for effect in effects:
        if effect is Effect.RESERVE_KEY or (effect in KEY_EVENTS and world.holds):
            key = Key[next_key_state(_state_of(world), KEY_EVENTS[effect]).name]
            world = world._replace(key=key, holds=key is not Key.FREE)
    return world._replace(call=call, commits=commits_after(world.commits, before, event, effects))


def _state_of(world: Memory) -> KeyState:
    return KeyState[member(Key, world.key).name]


def _expired(world: Memory) -> Memory:
    if next_key_state(_state_of(world), KeyEvent.LIFETIME_OVER) is not KeyState.FREE:
        return world
    for call in (world.call, world.other):
        idle = (call.phase != Phase.RUNNING) & (call.strays == 0)
        must(idle, "no handler is running when its key expires")
    return world._replace(key=Key.FREE, holds=False, other_holds=False, commits=0)


def _in_memory(world: Memory) -> Clauses:
    key, commits, held = world.key, world.commits, world.holds | world.other_holds
    yield "at most one attempt may have committed", (commits >= 0) & (commits <= 1)
    yield "a free key has none", when(key == Key.FREE, (commits == 0) & no(held))
    yield "one call at most holds the key", no(world.holds & world.other_holds)
    for call, holds in ((world.call, world.holds), (world.other, world.other_holds)):
        phase = call.phase
        yield "the call is sound", _is_at_the_dispatcher(call)
        at_work = (phase >= Phase.QUEUED) & (phase <= Phase.SAVING)
        yield (
            "just a call at work has the key executing",
            at_work == (holds & (key == Key.EXECUTING)),
        )
        yield "a call that waits for the key does not hold it", when(holds, phase >= Phase.QUEUED)
        counted = (phase == Phase.RUNNING) | call.unknown | call.succeeded
        yield "the holder knows of the attempt", when(at_work, counted == (commits == 1))
        lingers = holds & call.unknown & (key != Key.REMEMBERED)
        yield "a stray handler keeps the key from ageing", when(call.strays > 0, lingers)


A_KEY_COMMITS_ONCE = Theorem(
    "a-key-commits-at-most-once",
    "In one dispatcher, any number of non-idempotent calls with one key have between them at most "
    "one attempt that may have committed, until the key expires. It does not expire while a "
    "handler is running, however its callers have left.",
    ("dispatch.at-most-once",),
    Memory,
    MemoryMove,
    lambda world: (
        _is_waiting(world.call)
        & _is_waiting(world.other)
        & no(world.holds | world.other_holds)
        & (world.key == Key.FREE)
        & (world.commits == 0)
    ),
    _in_memory,
    lambda world, move: can_happen_without_a_store(world.call, move.event),
    _in_memory_after,
    bears_on=("dispatch.key-expires", "dispatch.key-remembers-unknown"),
)


class StoreWorld(NamedTuple):
    call: CallState
    owns: bool  # the row is this call's
    replacing: Unsplit[Stored]  # the row as it was seen at TAKE_OVER
    other: Unsplit[CallState]
    other_owns: bool
    row: Unsplit[Stored]
    commits: int


class StoreMove(NamedTuple):
    event: Event
    swapped: bool  # a swap went through just before, and the call was never told
    lands: bool  # whether the step's write to the row reaches the store
    # What the call read and guessed. Nothing ties it to the row, so it may be stale or wrong.
    seen: Unsplit[Stored]
    same_call: bool
    silent: bool


def may_swap(row: int, owns: bool, replacing: int) -> bool:
    return (row == Stored.ABSENT) | owns | (row == replacing)


def _in_store_enabled(world: StoreWorld, move: StoreMove) -> bool:
    if move.event is Event.RECORDED:
        return may_swap(world.row, world.owns, world.replacing)
    return move.event is not Event.RESTARTED or world.call.phase is Phase.ALLOWED


def _in_store_after(world: StoreWorld, move: StoreMove) -> StoreWorld:
    before, event, start = world.call, move.event, world
    if before.phase is Phase.STARTING and (
        event is Event.RECORDED or move.swapped & may_swap(world.row, world.owns, world.replacing)
    ):
        world = world._replace(row=Stored.STARTED, owns=True, other_owns=False)
    call, effects = step(before, event)
    if Effect.TAKE_OVER in effects:
        assume(found(member(Stored, move.seen), move.same_call, move.silent) is event)
        world = world._replace(replacing=move.seen)
    for effect in effects:
        if effect in _WRITES and move.lands & world.owns:
            row = _WRITES[effect] or (Stored.RESULT if call.succeeded else Stored.UNKNOWN)
            world = world._replace(row=row, owns=row is not Stored.ABSENT)
    if world is start and call is before and not effects:
        return world
    must(when(start.row == Stored.RESULT, world.row == Stored.RESULT), "a stored result stays")
    return world._replace(call=call, commits=commits_after(world.commits, before, event, effects))


_WRITES = {
    Effect.MARK_ROW_IDLE: Stored.IDLE,
    Effect.ERASE_ROW: Stored.ABSENT,
    Effect.SAVE_ROW: None,
}


def _in_store(world: StoreWorld) -> Clauses:
    row, commits = world.row, world.commits
    yield "at most one attempt may have committed", (commits >= 0) & (commits <= 1)
    yield "a row that can be taken has none", when(row <= Stored.IDLE, commits == 0)
    yield "only such a row is ever taken over", among(world.replacing, Stored.ABSENT, Stored.IDLE)
    yield "a row has one owner", no(world.owns & world.other_owns)
    for call, owns in ((world.call, world.owns), (world.other, world.other_owns)):
        yield "the call is sound", _is_at_the_dispatcher(call) & when(owns, row != Stored.ABSENT)
        started = owns & (row == Stored.STARTED) & (commits == 1)
        yield "a running attempt is in the store", when(call.phase == Phase.RUNNING, started)
        clean = (commits == 0) & (row <= Stored.STARTED)
        yield (
            "an owner that can go on has not committed",
            when(owns & (call.phase < Phase.RUNNING), clean),
        )
        yield "a stored result is its owner's", when(owns & (row == Stored.RESULT), call.succeeded)


A_STORED_KEY_COMMITS_ONCE = Theorem(
    "a-stored-key-commits-at-most-once",
    "Any number of processes that share a key store have between them at most one attempt of a "
    "non-idempotent call that may have committed, and a stored result stays, until the key expires "
    "or an operator settles it. Processes may die or freeze at any point, a slow owner may be "
    "taken for dead, reads may be stale, and writes and their acknowledgements may be lost.",
    ("dispatch.at-most-once",),
    StoreWorld,
    StoreMove,
    lambda world: (
        _is_waiting(world.call)
        & _is_waiting(world.other)
        & no(world.owns | world.other_owns)
        & (world.row == Stored.ABSENT)
        & (world.replacing == Stored.ABSENT)
        & (world.commits == 0)
    ),
    _in_store,
    _in_store_enabled,
    _in_store_after,
)
