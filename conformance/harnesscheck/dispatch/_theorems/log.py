"""A session's call, its log, and power cuts.

`disk` is what a restore would make of the lines that will survive the next power cut. A line that
is written either joins them, or it is the first to be lost. From then on the log is `torn`: no
later line survives either, and no sync can complete, since that would have saved them. So every
choice of what a cut takes is covered, down to one of two lines that a single event writes.

The event RESTARTED is the cut, or a crash that loses nothing. Memory is gone, and the step goes on
from `disk`.
"""

from collections.abc import Callable
from typing import NamedTuple

from harness_spec._internal.dispatch import (
    CallState,
    Effect,
    Effects,
    Event,
    Line,
    Phase,
    is_sound,
    replay,
    step,
)
from harnesscheck._core.theorem import Clauses, Theorem, Unsplit, among, must, no, when
from harnesscheck.dispatch._theorems.common import commits_after, exact, is_fresh


class Written(NamedTuple):
    """What the surviving lines say, read off them without the step."""

    allowed: bool
    refused: bool  # by a gate, or by a reviewer
    in_review: bool
    rows: int  # a result and its row share one line


class LogWorld(NamedTuple):
    call: CallState
    disk: Unsplit[CallState]
    torn: bool
    written: Written
    entries: int  # into the handler, by every process so far
    commits: int  # those of them that may have committed
    refused: bool  # as far as this process has heard, or read
    rows: int  # in this process's ledger


class LogMove(NamedTuple):
    event: Event
    surviving: int  # of the lines that it writes


_HEARD = {
    Event.REVIEW_ASKED: Line.REVIEW_ASKED,
    Event.APPROVED: Line.APPROVED,
    Event.REJECTED: Line.REJECTED,
    Event.ALLOWED: Line.ALLOWED,
    Event.DENIED: Line.DENIED,
}
_ATTEMPT_ERRORS = {
    Event.RAISED_TRANSIENT: Line.TRANSIENT,
    Event.RAISED_TIMEOUT: Line.TIMEOUT,
    Event.TIMED_OUT: Line.TIMEOUT,
    Event.RAISED_OTHER: Line.INTERNAL,
    Event.LEFT: Line.CANCELLED,
    Event.RESTARTED: Line.INTERRUPTED,
}


def can_happen(call: CallState, event: Event) -> bool:
    """A review comes before the verdict, and each is answered only if it was asked for."""
    if event in (Event.ALLOWED, Event.DENIED):
        return call.phase is Phase.NEW
    if event in (Event.APPROVED, Event.REJECTED):
        return call.phase is Phase.IN_REVIEW
    return event is not Event.REVIEW_ASKED or call.phase is Phase.NEW


def lines_of(before: CallState, event: Event, effects: Effects) -> list[Line]:
    """The lines that the shell writes for one step."""
    lines = [_HEARD[event]] if event in _HEARD else []
    if event is Event.RECORDED and before.phase is Phase.STARTING:
        lines.append(Line.STARTED)
    if Effect.END_ATTEMPT in effects and event in _ATTEMPT_ERRORS:
        lines.append(_ATTEMPT_ERRORS[event])
    if Effect.ANSWER in effects and event is not Event.REQUESTED:
        lines.append(Line.RESULT if Effect.BOOK in effects else Line.ERROR)
    elif Effect.ANSWER in effects and not before.succeeded:
        lines.append(Line.ERROR)
    return lines


def _enabled(world: LogWorld, move: LogMove) -> bool:
    if move.event is Event.RECORDED:  # it is reported only after a sync
        return no(world.torn) & (move.surviving >= 1)
    return can_happen(world.call, move.event)


