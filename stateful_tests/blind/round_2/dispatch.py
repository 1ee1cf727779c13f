"""A dispatcher, its defects and its unusual relatives."""

import asyncio
import json
import time
from dataclasses import dataclass, field, replace

from jsonschema import Draft7Validator, Draft202012Validator

from harnesscheck import Target
from harnesscheck.dispatch import Error, Ok, Tool


class TransientError(Exception):
    """Nothing was committed, try again."""


def error(kind, attempts=0):
    return Error(kind, kind, attempts, {"not_found": -32601, "schema": -32602}.get(kind, -32603))


def canonical(value):
    """The same text for values that are equal as JSON."""

    def number(text):
        return int(float(text)) if float(text).is_integer() else float(text)

    return json.dumps(json.loads(json.dumps(value), parse_float=number), sort_keys=True)


@dataclass(eq=False)
class Job:
    """One execution, and the callers that wait for it."""

    tool: Tool
    arguments: dict
    identity: tuple | None
    waiters: list = field(default_factory=list)
    handlers: set = field(default_factory=set)
    attempts: int = 0
    attempt_began: float = 0.0
    last: Ok | Error | None = None  # how the latest attempt ended; None while it is live
    envelope: Ok | Error | None = None
    quiet_since: float = 0.0

    @property
    def wanted(self):
        return self.envelope is None and any(not waiter.done() for waiter in self.waiters)


class Dispatcher:
    """Runs each execution in a task of its own, apart from its callers."""

    def __init__(self, setup):
        self.setup = setup
        self.tools = {tool.name: tool for tool in setup.tools}
        self.slots = asyncio.Semaphore(setup.concurrency)
        self.known = {}
        self.tasks = set()
        self.charged = 0

    async def dispatch(self, call):
        tool = self.tools.get(call.tool)
        if tool is None:
            return error("not_found")
        if not self.valid(tool, call.arguments):
            return error("schema")
        identity = None if call.key is None else self.identify(call)
        job = self.recall(identity)
        if job is None:
            if self.setup.call_budget is not None and self.charged >= self.setup.call_budget:
                return error("budget_exceeded")
            job = self.admit(Job(tool, call.arguments, identity))
        return job.envelope if job.envelope is not None else await self.wait(job)

    def valid(self, tool, arguments):
        return Draft202012Validator(tool.schema).is_valid(arguments)

    def identify(self, call):
        return call.key, call.tool, canonical(call.arguments)

    def recall(self, identity):
        self.known = {known: job for known, job in self.known.items() if not self.expired(job)}
        return self.known.get(identity)

    def expired(self, job):
        idle = job.envelope is not None and (job.tool.idempotent or not job.handlers)
        return idle and time.monotonic() - job.quiet_since > self.setup.key_lifetime

    def admit(self, job):
        self.charged += 1
        if job.identity is not None:
            self.known[job.identity] = job
        self.spawn(self.execute(job))
        return job

    def spawn(self, coroutine):
        task = asyncio.create_task(coroutine)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    async def wait(self, job):
        loop = asyncio.get_running_loop()
        waiter = loop.create_future()
        job.waiters.append(waiter)
        if self.setup.deadline is not None:
            timer = loop.call_later(self.setup.deadline, self.overdue, job, waiter)
            waiter.add_done_callback(lambda _: timer.cancel())
        try:
            return await waiter
        finally:
            if not job.wanted:
                self.abandon(job)

    def overdue(self, job, waiter):
        if not waiter.done():
            waiter.set_result(error("timeout", job.attempts))

    def abandon(self, job):
        if job.envelope is None:
            self.settle(job, job.last or error("internal", job.attempts))
            self.interrupt(job, job.handlers)

    def interrupt(self, job, handlers):
        # A thread cannot be stopped, so its task stays and holds the slot.
        if not job.tool.blocking:
            for handler in handlers:
                handler.cancel()

    def settle(self, job, envelope):
        job.envelope, job.quiet_since = envelope, time.monotonic()
        if not self.memorable(job):
            self.known.pop(job.identity, None)
        for waiter in job.waiters:
            if not waiter.done():
                waiter.set_result(envelope)

    def memorable(self, job):
        if isinstance(job.envelope, Ok):
            return True
        return job.attempts > 0 and not job.tool.idempotent and job.envelope.kind != "transient"

    async def execute(self, job):
        while job.wanted:
            await self.attempt(job)
            if not job.wanted:
                break
            if not self.retries(job):
                self.settle(job, job.last)
                return
            await asyncio.sleep(self.back_off(job))
        self.abandon(job)

    def retries(self, job):
        if isinstance(job.last, Ok) or job.attempts >= self.setup.max_attempts:
            return False
        return job.last.kind == "transient" or (job.last.kind == "timeout" and job.tool.idempotent)

    def back_off(self, job):
        return min(0.05 * 2 ** (job.attempts - 1), 1.0)

    async def attempt(self, job):
        await self.slots.acquire()
        ended = asyncio.Event()
        self.spawn(self.enter(job, ended))
        await ended.wait()

    async def enter(self, job, ended):
        task = asyncio.current_task()
        try:
            if not job.wanted:
                self.abandon(job)
                return
            job.handlers.add(task)
            job.attempts, job.last, job.attempt_began = job.attempts + 1, None, time.monotonic()
            loop = asyncio.get_running_loop()
            timer = loop.call_later(job.tool.timeout, self.time_out, job, task, ended)
            outcome = await self.outcome(job)
            timer.cancel()
            self.conclude(job, ended, outcome)
            if not job.tool.idempotent:
                job.quiet_since = time.monotonic()
        finally:
            job.handlers.discard(task)
            self.slots.release()
            ended.set()

    def conclude(self, job, ended, outcome):
        if not ended.is_set():
            job.last = outcome
            ended.set()

    def time_out(self, job, task, ended):
        self.conclude(job, ended, error("timeout", job.attempts))
        self.interrupt(job, [task])

    async def outcome(self, job):
        try:
            return Ok(await self.invoke(job.tool, job.arguments), job.attempts)
        except (Exception, asyncio.CancelledError) as raised:
            return error(self.classify(raised), job.attempts)

    async def invoke(self, tool, arguments):
        if tool.blocking:
            return await asyncio.to_thread(tool.blocking_handler, arguments)
        return await tool.handler(arguments)

    def classify(self, raised):
        return "transient" if isinstance(raised, TransientError) else "internal"


