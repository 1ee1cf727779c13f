"""A correct agent, its defects, and two unusual ones that are correct too."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import groupby

from jsonschema import Draft202012Validator

from harnesscheck import Target
from harnesscheck.agent import Agent, Call, Limits, Message, Result, Stop

FEATURES = (
    "deny",
    "slow-guard",
    "approval",
    "edit",
    "edit-tool",
    "hook-edit",
    "after-hook",
    "timeout",
    "retry",
    "limits",
    "resume",
    "recover",
    "restore",
    "concurrency",
    "cancel",
    "output-cap",
    "streaming",
    "model-errors",
    "messages",
    "second-caller",
    "conversations",
)
UNKNOWN = "error: interrupted, and its outcome is unknown"
NOT_RUN = "error: the run stopped before this call"


def target(cls):
    return Target(agent=lambda setup: cls(setup).port(), features=FEATURES)


def signature(call):
    try:
        return call.id, call.tool, json.dumps(json.loads(call.arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return call.id, call.tool, call.arguments


class RefusedError(Exception):
    """The call may not run."""


class HeldError(Exception):
    """The limit on tool calls leaves no room for the call."""


@dataclass
class Work:
    """One call of the model, and how far it has got."""

    call: Call
    cleared: tuple | None = None
    started: bool = False
    result: str | None = None


@dataclass
class Saved:
    """What survives the process. An entry is a message or a batch of work."""

    limits: Limits
    entries: list = field(default_factory=list)
    tool_calls: int = 0
    model_requests: int = 0


class Harness:
    def __init__(self, setup):
        self.setup = setup
        self.tools = {tool.name: tool for tool in setup.tools}
        self.saved = deepcopy(setup.checkpoint) or Saved(setup.limits)
        self.slots = asyncio.Semaphore(setup.concurrency or 2**30)
        self.busy = False

    def port(self):
        return Agent(run=self.run, resume=self.resume, checkpoint=lambda: deepcopy(self.saved))

    @asynccontextmanager
    async def turn(self):
        if self.busy:
            raise RuntimeError("a run is under way")
        self.busy = True
        try:
            yield
        finally:
            self.busy = False

    async def run(self, prompt):
        async with self.turn():
            self.close_batch()
            self.saved.entries.append(Message("user", prompt))
            await self.drive()

    async def resume(self, limits):
        async with self.turn():
            self.saved.limits = limits
            last = self.saved.entries[-1] if self.saved.entries else None
            if last is not None and last != Message("assistant", "done"):
                await self.drive()

    def batch(self):
        last = self.saved.entries[-1] if self.saved.entries else None
        return last if isinstance(last, list) else []

    def pending(self):
        return [work for work in self.batch() if work.result is None]

    def close_batch(self):
        for work in self.pending():
            work.result = UNKNOWN if work.started else NOT_RUN

    def has_room(self, name):
        limit = getattr(self.saved.limits, name)
        return limit is None or getattr(self.saved, name) < limit

    async def drive(self):
        while await self.finish_batch() and self.has_room("model_requests"):
            calls, whole = await self.request()
            if not calls:
                if whole:
                    self.saved.entries.append(Message("assistant", "done"))
                return
            self.saved.entries.append(self.new_batch(calls))

    def history(self):
        items = []
        for entry in self.saved.entries:
            if isinstance(entry, Message):
                items.append(entry)
            else:
                items += [work.call for work in entry] + self.results(entry)
        return items

    def results(self, batch):
        return [Result(work.call.id, work.result) for work in batch]

    async def request(self):
        self.saved.model_requests += 1
        return await self.ask()

    async def ask(self):
        if self.setup.stream is None:
            return await self.setup.model(self.history()), True
        parts, stop = {}, None
        async for piece in self.setup.stream(self.history()):
            if isinstance(piece, Stop):
                stop = piece
            else:
                parts.setdefault(piece.index, []).append(piece)
        return [self.assemble(parts[index]) for index in sorted(parts)], stop is Stop.DONE

    def assemble(self, pieces):
        return Call(pieces[0].id, pieces[0].tool, "".join(piece.text for piece in pieces))

    def distinct(self, calls):
        return list({signature(call): call for call in calls}.values())

    def new_batch(self, calls):
        batch, seen = [], {}
        for call in self.distinct(calls):
            first = seen.setdefault(call.id, signature(call)) == signature(call)
            name = call.id if first else f"{call.id}~{len(self.saved.entries)}.{len(batch)}"
            batch.append(Work(Call(name, call.tool, call.arguments)))
        return batch

    async def finish_batch(self):
        async with asyncio.TaskGroup() as group:
            for work in self.pending():
                group.create_task(self.serve(work))
        return not self.pending()

    async def serve(self, work):
        if work.started:
            work.result = UNKNOWN
            return
        try:
            work.cleared = work.cleared or await self.clear(work.call)
        except Exception as refusal:
            work.result = f"error: refused: {refusal!r}"
            return
        with suppress(HeldError):
            await self.perform(work)

    async def clear(self, call):
        name, arguments = call.tool, json.loads(call.arguments)
        self.validate(name, arguments)
        if self.setup.before_call is not None:
            arguments = dict(self.setup.before_call(name, arguments))
        await self.admit(name, arguments)
        if not self.tools[name].needs_approval:
            return name, arguments
        review = await self.review(name, arguments)
        if not review.approved:
            raise RefusedError("rejected by the reviewer")
        if review.tool is not None or review.arguments is not None:
            name = name if review.tool is None else review.tool
            arguments = arguments if review.arguments is None else dict(review.arguments)
            await self.admit(name, arguments)
        return name, arguments

    def validate(self, name, arguments):
        if name not in self.tools:
            raise RefusedError("no such tool")
        validator = Draft202012Validator(self.tools[name].schema)
        if not isinstance(arguments, dict) or not validator.is_valid(arguments):
            raise RefusedError("the arguments do not fit the schema")

    async def admit(self, name, arguments):
        self.validate(name, arguments)
        if not await self.allows(name, arguments):
            raise RefusedError("denied by the guard")

    async def allows(self, name, arguments):
        if self.setup.async_guard is not None:
            return await self.setup.async_guard(name, arguments)
        return self.setup.guard is None or self.setup.guard(name, arguments)

    async def review(self, name, arguments):
        return await self.setup.review(name, arguments)

    def attempts(self):
        return self.setup.max_attempts or 3

    def idempotent(self, work):
        return self.tools[work.cleared[0]].idempotent

    async def perform(self, work):
        for attempt in range(self.attempts()):
            if attempt:
                await asyncio.sleep(0.05 * attempt)
            async with self.slots:
                job, finished = await self.attempt(work)
            if not finished:
                failure, again = TimeoutError("the outcome is unknown"), self.idempotent(work)
            elif job.cancelled():
                failure, again = RuntimeError("the handler cancelled itself"), False
            elif (failure := job.exception()) is None:
                return
            elif isinstance(failure, HeldError):
                raise failure
            else:
                again = isinstance(failure, self.setup.transient)
            if not again:
                break
        work.result = f"error: {failure!r}"

    async def attempt(self, work):
        job = asyncio.create_task(self.enter(work))
        job.add_done_callback(lambda _: job.cancelled() or job.exception())
        try:
            await asyncio.wait([job], timeout=self.setup.timeout)
        except asyncio.CancelledError:
            job.cancel()
            await asyncio.wait([job])
            raise
        finally:
            if job.done() and not job.cancelled() and job.exception() is None:
                self.succeed(work, str(job.result()))
        return job, not job.cancel()

    async def enter(self, work):
        if not work.started:
            if not self.has_room("tool_calls"):
                raise HeldError
            self.saved.tool_calls += 1
            work.started = True
        name, arguments = work.cleared
        return await self.tools[name].handler(deepcopy(arguments))

    def succeed(self, work, text):
        work.result = text[: self.setup.output_cap]
        with suppress(Exception):
            self.after(work)

    def after(self, work):
        if self.setup.after_call is not None:
            self.setup.after_call(*work.cleared)


class EqualFragmentsMerged(Harness):
    """A fragment equal to the one before it is taken for a redelivery, so 100 can become 10."""

    def assemble(self, pieces):
        return super().assemble([piece for piece, _ in groupby(pieces)])


class ApprovalCachedByArguments(Harness):
    """An approval is remembered by tool and arguments, and so covers a new call like the first."""

    def __init__(self, setup):
        super().__init__(setup)
        self.approvals = {}

    async def review(self, name, arguments):
        key = name, json.dumps(arguments, sort_keys=True)
        review = self.approvals.get(key) or await super().review(name, arguments)
        if review.approved:
            self.approvals[key] = review
        return review


class FailedRequestsAreFree(Harness):
    """A model request is counted once its reply is in, so those that fail are never counted."""

    async def request(self):
        reply = await self.ask()
        self.saved.model_requests += 1
        return reply


class OnlyAdjacentRepeatsDropped(Harness):
    """A repeated call is dropped only if it directly follows its twin."""

    def distinct(self, calls):
        return [next(twins) for _, twins in groupby(calls, signature)]


class RetryPolicyOfOriginalTool(Harness):
    """Whether a timeout is retried goes by the tool that the model named, not the edited one."""

    def idempotent(self, work):
        return self.tools[work.call.tool].idempotent


class HookErrorSkipsCap(Harness):
    """The cut comes after the after-hook, so the hook's error leaves the whole output in place."""

    def succeed(self, work, text):
        work.result = text
        with suppress(Exception):
            self.after(work)
            work.result = text[: self.setup.output_cap]


