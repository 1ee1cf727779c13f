"""One execution of a call: its attempts, and the callers who wait for it.

An execution belongs to no caller's task, so a cancel cannot travel from one caller to another.
It moves by callbacks, each of which runs to its end without yielding. The only tasks are the
handlers', and nothing waits for one to stop: a stubborn handler delays no answer.
"""

import asyncio
import contextvars
import random
from dataclasses import dataclass, field, replace
from types import CoroutineType

from harness_impl.dispatch._decisions import keeps_outcome, may_have_committed, should_retry
from harness_impl.dispatch._handlers import ATTEMPT, copy_result, describe, kind_of
from harness_impl.dispatch._keys import Entry, Keys
from harness_impl.dispatch._registry import Registered
from harness_impl.dispatch._slots import Slots
from harness_impl.dispatch._values import Attempt, Envelope, Error, Observer, Ok
from harness_spec import Json
from harness_spec._json import copy_json
from harness_spec.dispatch._retry import backoff_ms
from harness_spec.dispatch._values import Kind

UNKNOWN = "the outcome is unknown"


@dataclass(frozen=True, slots=True)
class Shared:
    """What the executions of one dispatcher have in common."""

    max_attempts: int
    slots: Slots
    keys: Keys
    observer: Observer | None
    tasks: set[asyncio.Task[None]] = field(default_factory=set)


class Caller(asyncio.Future[Envelope]):
    """A caller's answer. A cancel counts at once, before any attempt that is about to start."""

    execution: "Execution | None" = None
    deadline: asyncio.TimerHandle | None = None

    def cancel(self, msg: object = None) -> bool:
        cancelled = super().cancel(msg)
        if cancelled and self.execution is not None:
            self.execution.leave(self, Kind.INTERNAL, "the call was cancelled")
        return cancelled

    def detach(self) -> None:
        self.execution = None
        if self.deadline is not None:
            self.deadline.cancel()


