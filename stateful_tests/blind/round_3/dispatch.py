"""A dispatcher written from the rules, and its variants."""

import asyncio
import hashlib
import json
import math
import time
from dataclasses import dataclass, field, replace

from jsonschema import Draft202012Validator

from harnesscheck import Target
from harnesscheck.dispatch import Error, Ok

FEATURES = frozenset(
    {"codes", "call-budget", "keys", "durable-keys", "concurrency", "cancel"}
    | {"full-schema", "blocking", "deadline"}
)


class TransientError(Exception):
    """Nothing was committed."""


def failure(kind, message, attempts=0):
    return Error(kind, message, attempts, {"not_found": -32601, "schema": -32602}.get(kind, -32603))


def canonical(value):
    """One text for all values that are equal as JSON."""

    def number(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    return json.dumps(json.loads(json.dumps(value), parse_float=number), sort_keys=True)


@dataclass(eq=False)
class Run:
    """One execution, shared by all the callers with one key, tool and arguments."""

    tool: object
    arguments: dict
    identity: str | None
    task: asyncio.Task | None = None
    waiters: list = field(default_factory=list)
    jobs: set = field(default_factory=set)
    attempts: int = 0
    tries_left: int = 0
    entered_at: float = 0.0
    unsure: bool = False  # the latest attempt may have committed
    envelope: Ok | Error | None = None
    expires: float = math.inf

    @property
    def wanted(self):
        return any(not waiter.done() for waiter in self.waiters)


class Dispatcher:
    def __init__(self, setup):
        self.setup = setup
        self.tools = {tool.name: tool for tool in setup.tools}
        self.slots = asyncio.Semaphore(setup.concurrency)
        self.keys = {}
        self.runs = set()
        self.calls_left = math.inf if setup.call_budget is None else setup.call_budget

    @classmethod
    def target(cls):
        return Target(
            dispatch=lambda setup: cls(setup).dispatch, features=FEATURES, transient=TransientError
        )

    async def dispatch(self, call):
        tool = self.tools.get(call.tool)
        if tool is None:
            return failure("not_found", "no such tool")
        if not Draft202012Validator(tool.schema).is_valid(call.arguments):
            return failure("schema", "the arguments do not fit")
        identity = None if call.key is None else canonical([call.key, call.tool, call.arguments])
        if run := self.recall(identity):
            return await self.share(run)
        if self.calls_left <= 0:
            return failure("budget_exceeded", "no calls are left")
        if not self.claim(identity):
            return failure("internal", "another dispatcher has taken this call")
        return await self.join(self.start(Run(tool, call.arguments, identity)))

    def start(self, run):
        self.calls_left -= 1
        run.tries_left = self.setup.max_attempts
        if run.identity:
            self.keys[run.identity] = run
        self.runs.add(run)
        run.task = asyncio.create_task(self.execute(run))
        run.task.add_done_callback(lambda _: self.runs.discard(run))
        return run

    # Callers

    async def share(self, run):
        return run.envelope or await self.join(run)

    async def join(self, run):
        waiter = asyncio.get_running_loop().create_future()
        run.waiters.append(waiter)
        if self.setup.deadline is not None:
            self.arm_deadline(run, waiter)
        try:
            return await waiter
        finally:
            self.drop_if_unwanted(run)

    def arm_deadline(self, run, waiter):
        timer = waiter.get_loop().call_later(self.setup.deadline, self.overdue, run, waiter)
        waiter.add_done_callback(lambda _: timer.cancel())

    def overdue(self, run, waiter):
        if not waiter.done():
            waiter.set_result(failure("timeout", "the deadline has passed", run.attempts))

    def drop_if_unwanted(self, run):
        if run.envelope is None and not run.wanted:
            self.abandon(run)

    def abandon(self, run):
        run.task.cancel()
        self.finish(run, failure("internal", "abandoned; the outcome is unknown", run.attempts))

    def finish(self, run, envelope):
        run.envelope = envelope
        for waiter in run.waiters:
            if not waiter.done():
                waiter.set_result(envelope)
        self.settle(run)

    # Attempts

    async def execute(self, run):
        while True:
            kind, value = await self.attempt(run)
            run.tries_left -= 1
            if kind == "ok":
                return self.finish(run, Ok(value, run.attempts))
            if kind == "transient":
                run.unsure = False
            safe = kind == "transient" or (kind == "timeout" and run.tool.idempotent)
            if not safe or run.tries_left <= 0:
                return self.finish(run, failure(kind, value, run.attempts))
            await asyncio.sleep(self.back_off(run))

    def back_off(self, run):
        return min(0.05 * 2 ** (run.attempts - 1), 2.0)

    async def attempt(self, run):
        await self.slots.acquire()
        job = asyncio.create_task(self.enter(run))
        run.jobs.add(job)
        job.add_done_callback(lambda _: self.exited(run, job))
        try:
            await asyncio.wait([job], timeout=run.tool.timeout)
        finally:
            self.interrupt(run, job)
        if not job.done():
            return "timeout", "the attempt took too long"
        return ("internal", "the handler was cancelled") if job.cancelled() else job.result()

    def interrupt(self, run, job):
        if not run.tool.blocking:  # a thread runs on, and so keeps its slot
            job.cancel()

    async def enter(self, run):
        if not run.wanted:
            return "internal", "nobody waits"
        self.note_entry(run)
        if run.tool.blocking:
            return await asyncio.to_thread(self.enter_blocking, run)
        try:
            return "ok", await run.tool.handler(run.arguments)
        except Exception as error:
            return self.kind_of(error), repr(error)

    def enter_blocking(self, run):
        try:
            return "ok", run.tool.blocking_handler(run.arguments)
        except Exception as error:
            return self.kind_of(error), repr(error)

    def note_entry(self, run):
        run.attempts += 1
        run.entered_at = time.monotonic()
        run.unsure = True

    def kind_of(self, error):
        return "transient" if isinstance(error, TransientError) else "internal"

    def exited(self, run, job):
        self.slots.release()
        run.jobs.discard(job)
        if run.envelope:
            self.settle(run)

    # Keys

    def recall(self, identity):
        if identity in self.keys:
            self.drop_if_unwanted(self.keys[identity])
        now = time.monotonic()
        self.keys = {name: run for name, run in self.keys.items() if run.expires > now}
        return self.keys.get(identity)

    def holds_key(self, run):
        return self.keys.get(run.identity) is run

    def settle(self, run):
        """Frees the key of a finished run, or starts its lifetime once no handler is left."""
        if not self.holds_key(run):
            return
        if isinstance(run.envelope, Error) and (run.tool.idempotent or not run.unsure):
            del self.keys[run.identity]
            self.store_expiry(run.identity, 0)
        elif not run.jobs:
            run.expires = time.monotonic() + self.setup.key_lifetime
            self.store_expiry(run.identity, time.time() + self.setup.key_lifetime)

    def record(self, identity):
        if identity and self.setup.store:
            return self.setup.store / hashlib.sha256(identity.encode()).hexdigest()
        return None

    def claim(self, identity):
        record = self.record(identity)
        if record and record.exists() and float(record.read_text()) > time.time():
            return False
        self.store_expiry(identity, math.inf)
        return True

    def store_expiry(self, identity, moment):
        if record := self.record(identity):
            record.write_text(str(moment))


# Defects


class BoundedKeyTable(Dispatcher):
    """Bounds its memory by evicting the oldest finished key, expired or not."""

    def start(self, run):
        finished = [name for name, kept in self.keys.items() if kept.envelope]
        if len(finished) >= 128:
            del self.keys[finished[0]]
        return super().start(run)


class StragglerFreesSuccessor(Dispatcher):
    """The late exit of a failed run's handler frees its key, which a newer run now holds."""

    def holds_key(self, run):
        return run.identity in self.keys


class RetriesByCause(Dispatcher):
    """Takes any exception that was raised from a transient error for a transient one."""

    def kind_of(self, error):
        while error.__cause__ and not isinstance(error, TransientError):
            error = error.__cause__
        return super().kind_of(error)


class FillsDefaults(Dispatcher):
    """Adds the schema's `default` annotations to the arguments that the handler gets."""

    def start(self, run):
        defaults = {
            name: schema["default"]
            for name, schema in run.tool.schema.get("properties", {}).items()
            if isinstance(schema, dict) and "default" in schema
        }
        run.arguments = defaults | run.arguments
        return super().start(run)


class RefundsBetweenAttempts(Dispatcher):
    """Refunds a call that is abandoned while no handler runs, though one may have run before."""

    def abandon(self, run):
        if not run.jobs:
            self.calls_left += 1
        super().abandon(run)


class BackOffFromEntry(Dispatcher):
    """Counts the back-off from the attempt's start, so a slow failure is retried at once."""

    def back_off(self, run):
        return max(0, run.entered_at + super().back_off(run) - time.monotonic())


class JoinerRenewsAttempts(Dispatcher):
    """Gives a shared execution a full set of attempts whenever another caller joins it."""

    async def share(self, run):
        run.tries_left = self.setup.max_attempts
        return await super().share(run)


class StartUpClearsClaims(Dispatcher):
    """Takes unfinished claims in the store for leftovers, and clears them at start-up."""

    def __init__(self, setup):
        super().__init__(setup)
        for record in list(setup.store.iterdir()) if setup.store else []:
            if record.read_text() == "inf":
                record.unlink()


class CancelledRetryFreesKey(Dispatcher):
    """Judges an abandoned call by its last finished attempt, and overlooks the running retry."""

    def abandon(self, run):
        if run.attempts > 1:
            run.unsure = False
        super().abandon(run)


class JoinerMovesDeadline(Dispatcher):
    """Keeps one deadline for a shared execution, which each new caller pushes back."""

    def overdue(self, run, waiter):
        if waiter is run.waiters[-1]:
            for each in run.waiters:
                super().overdue(run, each)

    def arm_deadline(self, run, waiter):
        waiter.get_loop().call_later(self.setup.deadline, self.overdue, run, waiter)


class CancelFreesThreadSlot(Dispatcher):
    """Cancels the task around a blocking handler, which frees the slot of a live thread."""

    def interrupt(self, run, job):
        job.cancel()


# Unusual, but correct


class SlidingKeys(Dispatcher):
    """Each repeat renews its key's lifetime, and reports no attempts of its own."""

    async def share(self, run):
        if run.expires != math.inf:
            self.settle(run)
        return replace(await super().share(run), attempts=0)


class Stack:
    """Slots that go to the newest waiter."""

    def __init__(self, free):
        self.free = free
        self.waiters = []

    async def acquire(self):
        if self.free:
            self.free -= 1
            return
        waiter = asyncio.get_running_loop().create_future()
        self.waiters.append(waiter)
        try:
            await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled():
                self.release()
            raise

    def release(self):
        while self.waiters:
            waiter = self.waiters.pop()
            if not waiter.done():
                waiter.set_result(None)
                return
        self.free += 1


class NewestFirst(Dispatcher):
    """Serves its queue newest first, backs off briefly and evenly, and reports no count."""

    def __init__(self, setup):
        super().__init__(setup)
        self.slots = Stack(setup.concurrency)

    async def dispatch(self, call):
        return replace(await super().dispatch(call), attempts=None)

    def back_off(self, run):
        return 0.02
