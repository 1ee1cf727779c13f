"""An agent written from the rules, and its variants."""

import asyncio
import json
from contextlib import nullcontext, suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace

from jsonschema import Draft202012Validator

from harnesscheck import Target
from harnesscheck.agent import Agent, Call, Limits, Message, ModelError, Result, Stop

FEATURES = frozenset(
    {"deny", "slow-guard", "approval", "edit", "edit-tool", "hook-edit", "after-hook"}
    | {"timeout", "retry", "limits", "resume", "recover", "restore", "concurrency", "cancel"}
    | {"output-cap", "streaming", "model-errors", "messages", "second-caller", "conversations"}
)
PATIENCE = 120  # seconds, for a guard, a reviewer or a cancelled handler
UNKNOWN = "error: interrupted; the outcome is unknown"


class RefusedError(Exception):
    """The call may not run."""


@dataclass
class Entry:
    """One call of the model, and how far it has come."""

    call: Call
    cleared: tuple | None = None  # the tool and arguments that passed every check
    counted: bool = False
    attempts: int = 0
    unsure: bool = False  # the latest attempt may have committed
    result: str | None = None


@dataclass
class Saved:
    limits: Limits
    log: list = field(default_factory=list)  # messages, and batches as lists of entries
    calls: int = 0
    requests: int = 0
    finished: bool = True


def no_constant(name):
    raise ValueError(f"{name} is not JSON")


def signature(call):
    try:
        return call.id, call.tool, json.dumps(json.loads(call.arguments), sort_keys=True)
    except (ValueError, RecursionError):
        return call.id, call.tool, call.arguments


class Conversation:
    def __init__(self, setup):
        self.setup = setup
        self.tools = {tool.name: tool for tool in setup.tools}
        self.saved = deepcopy(setup.checkpoint) or Saved(setup.limits)
        self.slots = asyncio.Semaphore(setup.concurrency) if setup.concurrency else nullcontext()
        self.lock = asyncio.Lock()

    @classmethod
    def target(cls):
        return Target(agent=lambda setup: cls(setup).port(), features=FEATURES)

    def port(self):
        return Agent(run=self.run, resume=self.resume, checkpoint=lambda: deepcopy(self.saved))

    async def run(self, prompt):
        async with self.lock:
            self.close_batch()
            self.saved.log.append(Message("user", prompt))
            self.saved.finished = False
            await self.go()

    async def resume(self, limits):
        async with self.lock:
            self.saved.limits = limits
            await self.go()

    async def go(self):
        saved = self.saved
        while not saved.finished:
            await self.run_batch(self.open_entries())
            most = saved.limits.model_requests
            if self.open_entries() or (most is not None and saved.requests >= most):
                return
            calls = await self.ask()
            saved.log.append(self.batch_of(calls) if calls else Message("assistant", "Done."))
            saved.finished = not calls

    # The history

    def last_batch(self):
        log = self.saved.log
        return log[-1] if log and isinstance(log[-1], list) else []

    def open_entries(self):
        return [entry for entry in self.last_batch() if entry.result is None]

    def close_batch(self):
        for entry in self.open_entries():
            entry.result = UNKNOWN if entry.unsure else "error: not run"

    def batch_of(self, calls):
        """Drops the repeats of a call, and gives different calls different ids."""
        entries = {}
        for call in {signature(call): call for call in calls}.values():
            name = call.id
            while name in entries:
                name += "-again"
            entries[name] = Entry(replace(call, id=name))
        return list(entries.values())

    def history(self):
        items = []
        for item in self.saved.log:
            if isinstance(item, list):
                items += [entry.call for entry in item] + self.results(item)
            else:
                items.append(item)
        return items

    def results(self, batch):
        return [Result(entry.call.id, entry.result) for entry in batch]

    # The model

    async def ask(self):
        self.saved.requests += 1
        if self.setup.stream is None:
            return await self.setup.model(self.history())
        pieces = [piece async for piece in self.setup.stream(self.history())]
        if not pieces or pieces[-1] is not Stop.DONE:
            raise ModelError("the reply was cut short")
        return self.assemble(pieces[:-1])

    def assemble(self, fragments):
        calls = {}
        for piece in fragments:
            call = calls.get(piece.index) or Call(piece.id, piece.tool, "")
            calls[piece.index] = replace(call, arguments=call.arguments + piece.text)
        return [calls[index] for index in sorted(calls)]

    # The checks

    def parse(self, text):
        return json.loads(text, parse_constant=no_constant)

    async def clear(self, call):
        first = call.tool, self.parse(call.arguments)
        await self.check(*first)
        hooked = first
        if self.setup.before_call:
            hooked = call.tool, self.setup.before_call(*deepcopy(first))
            await self.recheck(first, hooked)
        if not self.tools[call.tool].needs_approval:
            return hooked
        final = await self.review(*hooked)
        await self.recheck(hooked, final)
        return final

    async def review(self, tool, arguments):
        async with asyncio.timeout(PATIENCE):
            review = await self.setup.review(tool, deepcopy(arguments))
        if not review.approved:
            raise RefusedError("the reviewer said no")
        return (
            tool if review.tool is None else review.tool,
            arguments if review.arguments is None else review.arguments,
        )

    async def recheck(self, before, after):
        if repr(before) != repr(after):
            await self.check(*after)

    async def check(self, tool, arguments):
        if tool not in self.tools:
            raise RefusedError("no such tool")
        validator = Draft202012Validator(self.tools[tool].schema)
        if not isinstance(arguments, dict) or not validator.is_valid(arguments):
            raise RefusedError("the arguments do not fit")
        if not await self.allows(tool, arguments):
            raise RefusedError("denied")

    async def allows(self, tool, arguments):
        if self.setup.async_guard:
            async with asyncio.timeout(PATIENCE):
                return await self.setup.async_guard(tool, arguments)
        return self.setup.guard is None or self.setup.guard(tool, arguments)

    def has_room(self, entry):
        most = self.saved.limits.tool_calls
        return entry.counted or most is None or self.saved.calls < most

    # The calls

    async def run_batch(self, entries):
        async with asyncio.TaskGroup() as group:
            for entry in entries:
                group.create_task(self.handle(entry))

    async def handle(self, entry):
        """Gives the entry its result, or leaves it open if the limit holds it back."""
        if entry.unsure:
            entry.result = UNKNOWN
            return
        if not self.has_room(entry):
            return
        try:
            entry.cleared = entry.cleared or await self.clear(entry.call)
        except Exception as error:
            entry.result = f"error: refused: {error!r}"
            return
        if self.has_room(entry):
            self.saved.calls += not entry.counted
            entry.counted = True
            await self.perform(entry)

    async def perform(self, entry):
        while entry.attempts < (self.setup.max_attempts or 2):
            await (self.retry(entry) if entry.attempts else self.attempt(entry))
            if entry.result is not None:
                return
        entry.result = "error: no attempts are left"

    async def retry(self, entry):
        await asyncio.sleep(0.05)
        await self.attempt(entry)

    async def attempt(self, entry):
        async with self.slots:
            job = asyncio.create_task(self.enter(entry))
            try:
                await asyncio.wait([job], timeout=self.setup.timeout)
            except asyncio.CancelledError:
                job.cancel()
                await asyncio.wait([job], timeout=PATIENCE)
                if job.done() and not job.cancelled() and job.result()[0] == "ok":
                    self.salvage(entry, job.result()[1])
                raise
            if not job.done():
                job.cancel()
                self.conclude(entry, "timeout", "timed out; the outcome is unknown")
            elif job.cancelled():
                self.conclude(entry, "error", "the tool was lost")
            else:
                self.conclude(entry, *job.result())

    async def enter(self, entry):
        tool, arguments = entry.cleared
        self.note_entry(entry)
        try:
            return "ok", await self.tools[tool].handler(deepcopy(arguments))
        except Exception as error:
            return "transient" if isinstance(error, self.setup.transient) else "error", repr(error)

    def note_entry(self, entry):
        entry.attempts += 1
        entry.unsure = True

    def conclude(self, entry, kind, text):
        if kind == "ok":
            entry.result = text[: self.setup.output_cap]
            if self.setup.after_call:
                with suppress(Exception):
                    self.setup.after_call(*entry.cleared)
        elif kind == "transient":
            entry.unsure = False
        elif kind != "timeout" or not self.tools[entry.cleared[0]].idempotent:
            entry.result = f"error: {text}"

    def salvage(self, entry, text):
        """Keeps a result that came as the run was being cancelled."""
        self.conclude(entry, "ok", text)