class Execution:
    def __init__(
        self,
        shared: Shared,
        loop: asyncio.AbstractEventLoop,
        registered: Registered,
        arguments: Json,
        timeout: float,
        entry: Entry | None,
    ) -> None:
        self._shared = shared
        self._loop = loop
        self._registered = registered
        self._arguments = arguments
        self._timeout = timeout
        self._entry = entry
        self._context = contextvars.copy_context()  # a queued attempt is started from another's
        self._callers: dict[Caller, None] = {}
        self._attempts = 0
        self._handlers = 0  # entered and not yet exited, whether timed out or not
        self._live: tuple[Attempt, asyncio.Task[None]] | None = None
        self._starting: asyncio.Task[None] | None = None
        self._backoff: asyncio.TimerHandle | None = None
        self._unknown = False  # an attempt that has ended may have committed
        self._finished = False

    def join(self, deadline: float | None) -> Caller:
        caller = Caller(loop=self._loop)
        caller.execution = self
        if deadline is not None:
            caller.deadline = self._loop.call_later(deadline, self._overdue, caller, deadline)
        self._callers[caller] = None
        return caller

    def begin(self, attempts_made: int) -> None:
        self._attempts = attempts_made
        if attempts_made:
            self._back_off()
        else:
            self._queue()

    def _back_off(self) -> None:
        wait_ms = backoff_ms(self._attempts, random.randrange(500))
        self._backoff = self._loop.call_later(wait_ms / 1000, self._queue)

    def _queue(self) -> None:
        self._backoff = None
        self._shared.slots.request(self._start)

    def leave(self, caller: Caller, kind: Kind, why: str) -> Error:
        """Let a caller go, and say how things stand. The last one to go stops the work."""
        caller.detach()
        del self._callers[caller]
        unknown = self._unknown or self._live is not None or bool(self._callers)
        error = Error(kind, f"{why}; {UNKNOWN}" if unknown else why, self._attempts, unknown)
        if not self._callers:
            self._shared.slots.withdraw(self._start)
            if self._backoff is not None:
                self._backoff.cancel()
            if self._live is not None:
                attempt, task = self._live
                task.cancel()
                self._close(attempt, error)
            self._finish(error)
        return error

    def _overdue(self, caller: Caller, deadline: float) -> None:
        caller.set_result(self.leave(caller, Kind.TIMEOUT, f"the {deadline:g} s deadline passed"))

    def _start(self) -> None:
        task = self._starting = self._loop.create_task(self._run(), context=self._context.copy())
        self._shared.tasks.add(task)
        task.add_done_callback(self._never_ran)

    def _never_ran(self, task: asyncio.Task[None]) -> None:
        """Somebody cancelled the task before its first step, as a loop that shuts down does."""
        if not self._finished:
            self._finish(self._not_started("the attempt was cancelled before it began"))
        self._release(task)

    async def _run(self) -> None:
        if self._starting is None:  # an eager task factory runs this inside create_task
            await asyncio.sleep(0)
        task, self._starting = self._starting, None
        assert task is not None
        task.remove_done_callback(self._never_ran)
        attempt = None if self._finished else self._open(task)
        if attempt is None:
            self._release(task)
            return
        timer = self._loop.call_later(self._timeout, self._timed_out, attempt, task)
        try:
            result = await self._registered.run(copy_json(self._arguments))
            while type(result) is CoroutineType:  # a forgotten await: the work has yet to start
                result = await result
        except BaseException as error:
            if self._loop.is_closed():  # the task is being collected, and nobody is left to tell
                raise
            self._exit(attempt, task, timer, self._failure(kind_of(error), describe(error)))
            if isinstance(error, KeyboardInterrupt):
                raise
        else:
            self._exit(attempt, task, timer, Ok(result, attempt.number))

    def _open(self, task: asyncio.Task[None]) -> Attempt | None:
        key = None if self._entry is None else self._entry.key
        attempt = Attempt(self._registered.tool.name, key, self._attempts + 1)
        if self._shared.observer is not None:
            try:
                self._shared.observer.attempt_started(attempt)
            except Exception as error:
                if not self._finished:
                    self._finish(self._not_started(f"the tool was not run: {describe(error)}"))
                return None
            if self._finished:  # the observer cancelled the last caller
                self._close(attempt, self._not_started("the call was cancelled"))
                return None
        ATTEMPT.set(attempt)
        self._attempts += 1
        self._handlers += 1
        self._live = attempt, task
        return attempt

    def _timed_out(self, attempt: Attempt, task: asyncio.Task[None]) -> None:
        task.cancel()
        why = f"no answer within {self._timeout:g} s; {UNKNOWN}"
        self._ended(attempt, self._failure(Kind.TIMEOUT, why))

    def _exit(
        self, attempt: Attempt, task: asyncio.Task[None], timer: asyncio.Handle, outcome: Envelope
    ) -> None:
        timer.cancel()
        self._handlers -= 1
        if self._finished:
            self._age_key()
        else:
            self._ended(attempt, outcome)
        self._release(task)

    def _ended(self, attempt: Attempt, outcome: Envelope) -> None:
        if self._live is None or self._live[0] is not attempt:
            return  # it had already timed out, or been abandoned
        self._close(attempt, outcome)
        if self._finished:  # the observer cancelled the last caller
            return
        if isinstance(outcome, Error) and should_retry(
            outcome.kind,
            self._registered.tool.idempotent,
            self._attempts,
            self._shared.max_attempts,
        ):
            self._back_off()
        else:
            self._finish(outcome)

    def _close(self, attempt: Attempt, outcome: Envelope) -> None:
        self._live = None
        self._unknown = isinstance(outcome, Ok) or outcome.outcome_unknown
        if self._shared.observer is not None:
            try:
                self._shared.observer.attempt_ended(attempt, outcome)
            except Exception as error:
                report = {"message": "the dispatcher's observer raised", "exception": error}
                self._loop.call_exception_handler(report)

    def _finish(self, outcome: Envelope) -> None:
        self._finished = True
        if self._entry is not None:
            succeeded, idempotent = isinstance(outcome, Ok), self._registered.tool.idempotent
            keep = keeps_outcome(succeeded, self._unknown, idempotent)
            self._shared.keys.finish(self._entry, own_copy(outcome) if keep else None)
            self._age_key()
        for place, caller in enumerate(self._callers):
            caller.detach()
            caller.set_result(own_copy(outcome) if place else outcome)
        self._callers.clear()

    def _age_key(self) -> None:
        if self._entry is not None and self._handlers == 0:
            self._shared.keys.handlers_exited(self._entry, self._loop.time())

    def _release(self, task: asyncio.Task[None]) -> None:
        self._shared.tasks.discard(task)
        self._shared.slots.release()

    def _failure(self, kind: Kind, message: str) -> Error:
        return Error(kind, message, self._attempts, self._unknown or may_have_committed(kind))

    def _not_started(self, why: str) -> Error:
        return Error(Kind.INTERNAL, why, self._attempts, self._unknown)


def own_copy(outcome: Envelope) -> Envelope:
    if isinstance(outcome, Error):
        return outcome
    result = copy_result(outcome.result)
    return outcome if result is outcome.result else Ok(result, outcome.attempts)


def recalled(outcome: Envelope) -> Envelope:
    """A stored outcome as the answer to a repeat, which has made no attempt."""
    return replace(own_copy(outcome), attempts=0)
