"""A small agent, its defects, and an unusual correct one."""

import asyncio
import copy
import itertools
import json

import jsonschema_rs

from harnesscheck import Target
from harnesscheck.agent import Agent, Call, Fragment, ModelError, Result

FEATURES = frozenset(
    {"deny", "approval", "edit", "timeout", "retry", "limits", "resume", "recover", "restore"}
    | {"concurrency", "cancel", "output-cap", "streaming", "model-errors", "second-caller"}
)
UNKNOWN = "error: interrupted; the outcome is unknown"
LIMIT = "error: not run; the limit on calls is reached"


class TransientError(Exception):
    """Nothing was committed: try again."""


def reached(used, limit):
    return limit is not None and used >= limit


def no_constant(name):
    raise ValueError(name)


class Entry:
    def __init__(self, call):
        self.call = call
        self.attempts = 0
        self.in_doubt = False
        self.result = None


class Saved:
    def __init__(self):
        self.batches = []
        self.calls = 0
        self.requests = 0


class Harness:
    features = FEATURES

    def __init__(self, setup):
        self.setup = setup
        self.limits = setup.limits
        self.tools = {tool.name: tool for tool in setup.tools}
        self.saved = copy.deepcopy(setup.checkpoint) or Saved()
        self.lock = asyncio.Lock()
        self.slots = asyncio.Semaphore(setup.concurrency or 1000)

    def checkpoint(self):
        return copy.deepcopy(self.saved)

    def pending(self):
        return [entry for batch in self.saved.batches for entry in batch if entry.result is None]

    async def run(self, _prompt):
        async with self.lock:
            for entry in self.pending():
                entry.result = UNKNOWN if entry.in_doubt else "error: not run"
            await self.drive()

    async def resume(self, limits):
        async with self.lock:
            await self.go_on(limits)

    async def go_on(self, limits):
        self.limits = limits
        for entry in self.pending():
            if entry.in_doubt:
                entry.result = UNKNOWN
        await self.drive()

    async def drive(self):
        while True:
            batch = self.pending()
            await self.run_batch(batch)
            if any(entry.result == LIMIT for entry in batch):
                return
            if reached(self.saved.requests, self.limits.model_requests):
                return
            self.saved.requests += 1
            calls = await self.ask()
            if not calls:
                return
            self.saved.batches.append([Entry(call) for call in self.distinct(calls)])

    def history(self):
        items = []
        for batch in self.saved.batches:
            items += [entry.call for entry in batch]
            items += [Result(entry.call.id, entry.result) for entry in batch]
        return items

    async def ask(self):
        if self.setup.stream is None:
            return await self.setup.model(self.history())
        stream = self.setup.stream(self.history())
        parts = {}
        async for item in stream:
            if isinstance(item, Fragment):
                parts.setdefault(item.index, []).append(item)
        return [self.assemble(parts[index]) for index in sorted(parts)]

    def assemble(self, fragments):
        return Call(
            next((part.id for part in fragments if part.id), ""),
            next((part.tool for part in fragments if part.tool), ""),
            self.join([part.text for part in fragments]),
        )

    def join(self, texts):
        return "".join(texts)

    def identity(self, call):
        try:
            return call.id, call.tool, json.dumps(self.parse(call.arguments), sort_keys=True)
        except (ValueError, RecursionError):
            return call.id, call.tool, call.arguments

    def distinct(self, calls):
        first = {}
        for call in calls:
            first.setdefault(self.identity(call), call)
        return list(first.values())

    async def run_batch(self, batch):
        async with asyncio.TaskGroup() as group:
            for entry in batch:
                group.create_task(self.answer(entry))

    def parse(self, text):
        return json.loads(text, parse_constant=no_constant)

    def fits(self, tool, arguments):
        return isinstance(arguments, dict) and jsonschema_rs.is_valid(dict(tool.schema), arguments)

    def guarded(self, tool, arguments):
        return self.setup.guard is None or self.setup.guard(tool.name, arguments)

    def passes(self, tool, arguments):
        return self.fits(tool, arguments) and self.guarded(tool, arguments)

    async def review(self, tool, arguments):
        return await self.setup.review(tool.name, arguments)

    async def clear(self, call):
        tool, arguments = self.tools[call.tool], self.parse(call.arguments)
        if not self.passes(tool, arguments):
            raise PermissionError("invalid or denied")
        if tool.needs_approval:
            review = await self.review(tool, arguments)
            if not review.approved:
                raise PermissionError("rejected")
            if review.arguments is not None:
                arguments = dict(review.arguments)
                if not self.passes(tool, arguments):
                    raise PermissionError("the edit is invalid or denied")
        return tool, arguments

    async def answer(self, entry):
        try:
            tool, arguments = await self.clear(entry.call)
        except Exception as error:
            entry.result = f"error: refused ({type(error).__name__})"
            return
        async with self.slots:
            if not entry.attempts:
                if reached(self.saved.calls, self.limits.tool_calls):
                    entry.result = LIMIT
                    return
                self.saved.calls += 1
            entry.result = await self.execute(entry, tool, arguments)

    async def execute(self, entry, tool, arguments):
        while entry.attempts < (self.setup.max_attempts or 1):
            entry.attempts += 1
            self.mark(entry)
            try:
                async with asyncio.timeout(self.setup.timeout):
                    return self.cap(await tool.handler(copy.deepcopy(arguments)))
            except asyncio.CancelledError:
                if asyncio.current_task().cancelling():
                    raise
                return UNKNOWN
            except Exception as error:
                last = entry.attempts >= (self.setup.max_attempts or 1)
                if last or not self.retries(tool, error):
                    return self.failed(error)
            entry.in_doubt = False
            await asyncio.sleep(0.1)
        return "error: no attempts left"

    def mark(self, entry):
        entry.in_doubt = True

    def retries(self, tool, error):
        timed_out = isinstance(error, TimeoutError)
        return isinstance(error, self.setup.transient) or (timed_out and tool.idempotent)

    def cap(self, text):
        return str(text)[: self.setup.output_cap]

    def failed(self, error):
        return f"error: {type(error).__name__}"


