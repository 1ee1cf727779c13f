"""The monitors of the gate invariants.

A call's facts come in any order, so both judge a call when it ends.
"""

from collections.abc import Sequence

from harness_spec._monitor import Breach, Monitor
from harness_spec.gate import _rules as rules
from harness_spec.gate._trace import (
    Asked,
    Consulted,
    Decided,
    Dispatched,
    Ended,
    Fact,
    Record,
    Rewritten,
    Setup,
    UserGate,
)
from harness_spec.gate._values import first_denial

_NEVER_ASKED = (
    "Put every call to every gate before it runs. An adapter that leaves `setup.custom` out of "
    "the chain would look the same."
)


def monitors(setup: Setup) -> list[Monitor[Fact]]:
    return [RunsOnlyIfAllowed(setup.custom), RefusalNeverInLedger()]


class RunsOnlyIfAllowed(Monitor[Fact]):
    rule = rules.RUNS_ONLY_IF_ALLOWED

    def __init__(self, custom_gates: Sequence[UserGate] = ()) -> None:
        self._custom = custom_gates
        self._tools: dict[int, str] = {}  # of the calls that are not over
        self._forbidden: dict[int, Breach] = {}  # kept past a call's end, since it may run late
        self._ran: set[int] = set()

    def see(self, fact: Fact) -> Breach | None:
        match fact:
            case Asked(call, tool=tool):
                self._tools[call] = tool
                self._forbidden.pop(call, None)
                for gate in self._custom:
                    if tool in (*gate.crashes, *(gate.denies or ())):
                        self._forbid(call, gate.name, "was never asked", _NEVER_ASKED)
            case Consulted(call, name):
                self._consulted(call, name)
            case Decided(call) if (denial := first_denial(fact.decisions)) is not None:
                if call not in self._forbidden:
                    self._forbid(call, denial.gate, "denied it")
            case Dispatched(call) if call in self._tools:
                self._ran.add(call)
            case Dispatched(call):
                return self._forbidden.get(call)
            case Ended(call):
                self._tools.pop(call, None)
                self.exercised += call in self._forbidden
                if call in self._ran:
                    self._ran.remove(call)
                    return self._forbidden.get(call)
        return None

    def _consulted(self, call: int, name: str) -> None:
        for gate in (gate for gate in self._custom if gate.name == name):
            if self._tools.get(call) in gate.crashes:
                self._forbid(call, name, "raised", rules.CRASH_REFUSES.fix)
            elif self._tools.get(call) in (gate.denies or ()):
                self._forbid(call, name, "denied it")

    def _forbid(self, call: int, gate: str, what: str, fix: str = "") -> None:
        self._forbidden[call] = Breach(f"call #{call} ran, though the gate {gate!r} {what}", fix)


class RefusalNeverInLedger(Monitor[Fact]):
    rule = rules.REFUSAL_NEVER_IN_LEDGER

    def __init__(self) -> None:
        self._refused: set[int] = set()
        self._unclear: set[int] = set()  # a run or a rewritten ledger may account for their rows

    def see(self, fact: Fact) -> Breach | None:
        match fact:
            case Decided(call, allowed=False):
                self._refused.add(call)
            case Dispatched(call) | Rewritten(call, Record.ROWS):
                self._unclear.add(call)
            case Ended(call, output, rows):
                refused = call in self._refused and call not in self._unclear and output is None
                self._refused.discard(call)
                self._unclear.discard(call)
                self.exercised += refused
                if refused and rows:
                    tokens = "1 token" if rows[0].tokens == 1 else f"{rows[0].tokens} tokens"
                    row = f"the row (turn {rows[0].turn}, {rows[0].tool!r}, {tokens})"
                    return Breach(f"call #{call} was refused, yet the ledger gained {row}")
        return None
