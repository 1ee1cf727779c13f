"""The reference gate chain behind the gate port."""

from collections.abc import Callable

from harness_impl import gate as impl
from harnesscheck import gate as port
from harnesscheck.gate._port import UNREACHABLE

FEATURES = frozenset({"regex", "custom-gates", "output-cap", "per-tool-budget", "refresh"})


def gates(setup: port.Setup) -> list[impl.Gate]:
    """The first of the user's gates stands before the built-in ones, the others after them."""
    custom = [impl.CustomGate(gate.name, _by_tool(gate)) for gate in setup.custom]
    return [
        *custom[:1],
        impl.Whitelist(setup.allowed),
        impl.Regex(setup.patterns),
        impl.Recency(setup.window, setup.refreshers),
        *([impl.Budget(setup.budget)] if setup.budget < UNREACHABLE else []),
        impl.PerToolBudget(setup.shares),
        *custom[1:],
    ]


def adapter(setup: port.Setup) -> port.EachCall:
    return connect(impl.GateChain(gates(setup), cap=setup.cap), setup)


def connect(chain: impl.GateChain, setup: port.Setup) -> port.EachCall:
    outcomes: list[port.Outcome] = []
    shown: list[str] = []

    def tool(call: impl.Call) -> str:
        result = setup.run(call.tool, call.arguments)
        if not result.ok:
            raise RuntimeError(result.text)
        return result.text

    def submit(call: port.Call) -> None:
        outcome, text = chain.run(call, tool)
        asked = outcome.call
        outcomes.append(port.Outcome(asked.turn, asked.tool, outcome.allowed, outcome.decisions))
        shown.append(text)

    def report() -> port.Report:
        return port.Report(
            outcomes=outcomes, rows=chain.ledger, refusals=chain.refusals, shown=shown
        )

    return port.EachCall(submit=submit, report=report, count=impl.estimate_tokens)


def _by_tool(gate: port.CustomGate) -> Callable[[impl.Call, impl.Ledger], str | None]:
    return lambda call, ledger: gate.check(call.tool)
