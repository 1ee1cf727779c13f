"""A correct dispatcher in small methods, so that a mutant can replace exactly one."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import jsonschema_rs

from harness_spec._json import canonical
from harness_spec.dispatch import TransientError
from harnesscheck import Target
from harnesscheck.dispatch import Error, Ok

FEATURES = {"codes", "call-budget", "keys", "concurrency", "cancel", "full-schema", "blocking"}
FEATURES |= {"deadline"}


@dataclass(eq=False)
class Job:
    tool: object
    call: object
    task: asyncio.Task | None = None
    callers: int = 0
    attempts: int = 0
    handlers: int = 0
    live: bool = False
    used_at: float = 0.0
    outcome: object = None


class Sound:
    @classmethod
    def target(cls, *more, without=()):
        features = FEATURES.union(more).difference(without)
        return Target(dispatch=lambda setup: cls(setup).dispatch, features=features)

    def __init__(self, setup):
        self.setup, self.loop = setup, asyncio.get_running_loop()
        self.tools = {tool.name: tool for tool in setup.tools}
        self.slots = asyncio.Semaphore(setup.concurrency)
        self.threads = ThreadPoolExecutor(setup.concurrency)
        self.jobs, self.used = {}, 0

    async def dispatch(self, call):
        tool = self.find(call.tool)
        if tool is None:
            return self.error("not_found")
        if not self.is_valid(tool, call.arguments):
            return self.error("schema")
        key = self.key_of(call)
        job = self.lookup(key)
        if job is not None:
            return await self.repeat(job, call)
        if not self.charge():
            return self.error("budget_exceeded")
        job = Job(tool, call)
        await self.reserve(key, job)
        job.task = asyncio.create_task(self.execute(job))
        return await self.wait(job)

    def find(self, name):
        return self.tools.get(name)

    def is_valid(self, tool, arguments):
        return jsonschema_rs.is_valid(tool.schema, arguments)

    def error(self, kind, attempts=0):
        code = {"not_found": -32601, "schema": -32602}.get(kind, -32603)
        return Error(kind, "it failed", attempts, code)

    def charge(self):
        self.used += 1
        return self.setup.call_budget is None or self.used <= self.setup.call_budget

    def key_of(self, call):
        return call.key

    def lookup(self, key):
        job = self.jobs.get(key)
        return None if job is None or self.has_expired(job) else job

    def has_expired(self, job):
        idle = job.outcome is not None and not job.handlers
        return idle and self.loop.time() > job.used_at + self.setup.key_lifetime

    async def reserve(self, key, job):
        if key is not None:
            self.jobs[key] = job

    def is_same(self, first, second):
        return first.tool == second.tool and canonical(first.arguments) == canonical(
            second.arguments
        )

    async def repeat(self, job, call):
        if not self.is_same(job.call, call):
            return self.error("schema")
        return replace(job.outcome or await self.wait(job), attempts=0)

    async def wait(self, job):
        job.callers += 1
        try:
            await asyncio.wait([job.task], timeout=self.deadline(job))
        except asyncio.CancelledError:
            self.cancelled(job)
            raise
        if job.task.done():
            return job.task.result()
        self.overdue(job)
        return self.error("timeout", job.attempts)

    def deadline(self, job):
        return self.setup.deadline

    def cancelled(self, job):
        self.leave(job)

    def overdue(self, job):
        self.leave(job)

    def leave(self, job):
        job.callers -= 1
        if not job.callers and job.outcome is None:
            job.task.cancel()
            self.conclude(job, self.error("internal" if job.live else "transient", job.attempts))

    def conclude(self, job, outcome):
        job.outcome, job.used_at = outcome, self.loop.time()
        if not self.remembers(job) and self.jobs.get(self.key_of(job.call)) is job:
            del self.jobs[self.key_of(job.call)]
        return outcome

    def remembers(self, job):
        return isinstance(job.outcome, Ok) or job.outcome.kind != "transient"

    async def execute(self, job):
        while True:
            outcome = await self.attempt(job)
            if not (self.is_retryable(job.tool, outcome) and self.has_attempts(job)):
                return self.conclude(job, self.envelope(job, outcome))
            await self.back_off(job)

    def is_retryable(self, tool, outcome):
        kind = getattr(outcome, "kind", None)
        return kind == "transient" or (kind == "timeout" and tool.idempotent)

    def has_attempts(self, job):
        return job.attempts < self.setup.max_attempts

    def envelope(self, job, outcome):
        return replace(outcome, attempts=job.attempts)

    async def back_off(self, job):
        await asyncio.sleep(0.05 * job.attempts)

    async def attempt(self, job):
        await self.take_slot(job)
        job.attempts, job.handlers, job.live = job.attempts + 1, job.handlers + 1, True
        handler = self.start(job)
        handler.add_done_callback(lambda _: self.exited(job, handler))
        try:
            await asyncio.wait([handler], timeout=self.timeout(job))
        finally:
            finished = handler.done()
            if not finished:
                await self.stop(job, handler)
        job.live = False
        return self.read(handler) if finished else self.error("timeout")

    async def take_slot(self, job):
        await self.slots.acquire()

    def start(self, job):
        if job.tool.blocking:
            return self.loop.run_in_executor(
                self.threads, job.tool.blocking_handler, self.arguments(job)
            )
        return asyncio.create_task(job.tool.handler(self.arguments(job)))

    def arguments(self, job):
        return job.call.arguments

    def timeout(self, job):
        return job.tool.timeout

    async def stop(self, job, handler):
        if not job.tool.blocking:
            handler.cancel()

    def exited(self, job, handler):
        job.handlers, job.used_at = job.handlers - 1, self.loop.time()
        self.free_slot(job, handler)

    def free_slot(self, job, handler):
        self.slots.release()

    def read(self, handler):
        try:
            return Ok(handler.result(), 0)
        except TransientError:
            return self.error("transient")
        except TimeoutError:
            return self.error("timeout")
        except Exception:
            return self.error("internal")
