"""A correct dispatcher, its defects, and an unusual one that is correct too."""

import asyncio
import copy
import json
import time
from dataclasses import dataclass, field, replace

from jsonschema import Draft202012Validator

from harnesscheck import Target
from harnesscheck.dispatch import Envelope, Error, Ok, Tool

FEATURES = (
    "codes",
    "call-budget",
    "keys",
    "concurrency",
    "cancel",
    "full-schema",
    "blocking",
    "deadline",
)


class TransientError(Exception):
    """Nothing was committed."""


def target(cls):
    return Target(
        dispatch=lambda setup: cls(setup).dispatch, features=FEATURES, transient=TransientError
    )


def error(kind, message, attempts=0):
    code = {"not_found": -32601, "schema": -32602}.get(kind, -32603)
    return Error(kind, message, attempts, code)


def canonical(value):
    if isinstance(value, dict):
        return {name: canonical(member) for name, member in value.items()}
    if isinstance(value, list | tuple):
        return [canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


@dataclass(eq=False)
class Execution:
    """The work for one call, shared by the callers that repeat its key."""

    identity: tuple | None
    tool: Tool
    arguments: dict
    waiters: list = field(default_factory=list)
    jobs: set = field(default_factory=set)
    task: asyncio.Task | None = None
    envelope: Envelope | None = None
    attempts: int = 0
    transients: int = 0
    entered: float = 0.0
    touched: float = 0.0

    @property
    def wanted(self):
        return any(not waiter.done() for waiter in self.waiters)


class Dispatcher:
    def __init__(self, setup):
        self.setup = setup
        self.tools = {tool.name: tool for tool in setup.tools}
        self.slots = asyncio.Semaphore(setup.concurrency)
        self.keys = {}
        self.timers = {}
        self.spent = 0

    async def dispatch(self, call):
        if refusal := self.check(call):
            return refusal
        identity = self.identify(call)
        run = self.recall(identity)
        if run is None:
            if not self.charge():
                return error("budget_exceeded", "no calls are left")
            run = self.start(identity, call)
        if run.envelope is not None:
            return replace(run.envelope, attempts=0)
        return await self.wait(run)

    def check(self, call):
        if call.tool not in self.tools:
            return error("not_found", "no such tool")
        if not Draft202012Validator(self.tools[call.tool].schema).is_valid(call.arguments):
            return error("schema", "the arguments do not fit the schema")
        return None

    def identify(self, call):
        if call.key is None:
            return None
        return call.key, call.tool, json.dumps(canonical(call.arguments), sort_keys=True)

    def recall(self, identity):
        if identity in self.keys and self.expired(self.keys[identity]):
            del self.keys[identity]
        return self.keys.get(identity)

    def expired(self, run):
        if run.envelope is None or (run.jobs and not run.tool.idempotent):
            return False
        return time.monotonic() - run.touched > self.setup.key_lifetime

    def charge(self):
        if self.setup.call_budget is not None and self.spent >= self.setup.call_budget:
            return False
        self.spent += 1
        return True

    def start(self, identity, call):
        run = Execution(identity, self.tools[call.tool], copy.deepcopy(call.arguments))
        if identity is not None:
            self.keys[identity] = run
        run.task = asyncio.create_task(self.execute(run))
        return run

    async def wait(self, run):
        waiter = asyncio.get_running_loop().create_future()
        run.waiters.append(waiter)
        if self.setup.deadline is not None:
            self.arm(run, waiter)
        try:
            return await waiter
        finally:
            self.disarm(waiter)
            if not run.wanted:
                self.abandon(run)

    def arm(self, run, waiter):
        loop = asyncio.get_running_loop()
        self.timers[waiter] = loop.call_later(self.setup.deadline, self.give_up, run, waiter)

    def disarm(self, waiter):
        if timer := self.timers.pop(waiter, None):
            timer.cancel()

    def give_up(self, run, waiter):
        if not waiter.done():
            waiter.set_result(error("timeout", "the deadline has passed", run.attempts))

    def abandon(self, run):
        if run.envelope is None:
            run.task.cancel()
            self.settle(run, error("internal", "every caller left", run.attempts))

    def settle(self, run, envelope):
        run.envelope, run.touched = envelope, time.monotonic()
        if not self.worth_keeping(run):
            self.keys.pop(run.identity, None)
        for waiter in run.waiters:
            if not waiter.done():
                waiter.set_result(envelope)

    def worth_keeping(self, run):
        unknown = not run.tool.idempotent and run.attempts > run.transients
        return isinstance(run.envelope, Ok) or unknown

    async def execute(self, run):
        envelope = await self.attempt(run)
        while run.attempts < self.setup.max_attempts and self.retryable(run, envelope):
            await self.back_off(run)
            envelope = await self.attempt(run)
        self.settle(run, envelope)

    def retryable(self, run, envelope):
        if isinstance(envelope, Ok):
            return False
        return envelope.kind == "transient" or (envelope.kind == "timeout" and run.tool.idempotent)

    def delay(self, run):
        return min(0.05 * 2 ** (run.attempts - 1), 2.0)

    async def back_off(self, run):
        await asyncio.sleep(self.delay(run))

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
            return error("timeout", "the attempt timed out", run.attempts)
        if job.cancelled():
            return error("internal", "the handler cancelled itself", run.attempts)
        return job.result()

    def interrupt(self, run, job):
        # A thread cannot be stopped, so its job lasts for as long as the thread does.
        if not run.tool.blocking:
            job.cancel()

    async def enter(self, run):
        if not run.wanted:
            return self.abandon(run)
        run.attempts += 1
        run.entered = time.monotonic()
        try:
            return Ok(await self.invoke(run.tool, run.arguments), run.attempts)
        except Exception as failure:
            kind = self.classify(failure)
            run.transients += kind == "transient"
            return error(kind, repr(failure), run.attempts)

    async def invoke(self, tool, arguments):
        if tool.blocking:
            return await asyncio.to_thread(tool.blocking_handler, arguments)
        return await tool.handler(arguments)

    def classify(self, failure):
        return "transient" if isinstance(failure, TransientError) else "internal"

    def exited(self, run, job):
        run.jobs.discard(job)
        if not run.tool.idempotent:
            run.touched = time.monotonic()
        self.slots.release()


class KeyTableIsBounded(Dispatcher):
    """Beyond 128 keys the oldest finished one is evicted, expired or not."""

    def start(self, identity, call):
        if len(self.keys) >= 128:
            finished = (known for known, run in self.keys.items() if run.envelope is not None)
            self.keys.pop(next(finished, None), None)
        return super().start(identity, call)


class EarlierTransientFreesKey(Dispatcher):
    """One transient error marks the whole call as uncommitted, whatever its retry then did."""

    def worth_keeping(self, run):
        return super().worth_keeping(run) and (isinstance(run.envelope, Ok) or not run.transients)


class RetriesByRootCause(Dispatcher):
    """An error counts as transient if a transient one is anywhere in its chain of causes."""

    def classify(self, failure):
        cause = failure.__cause__ or failure.__context__
        if cause is not None and self.classify(cause) == "transient":
            return "transient"
        return super().classify(failure)


class StaleEvictionTimer(Dispatcher):
    """The eviction timer of a call that freed its key removes a later call's result."""

    def settle(self, run, envelope):
        super().settle(run, envelope)
        if run.identity is not None:
            loop = asyncio.get_running_loop()
            loop.call_later(self.setup.key_lifetime, self.evict, run.identity)

    def evict(self, identity):
        run = self.keys.get(identity)
        if run is not None and run.envelope is not None and not run.jobs:
            del self.keys[identity]


class NullArgumentsDropped(Dispatcher):
    """Arguments whose value is null are left out on the way to the handler."""

    async def invoke(self, tool, arguments):
        given = {name: value for name, value in arguments.items() if value is not None}
        return await super().invoke(tool, given)


class RepeatRenewsDeadline(Dispatcher):
    """A caller that joins an execution restarts the deadline of those already waiting."""

    def arm(self, run, waiter):
        for each in run.waiters:
            if each is waiter or not each.done():
                self.disarm(each)
                super().arm(run, each)


class CancelRefundsBudget(Dispatcher):
    """A call abandoned while no handler runs is refunded, even if it is between attempts."""

    def abandon(self, run):
        if run.envelope is None and not run.jobs:
            self.spent -= 1
        super().abandon(run)


class ThreadTakenForStopped(Dispatcher):
    """Cancelling the task that awaits a thread is taken to end the handler, so its key expires."""

    def interrupt(self, run, job):
        job.cancel()


class BackOffCountsFromEntry(Dispatcher):
    """The delay is counted from the start of the attempt, so a slow failure is retried at once."""

    def delay(self, run):
        return max(0.0, run.entered + super().delay(run) - time.monotonic())


class LateExitFreesSuccessor(Dispatcher):
    """A handler that outlives its failed call frees the key, which a newer call may now hold."""

    def exited(self, run, job):
        super().exited(run, job)
        if run.envelope is not None and not self.worth_keeping(run):
            self.keys.pop(run.identity, None)


class CancelInBackOffAddsSlot(Dispatcher):
    """The clean-up after a cancel frees a slot that a call in its back-off does not hold."""

    async def back_off(self, run):
        try:
            await super().back_off(run)
        except asyncio.CancelledError:
            self.slots.release()
            raise


class Frugal(Dispatcher):
    """Keeps no count, refuses a rebound key, renews a key at each use, and keeps failures."""

    async def dispatch(self, call):
        return replace(await super().dispatch(call), attempts=None)

    def check(self, call):
        if refusal := super().check(call):
            return refusal
        mine = self.identify(call)
        for known, run in self.keys.items():
            if known[0] == call.key and known != mine and not self.expired(run):
                return error("schema", "the key belongs to another call")
        return None

    def recall(self, identity):
        if run := super().recall(identity):
            run.touched = time.monotonic()
        return run

    def worth_keeping(self, run):
        exhausted = run.transients == self.setup.max_attempts
        return exhausted or super().worth_keeping(run)

    def delay(self, run):
        return 0.4 / run.attempts