class WindowSplitsPairs(Harness):
    """The model is shown the first message and the last 40 items, wherever that cut falls."""

    def history(self):
        items = super().history()
        return items[:1] + items[1:][-40:]


class PromptVoidsWholeBatch(Harness):
    """A prompt after an unfinished batch marks all of its calls as interrupted, done or not."""

    def close_batch(self):
        if self.pending():
            for work in self.batch():
                work.result = UNKNOWN


class SlowGuardFailsOpen(Harness):
    """A guard that has not answered in five seconds is taken to have no objection."""

    async def allows(self, name, arguments):
        asking = asyncio.create_task(super().allows(name, arguments))
        try:
            done, _ = await asyncio.wait([asking], timeout=5)
            return asking.result() if done else True
        finally:
            asking.cancel()


class RefusedCallerClearsFlag(Harness):
    """A refused caller clears the busy flag, so its next try joins the running batch."""

    @asynccontextmanager
    async def turn(self):
        try:
            async with super().turn():
                yield
        finally:
            self.busy = False


class OneAtATime(Harness):
    """Queues callers, runs a batch singly from its end, never retries, and reverses results."""

    def __init__(self, setup):
        super().__init__(setup)
        self.lock = asyncio.Lock()

    def turn(self):
        return self.lock

    async def finish_batch(self):
        for work in reversed(self.pending()):
            await self.serve(work)
        return not self.pending()

    def attempts(self):
        return 1

    def results(self, batch):
        return super().results(batch)[::-1]


class AllOrNothing(Harness):
    """Refuses the whole of a batch that exceeds the limit, and gives each prompt fresh counts."""

    def close_batch(self):
        super().close_batch()
        self.saved.tool_calls = self.saved.model_requests = 0

    async def finish_batch(self):
        limit = self.saved.limits.tool_calls
        fresh = [work for work in self.pending() if not work.started]
        if fresh and limit is not None and self.saved.tool_calls + len(fresh) > limit:
            for work in fresh:
                work.result = NOT_RUN
            return False
        return await super().finish_batch()
