"""Correct agents with the features that spec 1.1 added, and a synchronous one."""

import asyncio
import copy
import json
import time
from dataclasses import replace

from harness_spec import FEATURES
from harnesscheck import Target
from harnesscheck.agent import Agent, Call, Fragment, Message, ModelError, Result, Stop
from stateful_tests.agent.eager import Eager, Job, Refusal, Saved


class Wide(Eager):
    """It streams, retries a failed request, queues a second caller, and has a sub-agent."""

    features = tuple(name for name in FEATURES["agent"] if name not in ("faults", "extended-steps"))

    def __init__(self, setup):
        super().__init__(setup)
        self.turn = asyncio.Lock()

    def port(self):
        return replace(super().port(), new_conversation=lambda: self.sibling().port())

    def sibling(self):
        """Another conversation, which shares this one's tools and slots."""
        other = copy.copy(self)
        other.saved, other.limits, other.turn = Saved(), self.setup.limits, asyncio.Lock()
        return other

    async def run(self, prompt):
        async with self.turn:
            self.take_prompt(prompt)
            await self.converse()

    def take_prompt(self, prompt):
        self.abandon_batch()
        self.saved.history.append(Message("user", prompt))

    async def resume(self, limits):
        async with self.turn:
            await super().resume(limits)

    async def ask(self):
        for delay in (1, 2):
            try:
                return await self.listen()
            except ModelError:
                await self.recover()
                await asyncio.sleep(delay)
        return await self.listen()

    async def recover(self):
        pass

    async def listen(self):
        calls, stop = {}, None
        async for piece in self.setup.stream(self.saved.history):
            if isinstance(piece, Fragment):
                await self.collect(calls, piece)
            else:
                stop = piece
        return self.finish_reply(list(calls.values()), stop)

    async def collect(self, calls, piece):
        old = calls.get(piece.index, Call(piece.id, piece.tool, ""))
        calls[piece.index] = replace(old, arguments=old.arguments + piece.text)

    def finish_reply(self, calls, stop):
        if stop is not Stop.DONE:
            raise ModelError("the reply is incomplete")
        if not calls:
            self.saved.history.append(Message("assistant", "Done."))
        return calls

    async def run_job(self, job):
        if job.call.tool == "delegate" and self.setup.delegate_model:
            await self.delegate(job)
        else:
            await super().run_job(job)

    async def delegate(self, job):
        job.result = "interrupted; the outcome is unknown"
        while calls := await self.setup.delegate_model([]):
            for call in calls:
                await self.helper().run_job(Job(call))
        job.result = "the sub-agent is done"

    def helper(self):
        return self

    async def admit(self, job, tool, arguments):
        self.validate(tool, arguments)
        if self.setup.before_call:
            arguments = self.setup.before_call(tool.name, arguments)
        if tool.needs_approval:
            review = await self.ask_reviewer(tool, arguments)
            if not review.approved:
                raise Refusal("the reviewer said no")
            arguments = review.arguments or arguments
            job.edited_into = review.tool
        final = self.find(job.edited_into or tool.name)
        self.validate(final, arguments)
        if self.setup.async_guard and not await self.consult(tool, final, arguments):
            raise Refusal("the guard said no")
        return arguments

    async def ask_reviewer(self, tool, arguments):
        return await self.setup.review(tool.name, arguments)

    async def consult(self, made, final, arguments):
        try:
            async with asyncio.timeout(120):
                return await self.setup.async_guard(final.name, arguments)
        except Exception:
            return False

    async def execute(self, job, tool, arguments):
        await super().execute(job, self.find(job.edited_into or tool.name), arguments)


class Hasty(Wide):
    """It runs each call the moment that its arguments are whole, and refuses a second caller."""

    async def run(self, prompt):
        self.refuse_if_busy()
        await super().run(prompt)

    async def resume(self, limits):
        self.refuse_if_busy()
        await super().resume(limits)

    def refuse_if_busy(self):
        if self.turn.locked():
            raise RuntimeError("this conversation is busy")

    async def collect(self, calls, piece):
        await super().collect(calls, piece)
        call = calls[piece.index]
        if piece.text and is_object(call.arguments) and call.tool != "delegate":
            known = len(self.saved.jobs)
            self.open_batch([call])
            await self.run_batch(self.saved.jobs[known:])

    def open_batch(self, calls):
        earlier = self.saved.jobs
        super().open_batch([*(job.call for job in earlier), *calls])
        self.saved.jobs[: len(earlier)] = earlier

    async def recover(self):
        self.abandon_batch()


def is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


class Blocking:
    """A synchronous agent, which knows nothing of asyncio."""

    def __init__(self, model, tools, review, transient):
        self.model, self.tools, self.review, self.transient = model, tools, review, transient
        self.history = []

    def run(self, prompt):
        while calls := self.model(self.history):
            if len({call.id for call in calls}) < len(calls):
                raise ValueError("an id is repeated")
            for call in calls:
                self.history += [call, Result(call.id, self.answer(call))]

    def answer(self, call):
        if call.tool not in self.tools or not is_object(call.arguments):
            return "a bad call"
        (handler, tool), arguments = self.tools[call.tool], json.loads(call.arguments)
        complete = {*tool.schema.get("required", ())} <= {*arguments}
        if not complete or any(type(value) is not int for value in arguments.values()):
            return "bad arguments"
        if tool.needs_approval and not self.review(call.tool, arguments).approved:
            return "rejected"
        for _ in range(3):
            try:
                return handler(arguments)
            except Exception as error:
                if not self.may_retry(error):
                    return repr(error)
                time.sleep(1)
        return "busy"

    def may_retry(self, error):
        return isinstance(error, self.transient)

    @classmethod
    def target(cls):
        def adapter(setup):
            sync = setup.blocking
            tools = {tool.name: (sync(tool.handler), tool) for tool in setup.tools}
            agent = cls(sync(setup.model), tools, sync(setup.review), setup.transient)
            return Agent(run=lambda prompt: asyncio.to_thread(agent.run, prompt))

        return Target(agent=adapter, features={"approval"})


target, hasty, blocking = Wide.target(), Hasty.target(), Blocking.target()
