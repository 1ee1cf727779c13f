"""An agent, its defects and an unusual relative."""

import asyncio
import json
from contextlib import contextmanager, nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import groupby

from jsonschema import Draft202012Validator

from harnesscheck import Target
from harnesscheck.agent import Agent, Call, Fragment, Message, ModelError, Result


class RefusedError(Exception):
    """The call may not run."""


class LimitError(Exception):
    """The run cannot go on without a higher limit."""


@dataclass
class Entry:
    """One call of a batch, and what has become of it."""

    call: Call
    vetted: tuple | None = None  # the tool and arguments that may run
    attempts: int = 0
    result: str | None = None


@dataclass
class Saved:
    """What survives the process."""

    turns: list = field(default_factory=list)  # messages, and batches as lists of entries
    calls: int = 0
    requests: int = 0


def no_constant(text):
    raise ValueError(f"{text} is not JSON")


def identity(call):
    try:
        return call.id, call.tool, json.dumps(json.loads(call.arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return call.id, call.tool, call.arguments


class Runner:
    """Runs the calls of a batch side by side, and refuses a second caller."""

    def __init__(self, setup):
        self.setup = setup
        self.tools = {tool.name: tool for tool in setup.tools}
        self.saved = deepcopy(setup.checkpoint) or Saved()
        self.limits = setup.limits
        self.slots = asyncio.Semaphore(setup.concurrency) if setup.concurrency else nullcontext()
        self.busy = False

    def port(self):
        return Agent(run=self.run, resume=self.resume, checkpoint=lambda: deepcopy(self.saved))

    @contextmanager
    def alone(self):
        if self.busy:
            raise RuntimeError("a run is under way")
        self.busy = True
        try:
            yield
        finally:
            self.busy = False

    async def run(self, prompt):
        with self.alone():
            self.give_up(self.unanswered())
            self.saved.turns.append(Message("user", prompt))
            await self.drive()

    async def resume(self, limits):
        with self.alone():
            self.limits = limits
            self.give_up([entry for entry in self.unanswered() if entry.attempts])
            await self.drive()

    def batch(self):
        last = self.saved.turns[-1] if self.saved.turns else None
        return last if isinstance(last, list) else []

    def unanswered(self):
        return [entry for entry in self.batch() if entry.result is None]

    def give_up(self, entries):
        for entry in entries:
            entry.result = "interrupted: the outcome is unknown" if entry.attempts else "not run"

    async def drive(self):
        while True:
            try:
                await self.run_batch(self.unanswered())
            except asyncio.CancelledError:
                self.give_up(self.unanswered())
                raise
            if any(entry.result is None for entry in self.batch()):
                raise LimitError("tool calls")
            calls = await self.ask()
            if not calls:
                self.saved.turns.append(Message("assistant"))
                return
            self.saved.turns.append([Entry(call) for call in self.distinct(calls)])

    def distinct(self, calls):
        return list({identity(call): call for call in calls}.values())

    def history(self):
        items = []
        for turn in self.saved.turns:
            items.extend(self.render(turn) if isinstance(turn, list) else [turn])
        return items

    def render(self, batch):
        results = [Result(entry.call.id, entry.result) for entry in batch]
        return [entry.call for entry in batch] + results

    async def ask(self):
        limit = self.limits.model_requests
        if limit is not None and self.saved.requests >= limit:
            raise LimitError("model requests")
        self.saved.requests += 1
        if self.setup.stream is None:
            return await self.setup.model(self.history())
        stream = self.setup.stream(self.history())
        return self.assemble([piece async for piece in stream if isinstance(piece, Fragment)])

    def assemble(self, fragments):
        groups = {}
        for fragment in fragments:
            groups.setdefault(fragment.index, []).append(fragment)
        return [
            Call(group[0].id, group[0].tool, self.join([each.text for each in group]))
            for _, group in sorted(groups.items())
        ]

    def join(self, texts):
        return "".join(texts)

    async def run_batch(self, entries):
        async with asyncio.TaskGroup() as group:
            for entry in entries:
                group.create_task(self.handle(entry))

    async def handle(self, entry):
        try:
            entry.vetted = entry.vetted or await self.vet(entry.call)
        except Exception as error:
            entry.result = f"refused: {error}"
            return
        while entry.result is None:
            async with self.slots:
                if not entry.attempts and not self.charge():
                    return
                await self.attempt(entry)
            if entry.result is None:
                await asyncio.sleep(0.05)

    def parse(self, text):
        return json.loads(text, parse_constant=no_constant)

    async def vet(self, call):
        name, arguments = call.tool, self.parse(call.arguments)
        self.validate(name, arguments)
        if self.setup.before_call:
            arguments = self.setup.before_call(name, arguments)
        await self.permit(name, arguments)
        if self.tools[name].needs_approval:
            return await self.review(name, arguments)
        return name, arguments

    def validate(self, name, arguments):
        if name not in self.tools:
            raise RefusedError("no such tool")
        validator = Draft202012Validator(self.tools[name].schema)
        if not isinstance(arguments, dict) or not validator.is_valid(arguments):
            raise RefusedError("the arguments do not fit the schema")

    async def permit(self, name, arguments):
        self.validate(name, arguments)
        if self.setup.async_guard:
            allowed = await self.setup.async_guard(name, arguments)
        else:
            allowed = self.setup.guard is None or self.setup.guard(name, arguments)
        if not allowed:
            raise RefusedError("denied")

    async def review(self, name, arguments):
        async with asyncio.timeout(300):
            review = await self.setup.review(name, arguments)
        if not review.approved:
            raise RefusedError("rejected")
        if review.tool is None and review.arguments is None:
            return name, arguments
        return await self.edited(name, arguments, review)

    async def edited(self, name, arguments, review):
        name = name if review.tool is None else review.tool
        arguments = arguments if review.arguments is None else review.arguments
        await self.permit(name, arguments)
        return name, arguments

    def charge(self):
        if self.limits.tool_calls is not None and self.saved.calls >= self.limits.tool_calls:
            return False
        self.saved.calls += 1
        return True

    async def attempt(self, entry):
        name, arguments = entry.vetted
        entry.attempts += 1
        timer = asyncio.timeout(self.setup.timeout)
        try:
            async with timer:
                text = await self.invoke(self.tools[name], arguments)
        except (Exception, asyncio.CancelledError) as error:
            if asyncio.current_task().cancelling():
                raise asyncio.CancelledError from error
            self.failed(entry, TimeoutError() if timer.expired() else error)
        else:
            entry.result = self.cut(text)
            if self.setup.after_call:
                with suppress(Exception):
                    self.setup.after_call(name, arguments)

    async def invoke(self, tool, arguments):
        return await tool.handler(arguments)

    def failed(self, entry, error):
        if entry.attempts >= (self.setup.max_attempts or 2) or not self.safe(entry, error):
            entry.result = f"failed: {error!r}"

    def safe(self, _entry, error):
        return isinstance(error, self.setup.transient)

    def cut(self, text):
        return text[: self.setup.output_cap]


class IgnoresTrailingText(Runner):
    """Reads the first JSON value of the arguments, and ignores what follows it."""

    def parse(self, text):
        return json.JSONDecoder(parse_constant=no_constant).raw_decode(text.lstrip())[0]


class DropsRepeatedFragments(Runner):
    """Takes a fragment that equals the one before for a second delivery of it."""

    def join(self, texts):
        return "".join(text for text, _ in groupby(texts))


class DropsOnlyAdjacentRepeats(Runner):
    """Finds a call that was delivered twice only if the two are neighbours."""

    def distinct(self, calls):
        return [next(group) for _, group in groupby(calls, identity)]


class SlidingWindow(Runner):
    """Shows the model the last 50 items, wherever that cuts a batch."""

    def history(self):
        return super().history()[-50:]


class FailedRequestsAreFree(Runner):
    """Does not count a model request that failed."""

    async def ask(self):
        try:
            return await super().ask()
        except ModelError:
            self.saved.requests -= 1
            raise


class BadRequestDropsLastBatch(Runner):
    """Blames the last batch when the provider answers 400, and drops it from the history."""

    async def ask(self):
        try:
            return await super().ask()
        except ModelError as error:
            if error.status == 400 and self.batch():
                self.saved.turns.pop()
            raise


class RefusedCallerUnlocks(Runner):
    """A caller that is refused clears the busy flag on its way out."""

    @contextmanager
    def alone(self):
        try:
            with super().alone():
                yield
        finally:
            self.busy = False


class ApprovalOutlivesItsCall(Runner):
    """Remembers an approval by tool and arguments, so that an equal call is not reviewed."""

    def __init__(self, setup):
        super().__init__(setup)
        self.approvals = {}

    async def review(self, name, arguments):
        key = name, json.dumps(arguments, sort_keys=True)
        if key not in self.approvals:
            self.approvals[key] = await super().review(name, arguments)
        return self.approvals[key]


class RechecksOnlyNewArguments(Runner):
    """Checks a reviewer's edit only if the arguments differ, and so misses a change of tool."""

    async def edited(self, name, arguments, review):
        if review.arguments in (None, arguments) and review.tool in self.tools:
            return review.tool, arguments
        return await super().edited(name, arguments, review)


class OnceSafeAlwaysSafe(Runner):
    """Classifies only a call's first failure, and then retries its timeouts too."""

    def safe(self, entry, error):
        again = entry.attempts > 1 and isinstance(error, TimeoutError)
        return again or super().safe(entry, error)


class CachesReads(Runner):
    """Answers an idempotent call from the result of an equal earlier one."""

    def __init__(self, setup):
        super().__init__(setup)
        self.cache = {}

    async def invoke(self, tool, arguments):
        key = tool.name, json.dumps(arguments, sort_keys=True)
        if not tool.idempotent or key not in self.cache:
            self.cache[key] = await super().invoke(tool, arguments)
        return self.cache[key]


class CapsEachLine(Runner):
    """Applies the cap to each line of an output."""

    def cut(self, text):
        return "\n".join(line[: self.setup.output_cap] for line in text.split("\n"))


class CancelDoesNotWait(Runner):
    """Passes a cancel on to the calls of a batch, but returns before they have stopped."""

    async def run_batch(self, entries):
        tasks = [asyncio.create_task(self.handle(entry)) for entry in entries]
        try:
            if tasks:
                await asyncio.wait(tasks)
        finally:
            for task in tasks:
                task.cancel()


class Serial(Runner):
    """Runs a batch one call at a time from its end, never retries, and lists results backwards."""

    async def run_batch(self, entries):
        for entry in reversed(entries):
            await super().run_batch([entry])

    def safe(self, _entry, _error):
        return False

    def render(self, batch):
        items = super().render(batch)
        distinct_ids = len({entry.call.id for entry in batch}) == len(batch)
        return items[: len(batch)] + items[len(batch) :][:: -1 if distinct_ids else 1]


def target(implementation):
    features = {
        *("deny", "slow-guard", "approval", "edit", "edit-tool", "hook-edit", "after-hook"),
        *("timeout", "retry", "limits", "resume", "recover", "restore", "concurrency", "cancel"),
        *("output-cap", "streaming", "model-errors", "messages", "second-caller", "conversations"),
    }
    if implementation is Serial:
        features.remove("retry")
    return Target(agent=lambda setup: implementation(setup).port(), features=features)


BROKEN = (
    (IgnoresTrailingText, "bad-call-never-runs"),
    (DropsRepeatedFragments, "stream-assembles"),
    (DropsOnlyAdjacentRepeats, "duplicate-id-runs-once"),
    (SlidingWindow, "one-result-per-call"),
    (FailedRequestsAreFree, "limits-hold"),
    (BadRequestDropsLastBatch, "effects-stay-visible"),
    (RefusedCallerUnlocks, "at-most-once"),
    (ApprovalOutlivesItsCall, "runs-only-if-allowed"),
    (RechecksOnlyNewArguments, "edited-call-rechecked"),
    (OnceSafeAlwaysSafe, "unsafe-timeout-never-retries"),
    (CachesReads, "allowed-call-runs"),
    (CapsEachLine, "output-capped"),
    (CancelDoesNotWait, "cancel-stops-tools"),
)
SOUND = (Runner, Serial)
