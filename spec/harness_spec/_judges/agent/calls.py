"""What the judge remembers of a call and of its batch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from harness_spec._json import Json
from harness_spec._rule import Rule
from harness_spec.agent._decisions import Ending, Ruling, Standing, standing
from harness_spec.agent._trace import Call, Guard, Outcome, Setup, Tool

SUCCESSES = (Outcome.OK, Outcome.LONG)
_SHORTEST_TIMER_MS = 900


def parse(text: str) -> Json:
    """A call's arguments, or None if they are not JSON."""
    try:
        value: Json = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value


def ruling(guard: Guard | None, arguments: object) -> Ruling:
    amount = arguments.get("amount") if isinstance(arguments, Mapping) else None
    if guard is None or type(amount) is not int:
        return Ruling.ALLOWS
    if amount == guard.crashes_on:
        return Ruling.CRASHES
    return Ruling.DENIES if amount > guard.max_amount else Ruling.ALLOWS


def _is_valid(tool: Tool | None, arguments: Json) -> bool:
    if tool is None or not isinstance(arguments, Mapping):
        return False
    required = tool.schema.get("required")
    return all(type(value) is int for value in arguments.values()) and (
        not isinstance(required, list | tuple) or all(name in arguments for name in required)
    )


@dataclass(slots=True)
class Attempt:
    record: "Record"
    run: int
    started_ms: int
    outcome: Outcome | None = None
    ended_ms: int | None = None
    dropped: bool = False  # by a restart

    @property
    def running(self) -> bool:
        return self.outcome is None and not self.dropped

    def overdue(self, now_ms: int, timeout_ms: int | None) -> bool:
        """Whether a timer may have ended it. An agent that was given none may have its own."""
        age = (now_ms if self.ended_ms is None else self.ended_ms) - self.started_ms
        # A timer starts a little before its handler does.
        return age >= (_SHORTEST_TIMER_MS if timeout_ms is None else timeout_ms * 9 // 10)


@dataclass(slots=True)
class Batch:
    records: list["Record"] = field(default_factory=list)
    situations: list[Rule] = field(default_factory=list)  # a cancel, an edit...: each by its rule
    failed: bool = False  # an attempt, a hook or the guard raised
    reopened: bool = False  # its run ended, and was then resumed
    held: bool = False  # reopened, and it may have been a limit that ended the run

    @property
    def reviewed(self) -> bool:
        return any(record.approved is not None for record in self.records)


@dataclass(slots=True)
class Record:
    call: Call
    ref: int
    tool: Tool | None
    arguments: Json  # as last edited
    batch: Batch
    attempts: list[Attempt] = field(default_factory=list)
    counted_from: int = 0  # attempts before this one belong to an earlier resume or restart
    approved: bool | None = None
    edited: bool = False
    reviewed_again: bool = False  # since its edit, which the agent may have kept or forgotten
    duplicated: bool = False
    reuses_id: bool = False
    hook_crashed: bool = False
    released: bool = False  # the caller saw its run fail, and resumed it
    restarted: bool = False  # a restart came after its last attempt began
    skipped: bool = False  # not judged further: it broke a rule, or shares its id or `ref`

    @property
    def idempotent(self) -> bool:
        return self.tool is not None and self.tool.idempotent

    @property
    def name(self) -> str:
        return f"{self.call.tool} #{self.ref}" if self.ref else f"the call to {self.call.tool}"

    def standing(self, setup: Setup) -> Standing:
        return self._standing(setup, self.arguments)

    def standing_as_made(self, setup: Setup) -> Standing:
        return self._standing(setup, parse(self.call.arguments))

    def _standing(self, setup: Setup, arguments: Json) -> Standing:
        return standing(
            _is_valid(self.tool, arguments),
            ruling(setup.guard, arguments),
            self.tool is not None and self.tool.needs_approval,
            self.approved is True,
        )

    def edit(self, amount: Json) -> None:
        if isinstance(self.arguments, Mapping):
            self.arguments, self.edited = {**self.arguments, "amount": amount}, True

    def ending(self, now_ms: int, timeout_ms: int | None) -> Ending:
        """How the last attempt ended. Where the facts leave doubt, it favours the agent."""
        last = self.attempts[-1]
        overdue = last.overdue(now_ms, timeout_ms)
        if last.outcome is Outcome.TRANSIENT:
            return Ending.TRANSIENT
        if last.outcome is Outcome.TIMEOUT or (overdue and self.idempotent):
            return Ending.TIMED_OUT
        if last.outcome in SUCCESSES:
            return Ending.SUCCEEDED
        if last.outcome is Outcome.CRASH:
            return Ending.CRASHED
        by_timer = overdue and (timeout_ms is not None or not self.batch.failed)
        return Ending.TIMED_OUT if by_timer else Ending.CUT_OFF
