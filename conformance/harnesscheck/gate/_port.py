"""An adapter builds a chain from a `Setup`, feeds it calls, and reads back its records.

It never writes to the ledger: booking is the behaviour under test.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from harness_spec import JsonObject
from harness_spec.gate import Call, GateDecision, Row

UNREACHABLE = 10**9  # stands for a limit that the set-up leaves out


@dataclass(frozen=True, slots=True)
class Result:
    """What a tool returned: its output, or with `ok` false the text of its error."""

    text: str
    ok: bool = True


@dataclass(frozen=True, slots=True)
class CustomGate:
    """`check(tool)` gives the reason to deny a call of that tool, or None. It may raise."""

    name: str
    check: Callable[[str], str | None]


@dataclass(frozen=True, slots=True, kw_only=True)
class Setup:
    """The chain to build. A setting for a feature that you did not declare is empty, or huge."""

    tools: Sequence[str]  # all that may be called, allowed or not
    run: Callable[[str, JsonObject], Result]  # every tool's handler. It may raise.
    allowed: frozenset[str]
    patterns: Sequence[str]
    window: int
    refreshers: frozenset[str]
    budget: int
    shares: Mapping[str, int]
    cap: int
    custom: Sequence[CustomGate]  # put them wherever your chain takes them


@dataclass(frozen=True, slots=True)
class Outcome:
    """Your chain's record of one call. Of a refusal, `decisions` holds at least the denial."""

    turn: int
    tool: str
    allowed: bool
    decisions: Sequence[GateDecision] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """Your chain's records, from its first call on, in order.

    `shown` holds the texts that the model was given; those for refusals and failures may be left
    out. None says that every output is shown as it is.
    """

    outcomes: Sequence[Outcome]
    rows: Sequence[Row]
    refusals: int
    shown: Sequence[str] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class EachCall:
    """A chain that takes one call at a time: `submit` has it gated, run and booked."""

    submit: Callable[[Call], object]  # awaited if it is awaitable
    report: Callable[[], Report | Awaitable[Report]]
    count: Callable[[str], int]  # the chain's own token counter


@dataclass(frozen=True, slots=True, kw_only=True)
class WholeList:
    """A chain that takes all of a session's calls at once. `run` is called once."""

    run: Callable[[Sequence[Call]], Report | Awaitable[Report]]
    count: Callable[[str], int]  # the chain's own token counter


Chain: TypeAlias = EachCall | WholeList
Adapter: TypeAlias = Callable[[Setup], Chain | Awaitable[Chain]]