def _after(world: LogWorld, move: LogMove) -> LogWorld:
    event = move.event
    if event is Event.RESTARTED:
        written = world.written
        world = world._replace(
            call=exact(world.disk), torn=False, refused=written.refused, rows=written.rows
        )
    before = world.call
    call, effects = step(before, event)
    lines = lines_of(before, event, effects)
    if call is before and not effects and not lines:
        return world
    must(Effect.ASK_GATES not in effects or call.phase is Phase.NEW, "only a new call is gated")
    for place, line in enumerate(lines):
        if world.torn | (move.surviving <= place):
            world = world._replace(torn=True)
            break
        disk = replay(exact(world.disk), line)
        world = world._replace(disk=disk, written=_with_line(world.written, line))
    return world._replace(
        call=call,
        entries=world.entries + effects.count(Effect.ENTER_HANDLER),
        commits=commits_after(world.commits, before, event, effects),
        refused=world.refused | (event in (Event.DENIED, Event.REJECTED)),
        rows=world.rows + effects.count(Effect.BOOK),
    )


def _with_line(written: Written, line: Line) -> Written:
    decided = line in (Line.APPROVED, Line.REJECTED)
    return Written(
        written.allowed | (line is Line.ALLOWED),
        written.refused | (line in (Line.DENIED, Line.REJECTED)),
        False if decided else written.in_review | (line is Line.REVIEW_ASKED),
        written.rows + (line is Line.RESULT),
    )


def _initial(world: LogWorld) -> bool:
    call, disk, written = world.call, world.disk, world.written
    new = (call.phase is Phase.NEW) & (disk.phase == Phase.NEW) & is_fresh(call) & is_fresh(disk)
    heard = written.allowed | written.refused | written.in_review | world.refused | world.torn
    nothing = (written.rows == 0) & (world.rows == 0) & (world.entries == 0) & (world.commits == 0)
    return new & _same_tool(call, disk) & no(heard) & nothing


def _same_tool(call: CallState, disk: CallState) -> bool:
    return (call.idempotent == disk.idempotent) & (call.max_attempts == disk.max_attempts)


_WAITING = (Phase.ALLOWED, Phase.BACKING_OFF)
_OVER = (Phase.REFUSED, Phase.DONE)


def _log_follows_memory(world: LogWorld) -> Clauses:
    """Every theorem on the log needs this: a restore rebuilds the call, but for its waiting."""
    call, disk = world.call, world.disk
    yield "the call is sound", is_sound(call)
    yield "the log's call is sound", is_sound(disk) & _same_tool(call, disk) & (disk.sharers == 0)
    at_rest = (Phase.NEW, Phase.IN_REVIEW, Phase.RUNNING, *_WAITING, *_OVER)
    yield "the log never stops in the middle of a line's events", among(disk.phase, *at_rest)
    yield "the log has every attempt", disk.attempts == call.attempts
    if call.phase in (Phase.NEW, Phase.IN_REVIEW, Phase.RUNNING):
        level = disk.phase == call.phase
    elif call.phase is Phase.SAVING:
        level = when(call.succeeded, disk.phase == Phase.RUNNING)
        level &= call.succeeded | (disk.phase == Phase.DONE)
    else:
        level = among(disk.phase, *(_OVER if call.phase in _OVER else _WAITING))
    yield "a log that has lost nothing is as far as memory", world.torn | level


def _commits_once(world: LogWorld) -> Clauses:
    call, disk, commits = world.call, world.disk, world.commits
    yield "the tool is not idempotent", no(call.idempotent)
    yield "at most one attempt may have committed", (commits >= 0) & (commits <= 1)
    yield "a running attempt may have committed", when(call.phase is Phase.RUNNING, commits == 1)
    yield (
        "a call that may have committed cannot go on",
        when(call.phase < Phase.RUNNING, commits == 0),
    )
    yield "nor can the call on disk", when(disk.phase < Phase.RUNNING, commits == 0)


def _attempts_hold(world: LogWorld) -> Clauses:
    yield "the call has counted every attempt", world.entries == world.call.attempts
    yield "the attempts are within the limit", world.entries <= world.call.max_attempts


