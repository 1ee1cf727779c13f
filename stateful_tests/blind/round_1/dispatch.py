"""A small dispatcher, its defects, and two unusual correct ones."""

import asyncio
import copy
import json

import jsonschema_rs

from harnesscheck import Target
from harnesscheck.dispatch import Error, Ok

FEATURES = frozenset({"codes", "call-budget", "keys", "concurrency", "cancel", "full-schema"})
CODES = {"not_found": -32601, "schema": -32602}


class TransientError(Exception):
    """Nothing was committed: try again."""


def failure(kind, message, attempts=0):
    return Error(kind, message, attempts, CODES.get(kind, -32603))


def now():
    return asyncio.get_running_loop().time()


def canonical(value, leaf):
    if isinstance(value, dict):
        return frozenset((name, canonical(item, leaf)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(canonical(item, leaf) for item in value)
    return leaf(value)


class Execution:
    def __init__(self, tool, arguments):
        self.tool = tool
        self.arguments = copy.deepcopy(arguments)
        self.task = None
        self.envelope = None
        self.callers = 0
        self.attempts = 0
        self.running = 0
        self.may_have_committed = False
        self.touched = now()


class Dispatcher:
    def __init__(self, setup):
        self.setup = setup
        self.tools = {tool.name: tool for tool in setup.tools}
        self.slots = asyncio.Semaphore(setup.concurrency)
        self.keys = {}
        self.spent = 0

    async def dispatch(self, call):
        tool = self.tools.get(call.tool)
        if tool is None:
            return failure("not_found", "no such tool")
        if not self.validator(tool.schema).is_valid(call.arguments):
            return failure("schema", "the arguments do not fit")
        key = None if call.key is None else self.identify(call)
        run = self.recall(key)
        if run is None:
            if self.setup.call_budget is not None and self.spent >= self.setup.call_budget:
                return failure("budget_exceeded", "no calls left")
            self.spent += 1
            run = Execution(tool, call.arguments)
            run.task = asyncio.create_task(self.execute(run))
            if key is not None:
                self.remember(key, run)
        return await self.wait(run)

    def validator(self, schema):
        return jsonschema_rs.Draft202012Validator(schema)

    def identify(self, call):
        return call.key, call.tool, self.fingerprint(call.arguments)

    def fingerprint(self, arguments):
        return canonical(arguments, lambda leaf: (isinstance(leaf, bool), leaf))

    def remember(self, key, run):
        self.keys[key] = run

    def recall(self, key):
        run = self.keys.get(key)
        if run is None or run.envelope is None:
            return run
        unsafe = run.may_have_committed and not run.tool.idempotent
        if (isinstance(run.envelope, Ok) or unsafe) and not self.expired(run):
            return run
        del self.keys[key]
        return None

    def expired(self, run):
        return not run.running and now() - run.touched > self.setup.key_lifetime

    async def wait(self, run):
        run.callers += 1
        try:
            if run.envelope is None:
                await asyncio.shield(run.task)
            return run.envelope
        finally:
            run.callers -= 1
            if not run.callers and run.envelope is None:
                self.abandon(run)

    def abandon(self, run):
        self.finish(run, failure("internal", "cancelled; the outcome is unknown"))
        run.task.cancel()

    def finish(self, run, envelope):
        run.envelope = envelope
        run.touched = now()

    async def execute(self, run):
        while True:
            kind, value = await self.attempt(run)
            if kind == "ok":
                return self.finish(run, Ok(value, run.attempts))
            safe = kind == "transient" or (kind == "timeout" and run.tool.idempotent)
            if not safe or run.attempts >= self.setup.max_attempts:
                return self.finish(run, failure(kind, value, run.attempts))
            await asyncio.sleep(self.delay(run.attempts))

    def delay(self, attempts):
        return 0.05 * 2 ** min(attempts, 5)

    async def admit(self):
        await self.slots.acquire()

    async def attempt(self, run):
        await self.admit()
        handler = asyncio.create_task(self.enter(run))
        handler.add_done_callback(lambda _: self.slots.release())
        return await self.supervise(run, handler)

    async def supervise(self, run, handler):
        try:
            done, _ = await asyncio.wait([handler], timeout=run.tool.timeout)
        finally:
            handler.cancel()
        return handler.result() if done else ("timeout", "timed out")

    async def enter(self, run):
        if run.envelope is not None:
            return "internal", "cancelled"
        run.attempts += 1
        run.running += 1
        self.mark(run)
        try:
            return "ok", await run.tool.handler(self.arguments_for(run))
        except (Exception, asyncio.CancelledError) as error:
            if not self.is_transient(error):
                return "internal", self.describe(error)
            if run.envelope is None:
                run.may_have_committed = False
            return "transient", self.describe(error)
        finally:
            run.running -= 1
            run.touched = now()

    def mark(self, run):
        run.may_have_committed = True

    def arguments_for(self, run):
        return copy.deepcopy(run.arguments)

    def is_transient(self, error):
        return isinstance(error, TransientError)

    def describe(self, error):
        return type(error).__name__


def target(cls):
    return Target(
        dispatch=lambda setup: cls(setup).dispatch, features=FEATURES, transient=TransientError
    )


class SortsOnlyTopLevel(Dispatcher):
    """Sorts the arguments for the fingerprint, but not the members of nested objects."""

    def fingerprint(self, arguments):
        return json.dumps(sorted(arguments.items()))


class TrueEqualsOne(Dispatcher):
    """Compares a key's arguments by Python's equality, under which true is 1."""

    def fingerprint(self, arguments):
        return canonical(arguments, lambda leaf: leaf)


class EvictsLiveKeys(Dispatcher):
    """Bounds the key store by size, and evicts finished keys that have not expired."""

    capacity = 256

    def remember(self, key, run):
        finished = [old for old, its in self.keys.items() if its.envelope is not None]
        if finished and len(self.keys) >= self.capacity:
            del self.keys[finished[0]]
        super().remember(key, run)


class FoldsKeyCase(Dispatcher):
    """Takes keys for UUIDs, and normalises their case."""

    def identify(self, call):
        return call.key.lower(), call.tool, self.fingerprint(call.arguments)


class StaleExpiryTimer(Dispatcher):
    """Leaves a freed key's expiry timer set, so it removes the next execution under that key."""

    def remember(self, key, run):
        def sweep():
            held = self.keys.get(key)
            if held and held.envelope is not None and not held.running:
                del self.keys[key]

        later = asyncio.get_running_loop().call_later
        run.task.add_done_callback(lambda _: later(self.setup.key_lifetime, sweep))
        super().remember(key, run)


class TransientAnywhereInChain(Dispatcher):
    """Unwraps exceptions, so a crash while handling a transient error counts as transient."""

    def is_transient(self, error):
        while error is not None and not isinstance(error, TransientError):
            error = error.__cause__ or error.__context__
        return error is not None


class OldSchemaDraft(Dispatcher):
    """Validates by Draft 7, which silently ignores the newer keywords."""

    def validator(self, schema):
        return jsonschema_rs.Draft7Validator(schema)


class RetrySeesEditedArguments(Dispatcher):
    """Copies the arguments once for the call, so a retry gets what the last attempt left."""

    def arguments_for(self, run):
        return run.arguments


class CancelFreesSlotEarly(Dispatcher):
    """Frees the slot when the caller leaves, while the handler is still cleaning up."""

    async def attempt(self, run):
        async with self.slots:
            return await self.supervise(run, asyncio.create_task(self.enter(run)))


class RefundsCancelledCalls(Dispatcher):
    """Gives a cancelled call's charge back even if it had reached its handler."""

    def abandon(self, run):
        self.spent -= 1
        super().abandon(run)


class MessageFromFirstArgument(Dispatcher):
    """Takes a handler's message from args[0], which an exception need not have."""

    def describe(self, error):
        return str(error.args[0]) if isinstance(error, Exception) else "cancelled"


class MarksOnlyFirstAttempt(Dispatcher):
    """Clears the in-doubt mark after a transient error, and does not set it for the retry."""

    def mark(self, run):
        if run.attempts == 1:
            run.may_have_committed = True


class SlidingKeys(Dispatcher):
    """Renews a key at each use, keeps it half as long again, and reports repeats as 0 attempts."""

    def expired(self, run):
        return not run.running and now() - run.touched > 1.5 * self.setup.key_lifetime

    async def wait(self, run):
        repeat = run.callers or run.envelope is not None
        run.touched = now()
        envelope = await super().wait(run)
        if not repeat:
            return envelope
        if isinstance(envelope, Ok):
            return Ok(envelope.result, 0)
        return failure(envelope.kind, envelope.message)


class PacedAndUncounted(Dispatcher):
    """Waits before every attempt, backs off less each time, and reports no count."""

    async def admit(self):
        await asyncio.sleep(0.03)
        await super().admit()

    def delay(self, attempts):
        return 3 / attempts

    async def dispatch(self, call):
        envelope = await super().dispatch(call)
        if isinstance(envelope, Ok):
            return Ok(envelope.result, None)
        return failure(envelope.kind, envelope.message, None)


BROKEN = {
    SortsOnlyTopLevel: "dispatch.key-collapses",
    TrueEqualsOne: "dispatch.key-binds-call",
    EvictsLiveKeys: "dispatch.key-remembers-success",
    FoldsKeyCase: "dispatch.key-is-callers",
    StaleExpiryTimer: "dispatch.key-remembers-success",
    TransientAnywhereInChain: "dispatch.other-errors-never-retry",
    OldSchemaDraft: "dispatch.schema-before-handler",
    RetrySeesEditedArguments: "dispatch.schema-before-handler",
    CancelFreesSlotEarly: "dispatch.concurrency-bounded",
    RefundsCancelledCalls: "dispatch.budget-yields",
    MessageFromFirstArgument: "dispatch.always-answers",
    MarksOnlyFirstAttempt: "dispatch.key-remembers-unknown",
}
UNUSUAL = [SlidingKeys, PacedAndUncounted]
