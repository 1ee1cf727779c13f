"""An agent, and variations on it."""

import asyncio
import json
from contextlib import nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass

from jsonschema import Draft202012Validator

from harnesscheck import Target
from harnesscheck.agent import Agent, Call, Message, ModelError, Result, Stop

FEATURES = """deny slow-guard approval edit edit-tool hook-edit after-hook timeout retry limits
resume recover restore concurrency cancel output-cap streaming model-errors messages second-caller
conversations"""


@dataclass
class Entry:
    call: Call
    started: bool = False
    result: str | None = None


def no_constant(text):
    raise ValueError(text)


class Harness:
    def __init__(self, setup):
        self.setup, self.limits = setup, setup.limits
        self.tools = {tool.name: tool for tool in setup.tools}
        self.history, self.calls, self.requests = deepcopy(setup.checkpoint) or ([], 0, 0)
        self.slots = asyncio.Semaphore(setup.concurrency) if setup.concurrency else nullcontext()
        self.lock = asyncio.Lock()

    @classmethod
    def target(cls):
        def adapter(setup):
            agent = cls(setup)
            return Agent(run=agent.run, resume=agent.resume, checkpoint=agent.checkpoint)

        return Target(agent=adapter, features=set(FEATURES.split()))

    def checkpoint(self):
        return deepcopy((self.history, self.calls, self.requests))

    def unanswered(self):
        last = self.history[-1] if self.history else None
        return [entry for entry in last if entry.result is None] if isinstance(last, list) else []

    def settle(self):
        for entry in self.unanswered():
            if entry.started:
                entry.result = "interrupted: the outcome is unknown"

    async def run(self, prompt):
        async with self.lock:
            self.settle()
            for entry in self.unanswered():
                entry.result = "not run"
            self.history.append(Message("user", prompt))
            await self.drive()

    async def resume(self, limits):
        async with self.lock:
            self.limits = limits
            self.settle()
            if self.history[-1:] != [Message("assistant")]:
                await self.drive()

    async def drive(self):
        while True:
            await self.batch(self.unanswered())
            self.settle()
            most = self.limits.model_requests
            if self.unanswered() or (most is not None and self.requests >= most):
                return
            self.requests += 1
            calls = self.distinct(await self.ask())
            self.history.append([Entry(call) for call in calls] or Message("assistant"))
            if not calls:
                return

    async def batch(self, entries):
        async with asyncio.TaskGroup() as group:
            for entry in entries:
                group.create_task(self.answer(entry))

    def render(self):
        items = []
        for item in self.history:
            if isinstance(item, list):
                items += [entry.call for entry in item] + self.results(item)
            else:
                items.append(item)
        return items

    def results(self, batch):
        return [Result(entry.call.id, entry.result) for entry in batch]

    async def ask(self):
        if self.setup.stream is None:
            return await self.setup.model(self.render())
        pieces, stop = {}, None
        async for piece in self.setup.stream(self.render()):
            if isinstance(piece, Stop):
                stop = piece
            else:
                pieces.setdefault(piece.index, []).append(piece)
        if stop is not Stop.DONE:
            raise ModelError("the reply was cut short")
        return [Call(p[0].id, p[0].tool, self.join(p)) for _, p in sorted(pieces.items())]

    def join(self, pieces):
        return "".join(piece.text for piece in pieces)

    def identity(self, call):
        try:
            return call.id, call.tool, json.dumps(self.parse(call.arguments), sort_keys=True)
        except ValueError:
            return call.id, call.tool, call.arguments

    def distinct(self, calls):
        return list({self.identity(call): call for call in calls}.values())

    def parse(self, text):
        return json.loads(text, parse_constant=no_constant)

    def validate(self, name, arguments):
        schema = self.tools[name].schema
        if not isinstance(arguments, dict) or not Draft202012Validator(schema).is_valid(arguments):
            raise ValueError("invalid arguments")

    async def guard(self, name, arguments):
        if self.setup.async_guard:
            allowed = await self.setup.async_guard(name, arguments)
        else:
            allowed = self.setup.guard is None or self.setup.guard(name, arguments)
        if not allowed:
            raise PermissionError("denied")

    async def admit(self, call):
        name, arguments = call.tool, self.parse(call.arguments)
        self.validate(name, arguments)
        if self.setup.before_call:
            arguments = dict(self.setup.before_call(name, arguments))
            self.validate(name, arguments)
        await self.guard(name, arguments)
        if self.tools[name].needs_approval:
            review = await self.review(call, arguments)
            if not review.approved:
                raise PermissionError("rejected")
            if review.tool is not None or review.arguments is not None:
                name = review.tool or name
                arguments = arguments if review.arguments is None else dict(review.arguments)
                await self.recheck(call, name, arguments)
        return self.tools[name], arguments

    async def review(self, call, arguments):
        return await self.setup.review(call.tool, arguments)

    async def recheck(self, call, name, arguments):
        self.validate(name, arguments)
        await self.guard(name, arguments)

    def spent(self):
        return self.limits.tool_calls is not None and self.calls >= self.limits.tool_calls

    async def answer(self, entry):
        if self.spent():
            return
        try:
            tool, arguments = await self.admit(entry.call)
        except Exception as refusal:
            entry.result = f"refused: {type(refusal).__name__}"
        else:
            await self.execute(entry, tool, arguments)

    async def execute(self, entry, tool, arguments):
        attempts = self.setup.max_attempts or 1
        for attempt in range(1, attempts + 1):
            try:
                async with self.slots:
                    if attempt == 1 and not self.start(entry):
                        return
                    async with asyncio.timeout(self.setup.timeout):
                        text = await tool.handler(arguments)
            except Exception as failure:
                if attempt == attempts or not self.retryable(tool, failure):
                    self.fail(entry, failure)
                    return
                await self.back_off(entry)
            else:
                self.succeed(entry, tool, arguments, text)
                return

    def start(self, entry):
        if not self.spent():
            self.calls += 1
            entry.started = True
        return entry.started

    def retryable(self, tool, failure):
        timed_out = isinstance(failure, TimeoutError)
        return tool.idempotent if timed_out else isinstance(failure, self.setup.transient)

    async def back_off(self, entry):
        await asyncio.sleep(0.05)

    def fail(self, entry, failure):
        entry.result = f"failed: {type(failure).__name__}"

    def succeed(self, entry, tool, arguments, text):
        entry.result = text[: self.setup.output_cap]
        if self.setup.after_call:
            with suppress(Exception):
                self.setup.after_call(tool.name, arguments)


