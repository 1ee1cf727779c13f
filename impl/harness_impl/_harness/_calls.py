"""The seam: it takes the calls that the loop requests through gates and dispatcher, and back."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import cast

from harness_impl import dispatch, gate
from harness_impl._harness._output import as_text
from harness_impl._harness._policy import Policy
from harness_impl._log import LogError, Writer, is_redacted
from harness_impl._log.progress import Progress, kind_of
from harness_impl.dispatch import Attempt, Dispatcher, Envelope, Error, Ok, Tool
from harness_impl.dispatch._decisions import should_retry
from harness_impl.dispatch._execution import UNKNOWN
from harness_impl.gate import ChainOutcome, GateChain
from harness_impl.gate._tokens import cut
from harness_impl.loop import Call, Loop, Outcome
from harness_spec import Json, JsonObject
from harness_spec._json import copy_json

_IN_DOUBT = f"; {UNKNOWN}"


@dataclass(slots=True)
class _Open:
    call: Call
    verdict: ChainOutcome
    progress: Progress
    answer: asyncio.Future[Envelope] | None = None


class Calls:
    def __init__(
        self,
        tools: Sequence[Tool],
        policy: Policy,
        count: Callable[[str], int],
        writer: Writer | None,
        loop: Loop,
        chain: GateChain,
    ) -> None:
        self.dispatcher = Dispatcher(
            tools,
            max_attempts=policy.max_attempts,
            concurrency=policy.concurrency,
            timeout=policy.timeout,
            observer=self,
        )
        self.chain = chain
        self.session = ""
        self.progress: dict[str, Progress] = {}  # of the calls not yet answered, by id
        self.riders: JsonObject = {}  # fields for the line of the result being recorded
        self._idempotent = {tool.name for tool in tools if tool.idempotent}
        self._max_attempts = policy.max_attempts
        self._count = count
        self._writer = writer
        self._loop = loop
        self._open: dict[str, _Open] = {}  # by key
        self._trouble: BaseException | None = None

    async def run(self, calls: Sequence[Call]) -> None:
        """Give each call exactly one outcome, each as soon as it has one."""
        turn = self._loop.used.turns
        self._open = {f"{self.session}/{call.id}": self._gate(call, turn) for call in calls}
        try:
            for key in list(self._open):
                self._begin(key, alone=len(calls) == 1)
            for key, entry in list(self._open.items()):
                if entry.answer is not None:
                    await entry.answer
                    self._settle(key)
        except BaseException:
            await self._abandon()
            raise
        if (trouble := self._trouble) is not None:
            self._trouble = None
            raise trouble

    def _gate(self, call: Call, turn: int) -> _Open:
        # A copy, so that no gate can alter what an earlier one has passed. Arguments that are no
        # object reach the gates too: a gate that trips over them has refused.
        asked = gate.Call(turn, call.tool, cast(JsonObject, copy_json(call.arguments)))
        progress = self.progress.setdefault(call.id, Progress())
        if progress.decisions is not None:
            return _Open(call, ChainOutcome(asked, progress.decisions), progress)
        verdict = self.chain.decide(asked)
        progress.decisions = verdict.decisions
        if self._writer is not None:
            decisions = [
                {"gate": d.gate, "allowed": d.allowed} | ({} if d.allowed else {"reason": d.reason})
                for d in verdict.decisions
            ]
            line = {"type": "gate.outcome", "call": call.id, "turn": turn, "decisions": decisions}
            self._writer.write(cast(JsonObject, line))
        return _Open(call, verdict, progress)

    def _begin(self, key: str, alone: bool) -> None:
        entry = self._open[key]
        call, progress = entry.call, entry.progress
        if denial := entry.verdict.denial:
            self._fail(key, "refused", f"refused by {denial.gate}: {denial.reason}")
            return
        if progress.live:
            self._attempt_failed(entry, "interrupted", "the process stopped")
        if progress.failure is not None and not self._goes_on(entry, progress.failure[0]):
            self._fail(key, *progress.failure)
            return
        if self._writer is not None and self._writer.redactor and is_redacted(call.arguments):
            # Its verdict is from before a restore, and was for the real arguments.
            self._fail(key, "cancelled", "the call was dropped: the log does not hold its secret")
            return
        request = dispatch.Call(call.tool, call.arguments, key=key, attempts_made=progress.attempts)
        entry.answer = self.dispatcher.submit(request)
        if not alone:  # its result must not wait, unlogged, for a slower call ahead of it
            entry.answer.add_done_callback(partial(self._settle, key))

    def _goes_on(self, entry: _Open, error: str) -> bool:
        idempotent, attempts = entry.call.tool in self._idempotent, entry.progress.attempts
        return should_retry(kind_of(error), idempotent, attempts, self._max_attempts)

    def _settle(self, key: str, _: object = None) -> None:
        """Record a call's envelope, once. It may run as a callback, so it keeps what it raises."""
        entry = self._open.get(key)
        if entry is None or entry.answer is None or entry.answer.cancelled():
            return
        try:
            match entry.answer.result():
                case Ok(result):
                    self._succeed(key, as_text(result))
                case Error() as error:
                    self._fail(key, error.kind.value, error.message)
        except Exception as error:
            self._trouble = self._trouble or error

    async def _abandon(self) -> None:
        """Stop every call, answer each, and wait until no handler is left running."""
        for entry in self._open.values():
            if entry.answer is not None:
                entry.answer.cancel()
        for key, entry in list(self._open.items()):
            if entry.answer is not None and entry.answer.cancelled():
                with suppress(Exception):  # a broken log says so again at its next use
                    self._fail(key, "cancelled", _cancelled(entry.progress))
            else:
                self._settle(key)
        self._trouble = None
        await self.dispatcher.drain()

    def _succeed(self, key: str, output: str) -> None:
        entry = self._open.pop(key)
        shown = self.chain.book(entry.verdict, output)
        if self._writer is not None and (row := shown.row) is not None:
            row_json: Json = {"turn": row.turn, "tool": row.tool, "tokens": row.tokens}
            self.riders = {"attempts": entry.progress.attempts, "row": row_json}
        self._record(Outcome(entry.call, shown.text))

    def _fail(self, key: str, error: str, message: str) -> None:
        entry = self._open.pop(key)
        self.riders = {"attempts": entry.progress.attempts}
        self._record(Outcome(entry.call, None, error, self._told(message, entry.progress)))

    def _record(self, outcome: Outcome) -> None:
        self._loop.record(outcome)
        del self.progress[outcome.call.id]

    def _told(self, message: str, progress: Progress) -> str:
        """The planner must hear of an unknown outcome, or it will simply ask again."""
        cap, end = self.chain.cap, _IN_DOUBT if progress.unknown else ""
        text = message.removesuffix(end)
        if self._count(text + end) <= cap:
            return text + end
        if self._count(end) > cap:
            end = ""
        return cut(text, cap, lambda start: self._count(start + end)) + end

    def attempt_started(self, attempt: Attempt) -> None:
        entry = self._open[cast(str, attempt.key)]
        if self._writer is not None:
            self._writer.write(self._attempt_line("attempt.start", entry, attempt.number))
            self._writer.sync()
        entry.progress.attempts, entry.progress.live = attempt.number, True

    def attempt_ended(self, attempt: Attempt, outcome: Envelope) -> None:
        """A success has no line here: the line that says so must hold the result too."""
        if isinstance(outcome, Error):
            entry = self._open[cast(str, attempt.key)]
            cancelled = entry.answer is not None and entry.answer.cancelled()
            error = "cancelled" if cancelled else outcome.kind.value
            with suppress(LogError):  # the writer remembers, and stops the next attempt
                self._attempt_failed(entry, error, outcome.message)

    def _attempt_failed(self, entry: _Open, error: str, message: str) -> None:
        progress = entry.progress
        progress.fail(error, message)
        if self._writer is not None:
            line = self._attempt_line("attempt.error", entry, progress.attempts)
            self._writer.write({**line, "error": error, "message": self._told(message, progress)})

    def _attempt_line(self, kind: str, entry: _Open, number: int) -> JsonObject:
        now = self._loop.used.time_ms
        return {"type": kind, "at_ms": now, "call": entry.call.id, "attempt": number}


def _cancelled(progress: Progress) -> str:
    return "the call was cancelled" + ("" if progress.unknown else " before it took effect")
