"""What all the calls of a dispatcher or a session share: its slots and its tokens."""

from typing import NamedTuple

from harness_spec._internal import conditions
from harness_spec._internal.dispatch import (
    CallState,
    Effect,
    Event,
    Phase,
    busy_after_release,
    busy_after_request,
    is_sound,
    step,
)
from harness_spec.gate import Books, Ending, allowance, book
from harnesscheck._core.claim import assume
from harnesscheck._core.theorem import Clauses, Theorem, must, no, when
from harnesscheck.dispatch._theorems.common import is_fresh

_EXITS = (Event.RETURNED, Event.RAISED_TRANSIENT, Event.RAISED_TIMEOUT, Event.RAISED_OTHER)


class SlotsWorld(NamedTuple):
    """One arbitrary call, and the sum of all the others, each of which is as this one is."""

    call: CallState
    held: int
    handlers: int  # entered, and not yet exited
    queued: bool
    others_hold: int
    others_queued: int
    busy: int
    limit: int


class PoolMove(NamedTuple):
    event: Event  # SLOT_GRANTED: another call gives up a slot, and it goes to this one
    is_next: bool  # if this call gives up a slot while it waits for one


def _pool_enabled(pool: SlotsWorld, move: PoolMove) -> bool:
    if move.event is Event.SLOT_GRANTED:
        return pool.queued & (pool.others_hold >= 1)
    # A restored call comes to the pool only afterwards.
    return move.event is not Event.RESTARTED or pool.call.phase <= Phase.ALLOWED


def _pool_after(pool: SlotsWorld, move: PoolMove) -> SlotsWorld:
    before, event = pool.call, move.event
    if event is Event.SLOT_GRANTED:
        return _granted(pool._replace(others_hold=pool.others_hold - 1))
    if event is Event.STRAY_EXITED:
        assume(pool.handlers > (before.phase is Phase.RUNNING))
    if event is Event.STRAY_EXITED or (event in _EXITS and before.phase is Phase.RUNNING):
        pool = pool._replace(handlers=pool.handlers - 1)
    return _fed(pool, event, move.is_next)


def _granted(pool: SlotsWorld) -> SlotsWorld:
    return _fed(pool._replace(held=pool.held + 1, queued=False), Event.SLOT_GRANTED, False)


def _fed(pool: SlotsWorld, event: Event, is_next: bool) -> SlotsWorld:
    call, effects = step(pool.call, event)
    if call is pool.call and not effects:
        return pool
    pool, granted = pool._replace(call=call), False
    for effect in effects:
        if effect is Effect.ENTER_HANDLER:
            pool = pool._replace(handlers=pool.handlers + 1)
        elif effect is Effect.LEAVE_QUEUE:
            pool = pool._replace(queued=False)
        elif effect is Effect.REQUEST_SLOT:
            busy = busy_after_request(pool.busy, pool.limit)
            pool, granted = pool._replace(busy=busy, queued=True), bool(busy != pool.busy)
        elif effect is Effect.RELEASE_SLOT:
            must(pool.held >= 1, "a call gives up only a slot that it holds")
            busy = busy_after_release(pool.busy, pool.queued | (pool.others_queued > 0))
            passed_on, pool = busy == pool.busy, pool._replace(busy=busy, held=pool.held - 1)
            if passed_on & pool.queued & (is_next | (pool.others_queued == 0)):
                granted = True
            elif passed_on:
                others = pool.others_hold + 1
                pool = pool._replace(others_hold=others, others_queued=pool.others_queued - 1)
    return _granted(pool) if granted else pool