def _consent(world: LogWorld) -> Clauses:
    disk, written = world.disk, world.written
    consent = written.allowed & no(written.refused | written.in_review)
    yield "no attempt is made without consent", when(world.entries != 0, consent)
    yield "a call that can go on has it", when(among(disk.phase, *_WAITING, Phase.RUNNING), consent)
    early = among(disk.phase, Phase.NEW, Phase.IN_REVIEW)
    yield (
        "before the verdict nothing has run",
        when(early, (world.entries == 0) & no(written.refused)),
    )
    yield "an open review holds the call", when(disk.phase == Phase.NEW, no(written.in_review))


def _rows(world: LogWorld) -> Clauses:
    for where, call, rows in (
        ("ledger", world.call, world.rows),
        ("log", world.disk, world.written.rows),
    ):
        result = (call.phase == Phase.DONE) & call.succeeded
        one_each = when(result, rows == 1) & (result | (rows == 0))
        yield f"the {where} has one row for a result, and none otherwise", one_each


def _refusals(world: LogWorld) -> Clauses:
    call, disk, written = world.call, world.disk, world.written
    yield "a refused call has no row", when(world.refused, (world.rows == 0) & (written.rows == 0))
    yield "a refusal is final", when(world.refused, (call.phase in _OVER) & no(call.succeeded))
    final = among(disk.phase, *_OVER) & no(disk.succeeded)
    yield "a refusal in the log is final", when(written.refused, final)
    yield "only a result in memory is one in the log", when(disk.succeeded, world.rows == 1)
    yield from _rows(world)


def _results(world: LogWorld) -> Clauses:
    call, logged = world.call, world.written.rows != 0
    kept = (call.phase is Phase.DONE) & call.succeeded
    yield "a call with a result in the log is over, and has that result", when(logged, kept)
    yield "a log that has lost nothing has the result", when(kept & no(world.torn), logged)
    yield from _rows(world)


def _theorem(
    name: str,
    sentence: str,
    rules: tuple[str, ...],
    clauses: Callable[[LogWorld], Clauses],
    initial: Callable[[LogWorld], bool] = _initial,
    bears_on: tuple[str, ...] = (),
) -> Theorem[LogWorld, LogMove]:
    def invariant(world: LogWorld) -> Clauses:
        yield from clauses(world)
        yield from _log_follows_memory(world)

    return Theorem(
        name, sentence, rules, LogWorld, LogMove, initial, invariant, _enabled, _after, bears_on
    )


A_CALL_COMMITS_ONCE = _theorem(
    "a-call-commits-at-most-once",
    "A non-idempotent call has at most one attempt that may have committed, so none follows a "
    "timeout. That holds for any number of attempts, callers, cancels, crashes and restores, even "
    "if each power cut takes all that was not synced.",
    ("dispatch.at-most-once", "dispatch.unsafe-timeout-never-retries"),
    _commits_once,
    lambda world: _initial(world) & no(world.call.idempotent),
)
NO_ATTEMPT_WITHOUT_CONSENT = _theorem(
    "no-attempt-without-consent",
    "A call reaches its handler only once the log holds the gates' verdict that allows it and, for "
    "each review that was asked for, an approval. No crash or restore gets around that.",
    (),
    _consent,
    bears_on=("gate.runs-only-if-allowed", "loop.runs-only-if-allowed"),
)
REFUSALS_STAY_OUT_OF_THE_LEDGER = _theorem(
    "a-refusal-never-enters-the-ledger",
    "A call that a gate or a reviewer has refused never gets a row, in the ledger or in the log "
    "from which a restore rebuilds it. A call with a result gets one row, and any other gets none.",
    ("gate.refusal-never-in-ledger",),
    _refusals,
    bears_on=("gate.ledger-only-successes",),
)
A_RESULT_IS_NEVER_LOST = _theorem(
    "a-recorded-result-is-never-lost",
    "Every result that the loop is told of is written to the log. Once it is on disk, the call "
    "stays a success and never runs again, whatever cancels, timers and crashes follow.",
    (),
    _results,
    bears_on=("dispatch.success-is-final",),
)
ATTEMPTS_HOLD = _theorem(
    "attempts-stay-within-the-limit",
    "A call makes at most `max_attempts` attempts, counted over all the processes that take it up.",
    ("dispatch.attempts-bounded",),
    _attempts_hold,
)