class FingerprintDropsNulls(Dispatcher):
    """Leaves null members out of the fingerprint, as `exclude_none` does."""

    def identify(self, call):
        given = {name: value for name, value in call.arguments.items() if value is not None}
        return call.key, call.tool, canonical(given)


class FingerprintSortsOneLevel(Dispatcher):
    """Sorts the arguments by name, but not the members of the objects in them."""

    def identify(self, call):
        return call.key, call.tool, json.dumps(sorted(call.arguments.items()))


class BoundedKeyCache(Dispatcher):
    """Bounds its memory by evicting the oldest finished keys, expired or not."""

    def settle(self, job, envelope):
        super().settle(job, envelope)
        finished = [identity for identity, each in self.known.items() if each.envelope]
        for identity in finished[:-128]:
            del self.known[identity]


class StaleEvictionTimer(Dispatcher):
    """The eviction timer of a key that was freed removes the key's next entry."""

    def settle(self, job, envelope):
        super().settle(job, envelope)
        asyncio.get_running_loop().call_later(self.setup.key_lifetime, self.evict, job.identity)

    def evict(self, identity):
        job = self.known.get(identity)
        if job and job.envelope and not job.handlers:
            del self.known[identity]


class UnwrapsCauses(Dispatcher):
    """Calls an exception transient if any in its chain of causes is."""

    def classify(self, raised):
        while raised is not None and not isinstance(raised, TransientError):
            raised = raised.__cause__ or raised.__context__
        return super().classify(raised)