def _slots(pool: SlotsWorld) -> Clauses:
    call, phase = pool.call, pool.call.phase
    yield "the call is sound", is_sound(call) & (pool.others_hold >= 0) & (pool.others_queued >= 0)
    yield "every handler has a slot", pool.handlers <= pool.held
    yield "the slots in use are within the limit", (pool.busy <= pool.limit) & (pool.limit >= 1)
    yield "the busy slots are those that calls hold", pool.busy == pool.held + pool.others_hold
    anyone_waits = pool.queued | (pool.others_queued > 0)
    yield "nobody waits beside a free slot", when(anyone_waits, pool.busy == pool.limit)
    yield "just a queued call waits", pool.queued == (phase is Phase.QUEUED)
    yield "the call knows its handlers", pool.handlers == call.strays + (phase is Phase.RUNNING)
    own = (phase in (Phase.STARTING, Phase.RUNNING)) | ((phase is Phase.SAVING) & call.succeeded)
    exactly = when(own, pool.held == call.strays + 1) & (own | (pool.held == call.strays))
    yield "a call holds no slot but for an attempt under way", exactly


SLOTS_HOLD = Theorem(
    "handlers-stay-within-the-slots",
    "However many calls there are, no more handlers run at once than there are slots, those that "
    "ignore a timeout or a cancel included. A call that has ended holds no slot once its handlers "
    "have exited, and no call waits beside a free slot.",
    ("dispatch.concurrency-bounded", "dispatch.slots-return"),
    SlotsWorld,
    PoolMove,
    lambda pool: (
        (pool.call.phase is Phase.NEW)
        & is_fresh(pool.call)
        & no(pool.queued)
        & ((pool.held == 0) & (pool.handlers == 0) & (pool.busy == 0) & (pool.limit >= 1))
        & ((pool.others_hold == 0) & (pool.others_queued == 0))
    ),
    _slots,
    _pool_enabled,
    _pool_after,
)


class LedgerWorld(NamedTuple):
    books: Books
    budget: int
    cap: int


class LedgerMove(NamedTuple):
    """Any call of the session, in any state, takes any event."""

    call: CallState
    event: Event
    turn: int
    shown: int  # the tokens of its result, once that has been cut


def _ledger_after(ledger: LedgerWorld, move: LedgerMove) -> LedgerWorld:
    _, effects = step(move.call, move.event)
    if Effect.BOOK not in effects:
        return ledger
    most = allowance(ledger.cap, ledger.books.ledger.tokens, ledger.budget)
    assume((move.turn >= 0) & (move.shown >= 0) & (move.shown <= most))
    for _ in range(effects.count(Effect.BOOK)):
        ledger = ledger._replace(books=book(ledger.books, Ending.SUCCEEDED, move.turn, move.shown))
    return ledger


def _tokens(ledger: LedgerWorld) -> Clauses:
    tokens = ledger.books.ledger.tokens
    yield "the tokens are within the budget", (tokens >= 0) & (tokens <= ledger.budget)
    yield "the cap is a count", ledger.cap >= 0


TOKENS_HOLD = Theorem(
    "tokens-stay-within-the-budget",
    "In whatever order calls end, the ledger's tokens never pass the budget, provided that each "
    "result is cut to the allowance that it is given.",
    (),
    LedgerWorld,
    LedgerMove,
    lambda ledger: (ledger.books.ledger.tokens == 0) & (ledger.budget >= 0) & (ledger.cap >= 0),
    _tokens,
    lambda ledger, move: is_sound(move.call),
    _ledger_after,
    bears_on=("gate.budget-never-overshot",),
)

_, _POSTCONDITIONS = conditions(step)


def _contract_after(call: CallState, event: Event) -> CallState:
    result = step(call, event)
    for test, pick in _POSTCONDITIONS:
        line = test.__code__.co_firstlineno
        must(bool(test(*pick((call, event, result)))), f"the postcondition at line {line} holds")
    return result[0]


CONTRACT_HOLDS = Theorem(
    "the-call-step-meets-its-contract",
    "Whatever events come, in whatever order, a call's step raises nothing and meets its contract.",
    (),
    CallState,
    Event,
    lambda call: (call.phase is Phase.NEW) & is_fresh(call),
    lambda call: [("the call is sound", is_sound(call))],
    lambda call, event: True,
    _contract_after,
)
