"""What a harness may do, and how the log's header says so."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from harness_impl.dispatch import Tool
from harness_impl.gate import (
    Budget,
    Gate,
    PerToolBudget,
    Recency,
    Regex,
    Whitelist,
    estimate_tokens,
)
from harness_impl.loop import Limits
from harness_impl.loop._values import budget_of
from harness_spec import Json, JsonObject
from harness_spec._codec import encode
from harness_spec.gate._decisions import DEFAULT_CAP


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    """It holds no state, so sessions can share one. `Harness` checks the values.

    If `count_tokens` raises on some text, the estimate stands in.
    """

    gates: Sequence[Gate] = ()
    limits: Limits = field(default_factory=lambda: Limits(model_requests=50))
    max_refusals: int | None = 5  # in a row, before the session pauses
    output_cap: int = DEFAULT_CAP  # tokens of one result that the planner is shown
    count_tokens: Callable[[str], int] = estimate_tokens
    max_attempts: int = 3
    concurrency: int = 8
    timeout: float = 30.0  # seconds for each attempt of a tool that sets none

    def __post_init__(self) -> None:
        # An iterator would be used up by the first session, and leave the second with no gates.
        if not isinstance(self.gates, Iterable):
            raise TypeError(f"gates must be a list of gates, not {self.gates!r:.60}")
        object.__setattr__(self, "gates", tuple(self.gates))
        if not isinstance(self.limits, Limits):
            raise TypeError(f"limits must be a Limits(...), not {self.limits!r:.60}")


def describe(policy: Policy, gates: Sequence[Gate], tools: Sequence[Tool]) -> JsonObject:
    """The header's `policy`, `limits` and `tools`."""
    return {
        "policy": {
            "gates": [{"name": gate.name, **_settings(gate)} for gate in gates],
            "output_cap": policy.output_cap,
            "max_attempts": policy.max_attempts,
            "concurrency": policy.concurrency,
            "max_refusals": policy.max_refusals,
        },
        "limits": encode(budget_of(policy.limits)),
        "tools": {
            tool.name: {
                "idempotent": tool.idempotent,
                "timeout_ms": max(1, round((tool.timeout or policy.timeout) * 1000)),
            }
            for tool in tools
        },
    }


def _settings(gate: Gate) -> dict[str, Json]:
    match gate:
        case Whitelist():
            return {"tools": sorted(gate.tools)}
        case Regex():
            return {"patterns": list(gate.patterns)}
        case Recency():
            return {"window": gate.window, "refreshers": sorted(gate.refreshers)}
        case Budget():
            return {"tokens": gate.tokens}
        case PerToolBudget():
            return {"shares": dict(gate.shares)}
    return {}
