"""A pool of workers that take the newest job first.

A worker sits out a long back-off, wanted or not, and then queues the job again. The budget is
charged when a worker first takes a job, so a late call can use up what an early one was waiting
for. Each use renews a key, a janitor sweeps the old ones, and a repeat reports no attempts.
"""

import asyncio
import copy
import json
from dataclasses import dataclass, field, replace
from time import monotonic

import jsonschema_rs

from harnesscheck import Target
from harnesscheck.dispatch import Error, Ok
from stateful_tests.variants.variant import Variant


class Busy(ConnectionError):
    pass


@dataclass(eq=False)
class Job:
    call: object
    answer: asyncio.Future = field(default_factory=asyncio.Future)
    callers: int = 0
    handlers: list = field(default_factory=list)  # a task for each attempt
    used: float = 0.0

    def touch(self, _=None):
        self.used = monotonic()

    def idle_for(self):
        busy = not all(future.done() for future in (self.answer, *self.handlers))
        return 0 if busy else monotonic() - self.used


class Pool:
    def __init__(self, setup):
        self.setup, self.tools = setup, {tool.name: tool for tool in setup.tools}
        self.left, self.jobs, self.stack = setup.call_budget, {}, asyncio.LifoQueue()
        self.staff = [asyncio.create_task(self.work()) for _ in range(setup.concurrency)]
        self.staff.append(asyncio.create_task(self.sweep()))

    async def dispatch(self, call):
        if (tool := self.tools.get(call.tool)) is None:
            return Error("not_found", "", 0)
        if not jsonschema_rs.is_valid(tool.schema, call.arguments):
            return Error("schema", "", 0)
        job = self.jobs.get(call.key)
        if repeat := job is not None:
            if fingerprint(job.call) != fingerprint(call):
                return Error("internal", "that key is taken", 0)
        else:
            job = Job(call)
            self.stack.put_nowait(job)
            if call.key is not None:
                self.jobs[call.key] = job
        job.touch()
        job.callers += 1
        try:
            envelope = await asyncio.shield(job.answer)
        finally:
            job.callers -= 1
        return replace(envelope, attempts=0) if repeat else envelope

    async def sweep(self):
        while True:
            await asyncio.sleep(self.setup.key_lifetime * 0.9)
            self.jobs = {
                k: j for k, j in self.jobs.items() if j.idle_for() < self.setup.key_lifetime
            }

    async def work(self):
        while True:
            job = await self.stack.get()
            if not job.callers:
                self.finish(job, Error("internal", "nobody is waiting", len(job.handlers)), False)
            elif not job.handlers and self.left == 0:
                self.finish(job, Error("budget_exceeded", "", 0), False)
            else:
                if not job.handlers and self.left is not None:
                    self.left -= 1
                await self.attempt(job, self.tools[job.call.tool])

    async def attempt(self, job, tool):
        handler = asyncio.create_task(tool.handler(copy.deepcopy(job.call.arguments)))
        handler.add_done_callback(job.touch)
        job.handlers.append(handler)
        await asyncio.wait([handler], timeout=tool.timeout)
        count, kind = len(job.handlers), "internal"
        if handler.cancel():
            kind = "timeout"
        elif not handler.cancelled():
            if handler.exception() is None:
                return self.finish(job, Ok(handler.result(), count), True)
            kind = "transient" if isinstance(handler.exception(), Busy) else "internal"
        safe = kind == "transient" or (kind == "timeout" and tool.idempotent)
        if safe and count < self.setup.max_attempts:
            await asyncio.sleep(90 * count)
            self.stack.put_nowait(job)
        else:
            self.finish(job, Error(kind, "", count), not safe)
        return await asyncio.wait([handler])  # one that runs on keeps its worker

    def finish(self, job, envelope, remember):
        job.touch()
        job.answer.set_result(envelope)
        if not remember:
            self.jobs.pop(job.call.key, None)


def fingerprint(call):
    return call.tool, json.dumps(call.arguments, sort_keys=True)


VARIANT = Variant(
    Target(
        dispatch=lambda setup: Pool(setup).dispatch,
        features={"call-budget", "keys", "concurrency", "cancel", "full-schema"},
        transient=Busy,
    )
)
