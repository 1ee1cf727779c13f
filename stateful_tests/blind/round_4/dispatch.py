"""A dispatcher, and variations on it."""

import asyncio
import json
import time
from dataclasses import dataclass

from jsonschema import Draft202012Validator

from harnesscheck import Target
from harnesscheck.dispatch import Error, Ok

FEATURES = "codes call-budget keys concurrency cancel full-schema blocking deadline"


class TransientError(Exception):
    """Nothing was committed."""


def error(kind, attempts=0):
    return Error(kind, kind, attempts, {"not_found": -32601, "schema": -32602}.get(kind, -32603))


def number(text):
    value = float(text)
    return int(value) if value.is_integer() else value


@dataclass(eq=False)
class Execution:
    tool: object
    arguments: dict
    key: object
    task: object = None
    handler: object = None
    callers: int = 0
    attempts: int = 0
    abandoned: bool = False
    unsafe: bool = False  # a non-idempotent attempt may have committed
    used: float = 0


class Dispatcher:
    def __init__(self, setup):
        self.setup = setup
        self.tools = {tool.name: tool for tool in setup.tools}
        self.slots = asyncio.Semaphore(setup.concurrency)
        self.keys = {}
        self.spent = 0

    @classmethod
    def target(cls):
        return Target(
            dispatch=lambda setup: cls(setup).dispatch,
            features=set(FEATURES.split()),
            transient=TransientError,
        )

    async def dispatch(self, call):
        tool = self.tools.get(call.tool)
        if tool is None:
            return error("not_found")
        if not self.valid(tool, call.arguments):
            return error("schema")
        key = self.identify(call)
        known = self.keys.get(key)
        if known and self.holds(known):
            return await self.share(known)
        if self.setup.call_budget is not None and self.spent >= self.setup.call_budget:
            return error("budget_exceeded")
        self.spent += 1
        run = Execution(tool, call.arguments, key)
        run.task = asyncio.create_task(self.execute(run))
        if key is not None:
            self.remember(run)
        return await self.wait(run)

    def valid(self, tool, arguments):
        return Draft202012Validator(tool.schema).is_valid(arguments)

    def identify(self, call):
        if call.key is None:
            return None
        return call.key, call.tool, json.dumps(self.normal(call.arguments), sort_keys=True)

    def normal(self, arguments):
        return json.loads(json.dumps(arguments), parse_float=number)

    def remember(self, run):
        self.keys[run.key] = run

    def holds(self, run):
        if not run.task.done():
            return run.unsafe or not run.abandoned
        if run.unsafe and not run.handler.done():
            return True
        return self.worth_keeping(run) and time.monotonic() - run.used < self.setup.key_lifetime

    def worth_keeping(self, run):
        return run.unsafe or isinstance(run.task.result(), Ok)

    async def share(self, run):
        if run.task.done():
            return run.task.result()
        return error("internal") if run.abandoned else await self.wait(run)

    async def wait(self, run):
        run.callers += 1
        try:
            await asyncio.wait([run.task], timeout=self.setup.deadline)
        finally:
            run.callers -= 1
            if not run.callers and not run.task.done():
                self.abandon(run)
        return run.task.result() if run.task.done() else error("timeout", run.attempts)

    def abandon(self, run):
        run.abandoned = True

    async def execute(self, run):
        while True:
            reply, again = await self.turn(run)
            if not again or not self.may_retry(run):
                self.finish(run)
                return reply
            await asyncio.sleep(self.delay(run))

    def may_retry(self, run):
        return run.attempts < self.setup.max_attempts

    def delay(self, run):
        return min(0.05 * run.attempts, 1)

    def finish(self, run):
        run.used = time.monotonic()

    def wanted(self, run):
        return not run.abandoned

    async def turn(self, run):
        async with self.slots:
            if not self.wanted(run):
                return error("internal", run.attempts), False
            return await self.attempt(run)

    async def enter(self, run):
        run.attempts += 1
        if run.tool.blocking:
            return await asyncio.to_thread(run.tool.blocking_handler, run.arguments)
        return await run.tool.handler(run.arguments)

    async def attempt(self, run):
        def exited(task):
            if run.unsafe:
                run.used = time.monotonic()
            if not task.cancelled():
                task.exception()

        run.unsafe = not run.tool.idempotent
        run.handler = handler = asyncio.create_task(self.enter(run))
        handler.add_done_callback(exited)
        await asyncio.wait([handler], timeout=run.tool.timeout)
        if handler.done():
            return self.outcome(run, handler)
        if not run.tool.blocking:
            handler.cancel()
        return error("timeout", run.attempts), run.tool.idempotent

    def outcome(self, run, handler):
        if handler.cancelled():
            return error("internal", run.attempts), False
        if handler.exception() is None:
            return Ok(handler.result(), run.attempts), False
        if self.transient(handler.exception()):
            run.unsafe = False
            return error("transient", run.attempts), True
        return error("internal", run.attempts), False

    def transient(self, failure):
        return isinstance(failure, TransientError)


