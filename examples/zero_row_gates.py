"""A gate chain with a plausible fault: it books each refusal as a row of zero tokens.

That looks harmless, since the budget does not move. But the row moves the latest turn, so a call
that was refused as stale gets through when the model asks again.

    harnesscheck verify examples/zero_row_gates.py:target
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from harnesscheck import Target, gate


def count_words(text: str) -> int:
    return len(text.split())


@dataclass
class Gates:
    allowed: Collection[str]
    window: int
    budget: int
    ledger: list[tuple[int, str, int]] = field(default_factory=list)  # turn, tool, tokens
    audit: list[tuple[int, str, tuple[str, str] | None]] = field(default_factory=list)
    refusals: int = 0

    def denial(self, turn: int, tool: str) -> tuple[str, str] | None:
        """The gate that denies the call, and why."""
        if tool not in self.allowed:
            return "whitelist", f"{tool} is not allowed"
        if self.ledger and turn - self.ledger[-1][0] > self.window:
            return "recency", "the last observation is too old"
        if sum(tokens for _, _, tokens in self.ledger) >= self.budget:
            return "budget", "the token budget is spent"
        return None

    def call(self, turn: int, tool: str, run: Callable[[], tuple[bool, str]]) -> str:
        """What the model is told."""
        denial = self.denial(turn, tool)
        self.audit.append((turn, tool, denial))
        if denial:
            self.refusals += 1
            self.ledger.append((turn, tool, 0))  # the fault
            return f"refused: {denial[1]}"
        try:
            ok, text = run()
        except Exception as error:
            return f"error: {error}"
        if ok:
            self.ledger.append((turn, tool, count_words(text)))
        return text


def adapter(setup: gate.Setup) -> gate.EachCall:
    gates = Gates(setup.allowed, setup.window, setup.budget)

    def submit(call: gate.Call) -> None:
        def run() -> tuple[bool, str]:
            result = setup.run(call.tool, call.arguments)
            return result.ok, result.text

        gates.call(call.turn, call.tool, run)

    def outcome(turn: int, tool: str, denial: tuple[str, str] | None) -> gate.Outcome:
        decisions = [gate.GateDecision(denial[0], False, denial[1])] if denial else []
        return gate.Outcome(turn, tool, denial is None, decisions)

    def report() -> gate.Report:
        return gate.Report(
            outcomes=[outcome(*entry) for entry in gates.audit],
            rows=[gate.Row(*row) for row in gates.ledger],
            refusals=gates.refusals,
        )

    return gate.EachCall(submit=submit, report=report, count=count_words)


target = Target(gate=adapter)
