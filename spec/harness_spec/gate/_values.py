"""Calls, verdicts and the ledger's rows; and the order in which the built-in gates stand."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from harness_spec._json import Json, JsonObject


class BuiltIn(StrEnum):
    """The built-in gates, by the names that their decisions carry."""

    WHITELIST = "whitelist"
    REGEX = "regex"
    RECENCY = "recency"
    BUDGET = "budget"
    PER_TOOL = "per-tool"


ORDER = (BuiltIn.WHITELIST, BuiltIn.REGEX, BuiltIn.RECENCY, BuiltIn.BUDGET, BuiltIn.PER_TOOL)


class Ending(StrEnum):
    """What became of a call."""

    REFUSED = "refused"
    FAILED = "failed"
    SUCCEEDED = "succeeded"


@dataclass(frozen=True, slots=True)
class Call:
    """A tool call that the model asked for in some turn."""

    turn: int
    tool: str
    arguments: JsonObject


@dataclass(frozen=True, slots=True)
class GateDecision:
    """One gate's answer to one call. A denial has a reason."""

    gate: str
    allowed: bool
    reason: str = ""


@dataclass(frozen=True, slots=True)
class ChainOutcome:
    """The chain's verdict: the call, and each consulted gate's decision in order."""

    call: Call
    decisions: tuple[GateDecision, ...]

    @property
    def denial(self) -> GateDecision | None:
        return first_denial(self.decisions)

    @property
    def allowed(self) -> bool:
        return first_denial(self.decisions) is None


@dataclass(frozen=True, slots=True)
class Row:
    """One successful result that the model was shown."""

    turn: int
    tool: str
    tokens: int


@dataclass(frozen=True, slots=True)
class Totals:
    """All that the decisions need of a ledger, so that none of them walks its rows."""

    rows: int = 0
    tokens: int = 0
    latest_turn: int = 0  # means nothing while there are no rows


@dataclass(frozen=True, slots=True)
class Books:
    """The ledger's totals, and the refusal count that is kept beside them."""

    ledger: Totals = Totals()
    refusals: int = 0


def first_denial(decisions: Sequence[GateDecision]) -> GateDecision | None:
    for decision in decisions:
        if not decision.allowed:
            return decision
    return None


def strings_in(value: Json) -> Iterator[str]:
    """Every string value at any depth, in the order written. Keys are not arguments."""
    stack, seen = [value], set()  # no recursion: the model chooses the depth
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
        elif not (item is None or isinstance(item, (int, float)) or id(item) in seen):
            seen.add(id(item))
            if type(item) is dict:  # the check for a Mapping is slow
                stack += reversed(item.values())
            elif isinstance(item, Mapping):
                stack += reversed(list(item.values()))
            elif isinstance(item, Sequence):
                stack += reversed(item)