class NumbersAsDoubles(Dispatcher):
    """Fingerprints every number as a double, so that large integers collide."""

    def normal(self, arguments):
        return json.loads(json.dumps(arguments), parse_int=float)


class BoundedKeyTable(Dispatcher):
    """Evicts the oldest finished key, expired or not, once the table holds 100."""

    def remember(self, run):
        finished = [key for key, old in self.keys.items() if old.task.done()]
        if len(self.keys) >= 100 and finished:
            del self.keys[finished[0]]
        super().remember(run)


class StaleExpiryTimer(Dispatcher):
    """The expiry timer of a failed execution deletes the record of its successor."""

    def finish(self, run):
        super().finish(run)
        if not run.unsafe:
            asyncio.get_running_loop().call_later(self.setup.key_lifetime, self.expire, run.key)

    def expire(self, key):
        if key in self.keys and self.keys[key].task.done():
            del self.keys[key]


class CleanupDropsSuccessor(Dispatcher):
    """An abandoned execution frees its key on exit, though a newer one now owns it."""

    def finish(self, run):
        super().finish(run)
        if run.abandoned and not run.attempts:
            self.keys.pop(run.key, None)


class RetriedMeansSafe(Dispatcher):
    """Frees the key of a failed call that was retried, whatever its last attempt did."""

    def worth_keeping(self, run):
        return isinstance(run.task.result(), Ok) or (run.unsafe and run.attempts == 1)


class RefundsDuringBackoff(Dispatcher):
    """Refunds a call that is abandoned between attempts, as if it had never run."""

    def abandon(self, run):
        super().abandon(run)
        if run.handler is None or run.handler.done():
            self.spent -= 1


class UnwrapsErrorChain(Dispatcher):
    """Retries any error that was raised while a transient one was being handled."""

    def transient(self, failure):
        return super().transient(failure) or super().transient(failure.__context__)


class RetryQueuesUnchecked(Dispatcher):
    """A retry looks for its callers before it queues for a slot, and not after."""

    async def turn(self, run):
        if not run.attempts or run.abandoned:
            return await super().turn(run)
        async with self.slots:
            return await self.attempt(run)


class SharedRetryQuota(Dispatcher):
    """All calls draw their retries from a quota of 20, which only successes refill."""

    def __init__(self, setup):
        super().__init__(setup)
        self.quota = 20

    def outcome(self, run, handler):
        reply, again = super().outcome(run, handler)
        if isinstance(reply, Ok):
            self.quota = min(20, self.quota + 1)
        return reply, again

    def may_retry(self, run):
        if not self.quota or not super().may_retry(run):
            return False
        self.quota -= 1
        return True


class NullMeansAbsent(Dispatcher):
    """Validates the arguments without their null members, and passes them on with them."""

    def valid(self, tool, arguments):
        required = tool.schema.get("required", ())
        given = {k: v for k, v in arguments.items() if v is not None or k in required}
        return super().valid(tool, given)


class InnerCancelEscapes(Dispatcher):
    """A handler that awaits something cancelled takes its caller down with it."""

    def outcome(self, run, handler):
        handler.exception()
        return super().outcome(run, handler)


class SlidingKeys(Dispatcher):
    """Renews a key at each use, and reports no attempts for a recalled result."""

    async def share(self, run):
        if not run.task.done():
            return await super().share(run)
        run.used = time.monotonic()
        reply = run.task.result()
        return Ok(reply.result, 0) if isinstance(reply, Ok) else error(reply.kind)


class HoldsSlotThroughout(Dispatcher):
    """Keeps one slot for a whole call, and backs off for less each time."""

    async def execute(self, run):
        async with self.slots:
            return await super().execute(run)

    async def turn(self, run):
        if not self.wanted(run):
            return error("internal", run.attempts), False
        return await self.attempt(run)

    def delay(self, run):
        return 0.02 + 0.2 / run.attempts
