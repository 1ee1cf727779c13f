"""What the judge remembers of a call and of its batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from harness_spec._json import Json
from harness_spec._rule import Rule
from harness_spec.agent._decisions import Ending, Standing, standing
from harness_spec.agent._reading import SUCCESSES, overdue, parse, ruling
from harness_spec.agent._trace import Call, Outcome, Setup, Tool


def find(setup: Setup, name: str) -> Tool | None:
    return next((tool for tool in setup.tools if tool.name == name), None)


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
    heard: bool = False  # it ended while its run was still waiting for it

    @property
    def running(self) -> bool:
        return self.outcome is None and not self.dropped

    def overdue(self, now_ms: int, timeout_ms: int | None) -> bool:
        age = (now_ms if self.ended_ms is None else self.ended_ms) - self.started_ms
        return overdue(age, timeout_ms)


@dataclass(slots=True)
class Batch:
    records: list["Record"] = field(default_factory=list)
    situations: list[Rule] = field(default_factory=list)  # a cancel, an edit...: each by its rule
    failed: bool = False  # an attempt, a hook, the guard or the model failed
    reopened: bool = False  # its run ended, and was then resumed
    held: bool = False  # reopened, and it may have been a limit that ended the run
    streamed: bool = False
    incomplete: bool = False  # its reply has not ended, or not normally
    delegated: bool = False  # a sub-agent's

    @property
    def reviewed(self) -> bool:
        return any(record.approved is not None for record in self.records)


@dataclass(slots=True)
class Record:
    call: Call
    ref: int
    tool: Tool | None  # as last edited
    arguments: Json  # as last edited
    batch: Batch
    attempts: list[Attempt] = field(default_factory=list)
    counted_from: int = 0  # attempts before this one belong to an earlier resume or restart
    approved: bool | None = None
    may_have_expired: bool = False  # its review was answered only after a long time
    edited: bool = False
    reviewed_again: bool = False  # since its edit, which the agent may have kept or forgotten
    duplicated: bool = False
    reuses_id: bool = False
    shares_id: bool = False  # with a different call of its batch
    repeats_ref: bool = False  # the model made the same call before
    shown: bool = False  # to the model, with a result
    hook_crashed: bool = False
    released: bool = False  # the caller saw its run fail, and resumed it
    restarted: bool = False  # a restart came after its last attempt began
    skipped: bool = False  # not judged further: it broke a rule, or shares its id or `ref`

    @property
    def idempotent(self) -> bool:
        return self.tool is not None and self.tool.idempotent

    @property
    def lost(self) -> bool:
        return any(attempt.outcome is Outcome.LOST for attempt in self.attempts)

    @property
    def name(self) -> str:
        return f"{self.call.tool} #{self.ref}" if self.ref else f"the call to {self.call.tool}"

    def standing(self, setup: Setup) -> Standing:
        return self._standing(setup, self.tool, self.arguments)

    def standing_as_made(self, setup: Setup) -> Standing:
        return self._standing(setup, find(setup, self.call.tool), parse(self.call.arguments))

    def _standing(self, setup: Setup, tool: Tool | None, arguments: Json) -> Standing:
        return standing(
            _is_valid(tool, arguments),
            ruling(setup.guard, arguments, tool.name if tool else ""),
            tool is not None and tool.needs_approval,
            self.approved is True,
        )

    def edit(self, amount: Json) -> None:
        if isinstance(self.arguments, Mapping):
            self.arguments, self.edited = {**self.arguments, "amount": amount}, True

    def ending(self, now_ms: int, timeout_ms: int | None) -> Ending:
        """How the last attempt ended. Where the facts leave doubt, it favours the agent."""
        last = self.attempts[-1]
        late = last.overdue(now_ms, timeout_ms)
        if last.outcome is Outcome.TRANSIENT:
            return Ending.TRANSIENT
        if last.outcome is Outcome.TIMEOUT or (
            self.idempotent and (late or last.outcome is Outcome.LOST)
        ):
            return Ending.TIMED_OUT
        if last.outcome in SUCCESSES:
            return Ending.SUCCEEDED
        if last.outcome in (Outcome.CRASH, Outcome.LOST):
            return Ending.CRASHED
        by_timer = late and (timeout_ms is not None or not self.batch.failed)
        return Ending.TIMED_OUT if by_timer else Ending.CUT_OFF
