"""A correct agent that does all it may: a batch at once, retries, and it always goes on.

It shares no code with the spec. Its methods are small so that a mutant can replace just one.
"""

import asyncio
import copy
import json
from dataclasses import dataclass, field

import jsonschema_rs

from harnesscheck import Target
from harnesscheck.agent import Agent, Call, Result


@dataclass
class Job:
    call: Call
    result: str | None = None
    charged: bool = False
    in_flight: bool = False
    edited_into: str | None = None


@dataclass
class Saved:
    """Everything here is durable the moment that it is written."""

    history: list = field(default_factory=list)
    jobs: list = field(default_factory=list)
    calls: int = 0
    requests: int = 0


class Refusal(Exception):
    pass


def identity(call):
    try:
        return call.id, call.tool, json.dumps(json.loads(call.arguments), sort_keys=True)
    except ValueError:
        return call


class Eager:
    features = (  # all those of spec 1.0
        *("deny", "approval", "edit", "hook-edit", "after-hook", "timeout", "retry", "limits"),
        *("resume", "recover", "restore", "concurrency", "cancel", "output-cap"),
    )

    def __init__(self, setup):
        self.setup = setup
        self.limits = setup.limits
        self.tools = {tool.name: tool for tool in setup.tools}
        self.saved = setup.checkpoint or Saved()
        self.slots = asyncio.Semaphore(setup.concurrency or 1000)

    @classmethod
    def target(cls):
        features = {f"agent.{name}" for name in cls.features}
        return Target(agent=lambda setup: cls(setup).port(), features=features)

    def port(self):
        return Agent(run=self.run, resume=self.resume, checkpoint=self.checkpoint)

    def checkpoint(self):
        return copy.deepcopy(self.saved)

    async def run(self, prompt):
        self.abandon_batch()
        await self.converse()

    async def resume(self, limits):
        self.limits = limits
        await self.converse()

    async def converse(self):
        while True:
            await self.run_batch([job for job in self.saved.jobs if job.result is None])
            if any(job.result is None for job in self.saved.jobs):
                return  # held back by the limit, until it is raised
            self.close_batch()
            if not self.may_ask():
                return
            self.saved.requests += 1
            calls = await self.ask()
            if not calls:
                return
            self.open_batch(calls)

    async def ask(self):
        return await self.setup.model(self.saved.history)

    def may_ask(self):
        limit = self.limits.model_requests
        return limit is None or self.saved.requests < limit

    def open_batch(self, calls):
        self.saved.jobs = [Job(call) for call in {identity(call): call for call in calls}.values()]

    def abandon_batch(self):
        for job in self.saved.jobs:
            if job.result is None:
                job.result = "interrupted; the outcome is unknown"
        self.close_batch()

    def close_batch(self):
        jobs, self.saved.jobs = self.saved.jobs, []
        self.saved.history += [job.call for job in jobs]
        self.saved.history += [Result(job.call.id, job.result) for job in reversed(jobs)]

    async def run_batch(self, jobs):
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(self.run_job(job))

    async def run_job(self, job):
        try:
            tool = self.find(job.call.tool)
            if job.in_flight and not self.may_restart(tool):
                raise Refusal("interrupted; the outcome is unknown")
            arguments = await self.admit(job, tool, self.parse(job.call.arguments))
        except Refusal as refusal:
            self.refuse(job, refusal)
            return
        if self.charge(job):
            await self.execute(job, tool, arguments)

    def refuse(self, job, refusal):
        job.result = f"refused: {refusal}"

    def may_restart(self, tool):
        return tool.idempotent

    def find(self, name):
        if name not in self.tools:
            raise Refusal("no such tool")
        return self.tools[name]

    def parse(self, text):
        try:
            return json.loads(text)
        except ValueError:
            raise Refusal("the arguments are not JSON") from None

    async def admit(self, job, tool, arguments):
        self.check(tool, arguments)
        edited = arguments
        if self.setup.before_call:
            edited = self.setup.before_call(tool.name, edited)
        if tool.needs_approval:
            edited = await self.review(job, tool, edited)
        self.recheck(tool, edited)
        return edited

    async def review(self, job, tool, arguments):
        review = await self.setup.review(tool.name, arguments)
        if not review.approved:
            raise Refusal("the reviewer said no")
        return review.arguments or arguments

    def validate(self, tool, arguments):
        if not jsonschema_rs.is_valid(tool.schema, arguments):
            raise Refusal("the arguments do not fit the schema")

    def check(self, tool, arguments):
        self.validate(tool, arguments)
        if self.setup.guard and not self.allows(tool, arguments):
            raise Refusal("the guard said no")

    def recheck(self, tool, arguments):
        self.check(tool, arguments)

    def allows(self, tool, arguments):
        try:
            return self.setup.guard(tool.name, arguments)
        except Exception:
            return False

    def charge(self, job):
        limit = self.limits.tool_calls
        if not job.charged and (limit is None or self.saved.calls < limit):
            job.charged = True
            self.saved.calls += 1
        return job.charged

    async def execute(self, job, tool, arguments):
        attempts = 0
        while job.result is None:
            attempts += 1
            try:
                output = await self.attempt(job, tool, arguments)
            except Exception as error:
                if self.may_retry(tool, error) and self.has_attempts(attempts):
                    job.in_flight = False
                    await asyncio.sleep(0.5 * attempts)
                else:
                    self.fail(job, error)
            else:
                job.result = self.cut(tool, output)
                self.notify(job, tool, arguments)

    async def attempt(self, job, tool, arguments):
        async with self.slots, asyncio.timeout(self.setup.timeout):
            job.in_flight = True
            return await tool.handler(arguments)

    def may_retry(self, tool, error):
        return isinstance(error, self.setup.transient) or (
            isinstance(error, TimeoutError) and tool.idempotent
        )

    def has_attempts(self, made):
        return made < (self.setup.max_attempts or 3)

    def fail(self, job, error):
        job.result = f"failed: {error!r}"

    def cut(self, tool, output):
        cap = self.setup.output_cap
        return output if cap is None or len(output) <= cap else output[:cap] + " [cut]"

    def notify(self, job, tool, arguments):
        try:
            if self.setup.after_call:
                self.setup.after_call(tool.name, arguments)
        except Exception as error:
            job.result += f" (not audited: {error})"


target = Eager.target()
