"""A dispatcher's calls, slots and one key, under every interleaving.

Time is left out: any timer may fire at any moment. Any waiter may get a freed slot. Executions
that differ only in their order are one state, and callers are only counted.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import product
from typing import NamedTuple

from harness_spec._internal import dispatch
from harness_spec._internal.dispatch import Admission, KeyEvent, KeyState
from harness_spec.dispatch import Kind, should_retry
from harnesscheck._core.claim import Broken
from harnesscheck._core.exploration import Exploration, Move

CALLS, SLOTS, ATTEMPTS = 4, 2, 3


class Phase(IntEnum):
    QUEUED = 0
    RUNNING = 1
    BACKING_OFF = 2
    FINISHED = 3


class Execution(NamedTuple):
    keyed: bool  # the key is reserved for it, or holds its outcome
    phase: Phase
    callers: int
    attempts: int = 0
    strays: int = 0  # handlers that were timed out or cancelled, and still hold a slot
    unknown: bool = False


class Pool(NamedTuple):
    slots: int
    max_attempts: int
    idempotent: bool
    to_come: int = CALLS
    busy: int = 0
    key: KeyState = KeyState.FREE
    executions: tuple[Execution, ...] = ()


class Calls:
    def starts(self) -> Iterator[Move[Pool]]:
        for slots, most, safe in product(range(SLOTS), range(ATTEMPTS), (False, True)):
            pool = Pool(slots + 1, most + 1, safe)
            yield Move(f"slots={pool.slots}, attempts={pool.max_attempts}, idempotent={safe}", pool)

    def moves(self, state: Pool) -> Iterator[Move[Pool]]:
        _check(state)
        if state.to_come:
            yield Move("a call arrives", _arrive(state, keyed=False), optional=True)
            yield Move("a call arrives with the key", _arrive(state, keyed=True), optional=True)
        yield Move("the key's lifetime ends", _tell(state, KeyEvent.LIFETIME_OVER), optional=True)
        for execution in dict.fromkeys(state.executions):
            yield from _progress(_without(state, execution), execution)

    def is_goal(self, state: Pool) -> bool:
        return state.busy == 0 and not state.executions


def _check(pool: Pool) -> None:
    if sum(e.strays + (e.phase is Phase.RUNNING) for e in pool.executions) > pool.slots:
        raise Broken("more handlers run than there are slots")
    if sum(e.keyed for e in pool.executions) > 1:
        raise Broken("the key has two executions")


def _arrive(pool: Pool, keyed: bool) -> Pool:
    """Only two admissions wait: any other is answered at once."""
    pool = pool._replace(to_come=pool.to_come - 1)
    admission = dispatch.admit(True, True, pool.key if keyed else KeyState.FREE, keyed, True)
    if admission is Admission.EXECUTE:
        pool = _tell(pool, KeyEvent.RESERVED) if keyed else pool
        return _request(pool, Execution(keyed, Phase.QUEUED, callers=1))
    if admission is Admission.SHARE:
        owner = next((e for e in pool.executions if e.keyed), None)
        if owner is None:
            return _with(pool, Execution(False, Phase.FINISHED, callers=1))  # it waits for nobody
        return _with(_without(pool, owner), owner._replace(callers=owner.callers + 1))
    return pool


def _progress(rest: Pool, one: Execution) -> Iterator[Move[Pool]]:
    """What can happen to `one`, which `rest` does not hold."""
    if one.callers:
        yield Move("a caller cancels", _leave(rest, one), optional=True)
    if one.phase is Phase.BACKING_OFF:
        yield Move("a back-off ends", _request(rest, one))
    if one.phase is Phase.RUNNING:
        stray = one._replace(strays=one.strays + 1)
        yield Move("an attempt times out", _failed(rest, stray, Kind.TIMEOUT))
        yield from _release("a handler returns", _finish(rest, one, succeeded=True))
        for kind in (Kind.TRANSIENT, Kind.TIMEOUT, Kind.INTERNAL):
            yield from _release(f"a handler fails as {kind}", _failed(rest, one, kind))
    if one.strays:
        yield from _release(
            "a late handler exits", _with(rest, one._replace(strays=one.strays - 1))
        )


def _request(rest: Pool, one: Execution) -> Pool:
    busy = dispatch.busy_after_request(rest.busy, rest.slots)
    if busy == rest.busy:
        return _with(rest, one._replace(phase=Phase.QUEUED))
    return _start(rest._replace(busy=busy), one)


def _start(rest: Pool, one: Execution) -> Pool:
    return _with(rest, one._replace(phase=Phase.RUNNING, attempts=one.attempts + 1))


def _release(label: str, pool: Pool) -> Iterator[Move[Pool]]:
    waiting = [e for e in pool.executions if e.phase is Phase.QUEUED]
    busy = dispatch.busy_after_release(pool.busy, bool(waiting))
    if busy == pool.busy and waiting:
        for waiter in dict.fromkeys(waiting):
            yield Move(f"{label}, and a waiter starts", _start(_without(pool, waiter), waiter))
    else:
        yield Move(label, pool._replace(busy=busy))


def _failed(rest: Pool, one: Execution, kind: Kind) -> Pool:
    one = one._replace(unknown=one.unknown or dispatch.may_have_committed(kind))
    if should_retry(kind, rest.idempotent, one.attempts, rest.max_attempts):
        return _with(rest, one._replace(phase=Phase.BACKING_OFF))
    return _finish(rest, one, succeeded=False)


def _leave(rest: Pool, one: Execution) -> Pool:
    """The last caller to go stops the work, though a running handler exits in its own time."""
    if one.callers > 1 or one.phase is Phase.FINISHED:
        return _with(rest, one._replace(callers=one.callers - 1))
    if one.phase is Phase.RUNNING:
        one = one._replace(strays=one.strays + 1, unknown=True)
    return _finish(rest, one, succeeded=False)


def _finish(rest: Pool, one: Execution, succeeded: bool) -> Pool:
    kept = one.keyed and dispatch.keeps_outcome(succeeded, one.unknown, rest.idempotent)
    if one.keyed:
        rest = _tell(rest, KeyEvent.OUTCOME_KEPT if kept else KeyEvent.OUTCOME_DROPPED)
    return _with(rest, Execution(kept, Phase.FINISHED, callers=0, strays=one.strays))


def _tell(pool: Pool, event: KeyEvent) -> Pool:
    return pool._replace(key=dispatch.next_key_state(pool.key, event))


def _with(rest: Pool, one: Execution) -> Pool:
    if one.phase is Phase.FINISHED and not (one.strays or one.callers):
        return _tell(rest, KeyEvent.HANDLERS_EXITED) if one.keyed else rest
    return rest._replace(executions=tuple(sorted((*rest.executions, one))))


def _without(pool: Pool, one: Execution) -> Pool:
    others = list(pool.executions)
    others.remove(one)
    return pool._replace(executions=tuple(others))


NO_CALL_WAITS_FOR_EVER = Exploration(
    "no-call-waits-for-ever",
    "From every reachable state, every order of events answers every call and frees every slot, "
    "with no help from a cancel, an expiry or a new call, provided that each handler exits in "
    "the end. On the way, handlers never outnumber the slots, and a key never has two executions.",
    (
        "dispatch.always-answers",
        "dispatch.slots-return",
        "dispatch.concurrency-bounded",
        "dispatch.key-collapses",
    ),
    f"up to {CALLS} calls of one tool, idempotent or not, each with the one key or none; 1 to "
    f"{SLOTS} slots; 1 to {ATTEMPTS} attempts; any queue order; cancels, timeouts, and handlers "
    "that run on after either",
    Calls(),
    on_every_path=True,
)
