"""The shell around the spec's `step`: it feeds one call its events, and carries out the effects.

It decides nothing. What each effect means, and why they come as they do, is in
harness_spec/dispatch/_step.py. Each effect is carried out by the method of its name.

An execution belongs to no caller's task, so a cancel cannot travel from one caller to another.
It moves by callbacks, each of which runs to its end without yielding. The only tasks are the
handlers', and nothing waits for one to stop: a stubborn handler delays no answer.
"""

import asyncio
import contextvars
import random
from dataclasses import dataclass, field, replace
from functools import partial
from types import CoroutineType

from harness_impl.dispatch._decisions import step
from harness_impl.dispatch._handlers import ATTEMPT, copy_result, describe, kind_of
from harness_impl.dispatch._keys import KeyEntry, Keys
from harness_impl.dispatch._registry import Registered
from harness_impl.dispatch._slots import Slots
from harness_impl.dispatch._store import KeyRow
from harness_impl.dispatch._timer import TimeLimit, TimeLimits
from harness_impl.dispatch._values import (
    UNKNOWN,
    Attempt,
    Cause,
    Envelope,
    Error,
    Failure,
    Observer,
    Ok,
)
from harness_spec import Json
from harness_spec._json import copy_json
from harness_spec.dispatch._keys import KeyEvent
from harness_spec.dispatch._retry import backoff_ms
from harness_spec.dispatch._step import CallState, Event, Phase, is_in_doubt
from harness_spec.dispatch._values import Kind

CANCELLED = Failure(Kind.INTERNAL, "the call was cancelled", "cancelled")
# Every call needs these, and to look a member up is slow in Python 3.11.
_GRANTED, _RECORDED = Event.SLOT_GRANTED, Event.RECORDED
_RETURNED, _SAVED = Event.RETURNED, Event.SAVED
_STARTING, _KEPT = Phase.STARTING, KeyEvent.OUTCOME_KEPT
_RAISED = {
    Kind.TRANSIENT: Event.RAISED_TRANSIENT,
    Kind.TIMEOUT: Event.RAISED_TIMEOUT,
    Kind.INTERNAL: Event.RAISED_OTHER,
}


@dataclass(frozen=True, slots=True)
class Shared:
    """What the executions of one dispatcher have in common."""

    slots: Slots
    keys: Keys
    observer: Observer | None
    limits: TimeLimits = field(default_factory=TimeLimits)
    under_way: set[asyncio.Future[None]] = field(default_factory=set)  # handlers, and writes


@dataclass(slots=True)
class AdmittedCall:
    """What an admitted call is to run, and where."""

    shared: Shared
    loop: asyncio.AbstractEventLoop
    context: contextvars.Context  # its caller's: a queued attempt is started from another's
    registered: Registered
    arguments: Json
    timeout: float
    key: str | None
    row: KeyRow | None  # if the key is in a store


class Caller(asyncio.Future[Envelope]):
    """A caller's answer. A cancel counts at once, before any attempt that is about to start."""

    __slots__ = ("deadline", "execution")
    execution: "Execution | None"
    deadline: TimeLimit | None

    def cancel(self, msg: object = None) -> bool:
        cancelled = super().cancel(msg)
        if cancelled and self.execution is not None:
            self.execution.leave(self, CANCELLED)
        return cancelled

    def settle(self, outcome: Envelope) -> None:
        self.execution = None
        if self.deadline is not None:
            self.deadline.cancel()
        if not self.done():
            self.set_result(outcome)