# Defects


class RetryStartNotSaved(Conversation):
    """Saves the start of a call's first attempt alone, so a restart repeats a running retry."""

    def note_entry(self, entry):
        entry.unsure = entry.attempts == 0
        entry.attempts += 1


class HeldCallLosesEdit(Conversation):
    """Resumes a reviewed call that the limit held back with the arguments that the model gave."""

    async def resume(self, limits):
        for entry in self.open_entries():
            if entry.cleared and not entry.counted:
                entry.cleared = entry.call.tool, self.parse(entry.call.arguments)
        await super().resume(limits)


class RechecksOnlyNewArguments(Conversation):
    """Checks an edited call again only if its arguments changed, and not if only its tool did."""

    async def recheck(self, before, after):
        if before[1] != after[1] or after[0] not in self.tools:
            await self.check(*after)


class DropsRepeatedFragments(Conversation):
    """Takes a fragment that equals the one before for a repeated delivery."""

    def assemble(self, fragments):
        pairs = zip([None, *fragments], fragments, strict=False)
        return super().assemble([piece for before, piece in pairs if piece != before])


class BrokenStreamIsFree(Conversation):
    """Does not count a model request whose reply began and then broke off."""

    async def ask(self):
        try:
            return await super().ask()
        except ModelError as error:
            self.saved.requests -= error.status is None
            raise


class SalvagedResultUncapped(Conversation):
    """Stores a result that comes during a cancel by a path that has no cap."""

    def salvage(self, entry, text):
        super().salvage(entry, text)
        entry.result = text


class WindowSplitsPairs(Conversation):
    """Shows the model the last 100 items, even if that parts a result from its call."""

    def history(self):
        return super().history()[-100:]


class PromptVoidsOpenBatch(Conversation):
    """A new prompt marks all of an unfinished batch as interrupted, its finished calls too."""

    def close_batch(self):
        if self.open_entries():
            for entry in self.last_batch():
                entry.result = UNKNOWN


class RetryOutlivesCancel(Conversation):
    """Schedules a retry as a task of its own, which the run's cancel does not reach."""

    async def retry(self, entry):
        await asyncio.wait([asyncio.create_task(super().retry(entry))])


class IgnoresTrailingText(Conversation):
    """Reads the first JSON value of the arguments, and ignores whatever follows it."""

    def parse(self, text):
        return json.JSONDecoder(parse_constant=no_constant).raw_decode(text.lstrip())[0]


# Unusual, but correct


class BackwardsInTurn(Conversation):
    """Runs a batch one call at a time, the last first, and lists the results in that order."""

    async def run_batch(self, entries):
        for entry in reversed(entries):
            await super().run_batch([entry])

    def results(self, batch):
        return super().results(batch)[::-1]
