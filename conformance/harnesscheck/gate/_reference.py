"""The reference gate chain behind the gate port."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

from harness_impl import gate as impl
from harnesscheck import gate as port
from harnesscheck.gate._port import UNREACHABLE

FEATURES = frozenset({"regex", "custom-gates", "output-cap", "per-tool-budget", "refresh"})
_SMALL_BUDGET = 3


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


def adapter(setup: port.Setup) -> port.EachCall | port.WholeList:
    """Both ways to drive a chain are verified: in batches where one batch can spend the budget."""
    chain = impl.GateChain(gates(setup), cap=setup.cap)
    return _in_batches(chain, setup) if setup.budget <= _SMALL_BUDGET else connect(chain, setup)


def _in_batches(chain: impl.GateChain, setup: port.Setup) -> port.WholeList:
    """As the harness does it: all the calls of a turn are decided before any result is booked."""

    def finish(outcome: impl.ChainOutcome) -> str:
        if not outcome.allowed:
            return "refused"
        try:
            result = setup.run(outcome.call.tool, outcome.call.arguments)
        except Exception as error:
            result = port.Result(type(error).__name__, ok=False)
        return chain.book(outcome, result.text, failed=not result.ok).text

    def run(calls: Sequence[port.Call]) -> port.Report:
        outcomes: list[impl.ChainOutcome] = []
        shown: list[str] = []
        for _, batch in groupby(calls, lambda call: call.turn):
            outcomes += map(chain.decide, batch)
            shown += map(finish, outcomes[len(shown) :])
        return _report(chain, [_for_port(outcome) for outcome in outcomes], shown)

    return port.WholeList(run=run, count=impl.estimate_tokens)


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
        outcomes.append(_for_port(outcome))
        shown.append(text)

    report = partial(_report, chain, outcomes, shown)
    return port.EachCall(submit=submit, report=report, count=impl.estimate_tokens)


def _for_port(outcome: impl.ChainOutcome) -> port.Outcome:
    return port.Outcome(outcome.call.turn, outcome.call.tool, outcome.allowed, outcome.decisions)


def _report(chain: impl.GateChain, outcomes: list[port.Outcome], shown: list[str]) -> port.Report:
    return port.Report(outcomes=outcomes, rows=chain.ledger, refusals=chain.refusals, shown=shown)


def _by_tool(gate: port.CustomGate) -> Callable[[impl.Call, impl.Ledger], str | None]:
    return lambda call, ledger: gate.check(call.tool)