class Execution:
    job: AdmittedCall  # once it has been admitted
    outcome: Envelope  # once it has concluded
    event: Event  # the one whose effects are being carried out
    cause: Cause | None  # what came with it

    def __init__(self, state: CallState) -> None:
        self.state = state
        self._inbox: list[tuple[Event, Cause | None]] | None = None  # while it is being fed
        self._callers: dict[Caller, None] = {}
        self._entry: KeyEntry | None = None
        self._starting: asyncio.Task[None] | None = None
        self._task: asyncio.Task[None] | None = None  # of the latest attempt
        self._limit: TimeLimit | None = None  # of the attempt that is live
        self._wait: asyncio.TimerHandle | None = None

    def feed(self, event: Event, cause: Cause | None = None) -> None:
        """An event that an effect brings about waits for the other effects of that step."""
        if self._inbox is not None:
            self._inbox.append((event, cause))
            return
        inbox = self._inbox = [(event, cause)]
        try:
            for self.event, self.cause in inbox:
                self.state, effects = step(self.state, self.event)
                for effect in effects:
                    getattr(self, effect)()
        finally:
            self._inbox = None

    # Callers

    def first_caller(self, deadline: float | None) -> Caller:
        caller = Caller(loop=self.job.loop)
        caller.execution, caller.deadline = self, None
        if deadline is not None:
            overdue = Failure(Kind.TIMEOUT, f"the {deadline:g} s deadline passed")
            leave = partial(self.leave, caller, overdue)
            caller.deadline = TimeLimit(
                self.job.shared.limits, self.job.loop, deadline, leave, self._is_live
            )
        self._callers[caller] = None
        return caller

    def join(self, deadline: float | None) -> Caller:
        caller = self.first_caller(deadline)
        self.feed(Event.JOINED)
        return caller

    def leave(self, caller: Caller | None, why: Failure) -> None:
        unknown = is_in_doubt(self.state)
        if unknown:
            why = why._replace(message=f"{why.message}; {UNKNOWN}")
        self.feed(Event.LEFT, why)
        if caller is not None and caller in self._callers:  # the call goes on for the others
            del self._callers[caller]
            caller.settle(Error(why.kind, why.message, self.state.attempts, unknown))

    def conclude(self) -> None:
        self.outcome = self._envelope()

    def book(self) -> None:
        """A dispatcher alone has no ledger."""

    def answer(self) -> None:
        for place, caller in enumerate(self._callers):
            caller.settle(own_copy(self.outcome) if place else self.outcome)
        self._callers.clear()

    def _envelope(self) -> Envelope:
        cause = self.cause
        if isinstance(cause, Failure):
            return Error(cause.kind, cause.message, self.state.attempts, self.state.unknown)
        assert cause is not None
        return cause

    # Slots and waiting

    def request_slot(self) -> None:
        self.job.shared.slots.request(self._granted)

    def leave_queue(self) -> None:
        self.job.shared.slots.withdraw(self._granted)

    def release_slot(self) -> None:
        self.job.shared.slots.release()

    def _granted(self) -> None:
        self.feed(_GRANTED)

    def back_off(self) -> None:
        wait_ms = backoff_ms(self.state.attempts, random.randrange(500))
        self._wait = self.job.loop.call_later(wait_ms / 1000, self.feed, Event.WAIT_OVER)

    def stop_waiting(self) -> None:
        if self._wait is not None:
            self._wait.cancel()

    # Attempts

    def record_start(self) -> None:
        """First in the store, if there is one; then with the observer, in the handler's task."""
        if self.job.row is None:
            self._create_task()
        else:
            self.job.row.claim(self._create_task)

    def _create_task(self) -> None:
        job = self.job
        task = self._starting = job.loop.create_task(self._run(), context=job.context.copy())
        job.shared.under_way.add(task)
        task.add_done_callback(self._never_ran)

    def _never_ran(self, task: asyncio.Task[None]) -> None:
        """Somebody cancelled the task before its first step, as a loop that shuts down does."""
        self.job.shared.under_way.discard(task)
        why = Failure(Kind.INTERNAL, "the attempt was cancelled before it began")
        self.feed(Event.NOT_RECORDED, why)

    async def _run(self) -> None:
        if self._starting is None:  # an eager task factory runs this inside create_task
            await asyncio.sleep(0)
        job, task, self._starting = self.job, self._starting, None
        assert task is not None
        task.remove_done_callback(self._never_ran)
        self._task = task
        if self.state.phase is _STARTING:  # or the observer would hear of a call that is over
            self._announce(Attempt(job.registered.tool.name, job.key, self.state.attempts + 1))
        if (limit := self._limit) is None:
            job.shared.under_way.discard(task)
            return
        try:
            result = await job.registered.run(copy_json(job.arguments))
            while type(result) is CoroutineType:  # a forgotten await: the work has yet to start
                result = await result
        except BaseException as error:
            if job.loop.is_closed():  # the task is being collected, and nobody is left to tell
                raise
            kind = kind_of(error)
            self._exited(task, limit, _RAISED[kind], Failure(kind, describe(error)))
            if isinstance(error, KeyboardInterrupt):
                raise
        else:
            self._exited(task, limit, _RETURNED, Ok(result, self.state.attempts))

    def _announce(self, attempt: Attempt) -> None:
        try:
            self.attempt_started(attempt)
        except Exception as error:
            why = Failure(Kind.INTERNAL, f"the tool was not run: {describe(error)}")
            self.feed(Event.NOT_RECORDED, why)
            return
        ATTEMPT.set(attempt)
        self._attempt = attempt
        self.feed(_RECORDED)
        if self._limit is None:  # the observer has cancelled the last caller
            self._report_end(self.outcome)

    def enter_handler(self) -> None:
        """The handler's task goes on only if it finds its time limit set."""
        job = self.job
        self._limit = TimeLimit(
            job.shared.limits, job.loop, job.timeout, self._timed_out, self._is_live
        )

    def _is_live(self) -> bool:
        return self._limit is not None

    def _timed_out(self) -> None:
        why = f"no answer within {self.job.timeout:g} s; {UNKNOWN}"
        self.feed(Event.TIMED_OUT, Failure(Kind.TIMEOUT, why))

    def _exited(
        self, task: asyncio.Task[None], limit: TimeLimit, event: Event, cause: Cause
    ) -> None:
        self.job.shared.under_way.discard(task)
        self.feed(event if limit is self._limit else Event.STRAY_EXITED, cause)

    def cancel_handler(self) -> None:
        assert self._task is not None
        self._task.cancel()

    def end_attempt(self) -> None:
        assert self._limit is not None
        self._limit.cancel()
        self._limit = None
        if self.job.shared.observer is not None:
            self._report_end(self._envelope())

    def _report_end(self, outcome: Envelope) -> None:
        if (observer := self.job.shared.observer) is not None:
            try:
                observer.attempt_ended(self._attempt, outcome)
            except Exception as error:
                report = {"message": "the dispatcher's observer raised", "exception": error}
                self.job.loop.call_exception_handler(report)

    def attempt_started(self, attempt: Attempt) -> None:
        if (observer := self.job.shared.observer) is not None:
            observer.attempt_started(attempt)

    # The key, in this process

    def reserve_key(self) -> None:
        if (job := self.job).key is not None:
            name = job.registered.tool.name
            self._entry = job.shared.keys.reserve(job.key, name, job.arguments, self.join)

    def keep_key(self) -> None:
        if self._entry is not None:
            self.job.shared.keys.finish(self._entry, _KEPT, own_copy(self.outcome))

    def free_key(self) -> None:
        if self._entry is not None:
            self.job.shared.keys.finish(self._entry, KeyEvent.OUTCOME_DROPPED, None)

    def age_key(self) -> None:
        if self._entry is not None:
            self.job.shared.keys.handlers_exited(self._entry, self.job.loop.time())

    # The key's row, in a store

    def watch_row(self) -> None:
        assert self.job.row is not None
        self._wait = self.job.row.watch()

    def take_over(self) -> None:
        assert self.job.row is not None
        self.job.row.take_over()

    def mark_row_idle(self) -> None:
        if self.job.row is not None:
            self.job.row.mark_idle()

    def save_row(self) -> None:
        row = self.job.row
        self._saving(None if row is None else row.save(self.outcome, self.state.strays > 0))

    def erase_row(self) -> None:
        self._saving(None if self.job.row is None else self.job.row.erase())

    def _saving(self, write: asyncio.Future[None] | None) -> None:
        if write is None:
            self.feed(_SAVED)
        else:
            self.job.shared.under_way.add(write)
            write.add_done_callback(self._saved)

    def _saved(self, write: asyncio.Future[None]) -> None:
        self.job.shared.under_way.discard(write)
        self.feed(_SAVED)


def own_copy(outcome: Envelope) -> Envelope:
    if isinstance(outcome, Error):
        return outcome
    result = copy_result(outcome.result)
    return outcome if result is outcome.result else Ok(result, outcome.attempts)


def recalled(outcome: Envelope) -> Envelope:
    """A stored outcome as the answer to a repeat, which has made no attempt."""
    return replace(own_copy(outcome), attempts=0)