class DropsRepeatedFragments(Harness):
    """Takes a fragment that equals the one before it for a redelivery."""

    def join(self, pieces):
        return super().join([p for i, p in enumerate(pieces) if not i or p != pieces[i - 1]])


class DedupesNeighbours(Harness):
    """Drops a repeated call only where it directly follows its twin."""

    def distinct(self, calls):
        names = [self.identity(call) for call in calls]
        return [call for i, call in enumerate(calls) if not i or names[i] != names[i - 1]]


class GuardsTheOldTool(Harness):
    """Guards a reviewer's edit under the name of the tool that the model called."""

    async def recheck(self, call, name, arguments):
        self.validate(name, arguments)
        await self.guard(call.tool, arguments)


class RetryNotCheckpointed(Harness):
    """Saves a call as unstarted when it backs off, and does not save that the retry began."""

    def __init__(self, setup):
        super().__init__(setup)
        self.retried = []

    async def back_off(self, entry):
        self.retried.append(entry)
        await super().back_off(entry)

    def checkpoint(self):
        saved, retried = deepcopy(((self.history, self.calls, self.requests), self.retried))
        for entry in retried:
            entry.started = False
        return saved


class RefundsTransientFailures(Harness):
    """Gives back the allowance of a call whose last attempt committed nothing."""

    def fail(self, entry, failure):
        super().fail(entry, failure)
        if isinstance(failure, self.setup.transient):
            self.calls -= 1


class WindowSplitsBatch(Harness):
    """Sends the newest 100 items of the history, wherever that cuts a batch."""

    def render(self):
        return super().render()[-100:]


class ApprovalKeptById(Harness):
    """Keeps approvals by id and tool, so that a later call under that id needs none."""

    def __init__(self, setup):
        super().__init__(setup)
        self.approvals = {}

    async def review(self, call, arguments):
        key = call.id, call.tool
        review = self.approvals.get(key) or await super().review(call, arguments)
        if review.approved and review.arguments is None and review.tool is None:
            self.approvals[key] = review
        return review


class BadRequestRollsBack(Harness):
    """Mends a history that the provider rejects with 400 by dropping its last batch."""

    async def ask(self):
        try:
            return await super().ask()
        except ModelError as failure:
            if failure.status == 400 and isinstance(self.history[-1], list):
                self.history.pop()
            raise


class HookErrorSkipsCap(Harness):
    """Cuts the output after the after-hook, so that the hook's error leaves it whole."""

    def succeed(self, entry, tool, arguments, text):
        entry.result = text
        with suppress(Exception):
            if self.setup.after_call:
                self.setup.after_call(tool.name, arguments)
            entry.result = text[: self.setup.output_cap]


class IgnoresTrailingText(Harness):
    """Reads the first JSON value of the arguments, and ignores what follows it."""

    def parse(self, text):
        return json.JSONDecoder(parse_constant=no_constant).raw_decode(text.lstrip())[0]


class SerialBackwards(Harness):
    """Runs one call at a time, never retries, and shows results in reverse."""

    async def batch(self, entries):
        for entry in entries:
            await super().batch([entry])

    def retryable(self, tool, failure):
        return False

    def results(self, batch):
        ids = {entry.call.id for entry in batch}
        return super().results(batch[::-1] if len(ids) == len(batch) else batch)
