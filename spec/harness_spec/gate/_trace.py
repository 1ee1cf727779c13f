"""A gate scenario and its trace. Calls are numbered upwards, in the order in which they are asked.

A call's facts begin with `Asked` and end with `Ended`; those between come in any order. The facts
of several calls may interleave.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TypeAlias

from harness_spec._codec import Tagged, added
from harness_spec._faults import MAX_TIMES, PLAIN, Environment, Failure
from harness_spec._json import JsonObject
from harness_spec.gate._values import GateDecision, Row


@dataclass(frozen=True, slots=True)
class UserGate:
    """A user's own gate, which goes by the tool's name. `denies` is null if that is not known."""

    name: str
    denies: tuple[str, ...] | None = None
    crashes: tuple[str, ...] = ()
    error: Failure | None = added(None)  # what it then raises; feature `faults`


@dataclass(frozen=True, slots=True)
class Setup:
    """A chain's policy. A null limit is one that nothing reaches; a null `allowed` allows all."""

    allowed: tuple[str, ...] | None = None
    patterns: tuple[str, ...] = ()
    window: int | None = None
    refreshers: tuple[str, ...] = ()
    budget: int | None = None
    shares: Mapping[str, int] = field(default_factory=dict)
    cap: int | None = None
    custom: tuple[UserGate, ...] = ()
    more_tools: tuple[str, ...] = added(())  # that exist, allowed or not; feature `faults`
    environment: Environment = added(PLAIN)  # feature `environment`

    def __post_init__(self) -> None:
        limits = {"window": self.window, "budget": self.budget, "cap": self.cap}
        limits.update({f"the share of {tool!r}": share for tool, share in self.shares.items()})
        for name, limit in limits.items():
            if limit is not None and limit < 0:
                raise ValueError(f"{name} must be 0 or more, not {limit}")


class Reply(StrEnum):
    """How a tool ends if it is run."""

    RESULT = "result"
    RETURNED_ERROR = "returned_error"
    RAISED_ERROR = "raised_error"


MAX_REPLY_TOKENS = 2_000_000


@dataclass(frozen=True, slots=True)
class Ask(Tagged):
    """Hand over a call, in `turn` or the last call's if later. Run, its tool says `tokens`.

    With the feature `faults`, the text is `filler` over and over, and `error` is what is raised.
    With `environment`, `after_ms` pass first, and the call is made `times`, a turn apart.
    """

    turn: int
    tool: str
    arguments: JsonObject = field(default_factory=dict)
    tokens: int = 1
    reply: Reply = Reply.RESULT
    filler: str = added("")
    error: Failure | None = added(None)
    after_ms: int = added(0)
    times: int = added(1)

    def __post_init__(self) -> None:
        if not 1 <= self.times <= MAX_TIMES or self.after_ms < 0:
            raise ValueError(f"times must be from 1 to {MAX_TIMES}, and after_ms 0 or more")
        if self.filler and not self.filler.strip():
            raise ValueError("filler must hold more than whitespace")
        if not 0 <= self.tokens <= MAX_REPLY_TOKENS:
            raise ValueError(f"tokens must be from 0 to {MAX_REPLY_TOKENS}, not {self.tokens}")


Step: TypeAlias = Ask


@dataclass(frozen=True, slots=True)
class Asked(Tagged):
    """A call is put to the chain. If `batched`, its turn's results may not be booked yet."""

    call: int
    turn: int
    tool: str
    arguments: JsonObject
    batched: bool = False
    filler: str = added("")  # these three as in the step
    error: Failure | None = added(None)
    after_ms: int = added(0)


@dataclass(frozen=True, slots=True)
class Consulted(Tagged):
    """One of the set-up's own gates was asked about the call."""

    call: int
    gate: str


@dataclass(frozen=True, slots=True)
class Decided(Tagged):
    """The target recorded this outcome for the call."""

    call: int
    turn: int
    tool: str
    allowed: bool
    decisions: tuple[GateDecision, ...]


@dataclass(frozen=True, slots=True)
class Dispatched(Tagged):
    """The call was passed on: it reached its tool, or the dispatcher in front of that."""

    call: int


@dataclass(frozen=True, slots=True)
class Escaped(Tagged):
    """An exception came out of the target while it had the call."""

    call: int
    error: str


class Record(StrEnum):
    ROWS = "rows"
    OUTCOMES = "outcomes"


@dataclass(frozen=True, slots=True)
class Rewritten(Tagged):
    """With this call, the target changed or dropped entries that it had reported before."""

    call: int
    record: Record


@dataclass(frozen=True, slots=True)
class Output:
    """A success in tokens: all of it, the text shown, and the tool's part of that (null: unknown).

    `kept` leaves out a mark or a wrapper. `blank` says that the text shown was empty.
    """

    tokens: int | None
    shown: int | None
    kept: int | None
    blank: bool = False


@dataclass(frozen=True, slots=True)
class Ended(Tagged):
    """The call is over, and the ledger gained `rows`. `output` is null unless a tool succeeded."""

    call: int
    output: Output | None
    rows: tuple[Row, ...]


@dataclass(frozen=True, slots=True)
class Counted(Tagged):
    """The target's refusal count, as it stands now."""

    refusals: int


Fact: TypeAlias = Asked | Consulted | Decided | Dispatched | Escaped | Rewritten | Ended | Counted