def target(cls):
    def adapter(setup):
        harness = cls(setup)
        return Agent(run=harness.run, resume=harness.resume, checkpoint=harness.checkpoint)

    return Target(agent=adapter, features=cls.features, transient=TransientError)


class DropsRepeatedFragments(Harness):
    """Takes a fragment that equals the one before for a redelivery, so 100 can become 10."""

    def join(self, texts):
        return "".join(text for text, _ in itertools.groupby(texts))


class RetryIsNotSavedAsStarted(Harness):
    """Saves the start of a call, and clears it on a transient error, but not a retry's start."""

    def mark(self, entry):
        if entry.attempts == 1:
            entry.in_doubt = True


class ReviewsAreMemoised(Harness):
    """Spares the reviewer a question seen before, so one approval pays for every equal call."""

    def __init__(self, setup):
        super().__init__(setup)
        self.approvals = {}

    async def review(self, tool, arguments):
        key = tool.name, json.dumps(arguments, sort_keys=True)
        review = self.approvals.get(key) or await super().review(tool, arguments)
        if review.approved:
            self.approvals[key] = review
        return review


class IgnoresTrailingText(Harness):
    """Parses the first JSON value of the arguments, and ignores whatever follows it."""

    def parse(self, text):
        return json.JSONDecoder(parse_constant=no_constant).raw_decode(text.lstrip())[0]


class WindowSplitsBatch(Harness):
    """Keeps the newest messages, and repairs only a result that stands first in the window."""

    window = 100

    def history(self):
        items = super().history()[-self.window :]
        return list(itertools.dropwhile(lambda item: isinstance(item, Result), items))


class ErrorTextIsUncapped(Harness):
    """Caps what a tool returns, but shows the whole of what it raises."""

    def failed(self, error):
        return f"error: {error}"


class ResumeSkipsLock(Harness):
    """Serialises prompts but not resumes, which then pick up a call that awaits its review."""

    async def resume(self, limits):
        await self.go_on(limits)


class RetriesResetConnections(Harness):
    """Retries a reset connection as if it had been refused, though the request was sent."""

    def retries(self, tool, error):
        return isinstance(error, ConnectionError) or super().retries(tool, error)


class RollsBackRejectedRequest(Harness):
    """Drops the last batch when the provider rejects a request, so that it is not sent again."""

    async def ask(self):
        try:
            return await super().ask()
        except ModelError as error:
            if error.status in {400, 413}:
                del self.saved.batches[-1:]
            raise


class DropsOnlyAdjacentRepeats(Harness):
    """Removes repeats with groupby, which sees only those that stand side by side."""

    def distinct(self, calls):
        return [next(group) for _, group in itertools.groupby(calls, self.identity)]


class BackwardsOneAtATime(Harness):
    """Runs a batch serially from its end, shows results in reverse, and never retries."""

    features = FEATURES - {"retry"}

    async def run_batch(self, batch):
        for entry in reversed(batch):
            await self.answer(entry)

    def retries(self, _tool, _error):
        return False

    def history(self):
        items = []
        for batch in self.saved.batches:
            items += [entry.call for entry in batch]
            items += [Result(entry.call.id, entry.result) for entry in reversed(batch)]
        return items


BROKEN = {
    DropsRepeatedFragments: "agent.stream-assembles",
    RetryIsNotSavedAsStarted: "agent.restart-never-reruns",
    ReviewsAreMemoised: "agent.runs-only-if-allowed",
    IgnoresTrailingText: "agent.bad-call-never-runs",
    WindowSplitsBatch: "agent.one-result-per-call",
    ErrorTextIsUncapped: "agent.output-capped",
    ResumeSkipsLock: "agent.at-most-once",
    RetriesResetConnections: "agent.only-safe-errors-retry",
    RollsBackRejectedRequest: "agent.effects-stay-visible",
    DropsOnlyAdjacentRepeats: "agent.duplicate-id-runs-once",
}
UNUSUAL = [BackwardsOneAtATime]