class FillsInDefaults(Dispatcher):
    """Adds the schema's `default` annotations to the arguments."""

    async def invoke(self, tool, arguments):
        defaults = {
            name: member["default"]
            for name, member in tool.schema.get("properties", {}).items()
            if isinstance(member, dict) and "default" in member
        }
        return await super().invoke(tool, defaults | arguments)


class OlderDraft(Dispatcher):
    """Validates by Draft 7, which passes over the keywords that came later."""

    def valid(self, tool, arguments):
        return Draft7Validator(tool.schema).is_valid(arguments)


class BackOffFromStart(Dispatcher):
    """Spaces the starts of attempts, so that a slow failure is retried at once."""

    def back_off(self, job):
        return max(0, job.attempt_began + super().back_off(job) - time.monotonic())


class JoinerExtendsDeadline(Dispatcher):
    """Only the deadline of a key's latest caller answers those that wait."""

    def overdue(self, job, waiter):
        if waiter is [each for each in job.waiters if not each.cancelled()][-1]:
            for each in job.waiters:
                super().overdue(job, each)


class RefundsAbandonedCalls(Dispatcher):
    """Gives the budget back when the callers leave, even if the handler was entered."""

    def abandon(self, job):
        if job.envelope is None:
            self.charged -= 1
        super().abandon(job)


class LateExitEndsNextAttempt(Dispatcher):
    """The late failure of an attempt that timed out is taken for that of the live one."""

    async def attempt(self, job):
        await self.slots.acquire()
        job.ended = asyncio.Event()
        self.spawn(self.enter(job, job.ended))
        await job.ended.wait()

    def conclude(self, job, ended, outcome):
        super().conclude(job, job.ended if isinstance(outcome, Error) else ended, outcome)


class SniffsErrorResults(Dispatcher):
    """Reports a returned object that has an `error` member as a failure."""

    async def outcome(self, job):
        outcome = await super().outcome(job)
        if isinstance(outcome, Ok) and isinstance(outcome.result, dict):
            return error("internal", job.attempts) if outcome.result.get("error") else outcome
        return outcome


class RetriedMeansSafe(Dispatcher):
    """Frees the key of any failed call that was retried, whatever its last attempt did."""

    def memorable(self, job):
        return super().memorable(job) and (isinstance(job.envelope, Ok) or job.attempts == 1)


class Frugal(Dispatcher):
    """Keeps no count, remembers every attempted failure, and backs off by a constant."""

    async def dispatch(self, call):
        return replace(await super().dispatch(call), attempts=None)

    def memorable(self, job):
        return job.attempts > 0 and (job.last is not None or not job.tool.idempotent)

    def back_off(self, job):
        return 0.7


class Sweeping(Dispatcher):
    """Drops keys late, as a sweep does, and backs off for less each time."""

    def expired(self, job):
        old = time.monotonic() - job.quiet_since > 1.5 * self.setup.key_lifetime
        return old and super().expired(job)

    def back_off(self, job):
        return 0.03 + 0.3 / job.attempts


def target(implementation):
    return Target(
        dispatch=lambda setup: implementation(setup).dispatch,
        features={
            *("codes", "call-budget", "keys", "concurrency"),
            *("cancel", "full-schema", "blocking", "deadline"),
        },
        transient=TransientError,
    )


BROKEN = (
    (FingerprintDropsNulls, "key-binds-call"),
    (FingerprintSortsOneLevel, "key-collapses"),
    (BoundedKeyCache, "key-remembers-success"),
    (StaleEvictionTimer, "key-remembers-success"),
    (UnwrapsCauses, "other-errors-never-retry"),
    (FillsInDefaults, "schema-before-handler"),
    (OlderDraft, "schema-before-handler"),
    (BackOffFromStart, "backs-off"),
    (JoinerExtendsDeadline, "deadline-enforced"),
    (RefundsAbandonedCalls, "budget-yields"),
    (LateExitEndsNextAttempt, "timeout-enforced"),
    (SniffsErrorResults, "envelope-truthful"),
    (RetriedMeansSafe, "key-remembers-unknown"),
)
SOUND = (Dispatcher, Frugal, Sweeping)
