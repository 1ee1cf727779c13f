"""A harnesscheck adapter for a gate chain.

As it stands it adapts the reference chain, so it passes. Put yours in at each YOUR CODE.
Only translate: an adapter that writes to the ledger for your chain hides its faults.

(how to run it)
"""

from harness_impl import gate as mine  # YOUR CODE: import your gates instead
from harnesscheck import Target
from harnesscheck.gate import Call, EachCall, GateDecision, Outcome, Report, Row, Setup


def adapter(setup: Setup) -> EachCall:
    """Called afresh for every scenario. If your chain takes all calls at once, see `WholeList`."""
    # YOUR CODE: build a chain with this policy.
    gates: list[mine.Gate] = [
        mine.Whitelist(setup.allowed),
        mine.Regex(setup.patterns),
        mine.Recency(setup.window, setup.refreshers),
        mine.Budget(setup.budget),
        mine.PerToolBudget(setup.shares),
    ]
    chain = mine.GateChain(gates, cap=setup.cap)
    outcomes: list[Outcome] = []
    shown: list[str] = []

    def handler(call: mine.Call) -> str:
        # YOUR CODE: every tool is `setup.run`. Signal a failure the way your tools do.
        result = setup.run(call.tool, call.arguments)
        if not result.ok:
            raise RuntimeError(result.text)
        return result.text

    def submit(call: Call) -> None:
        # YOUR CODE: have one call gated, run and booked. Keep what your chain says of it.
        outcome, text = chain.run(mine.Call(call.turn, call.tool, call.arguments), handler)
        decisions = [GateDecision(d.gate, d.allowed, d.reason) for d in outcome.decisions]
        outcomes.append(Outcome(outcome.call.turn, outcome.call.tool, outcome.allowed, decisions))
        shown.append(text)

    def report() -> Report:
        # YOUR CODE: read your chain's own ledger and refusal count.
        rows = [Row(row.turn, row.tool, row.tokens) for row in chain.ledger]
        return Report(outcomes=outcomes, rows=rows, refusals=chain.refusals, shown=shown)

    return EachCall(submit=submit, report=report, count=mine.estimate_tokens)


# YOUR CODE: declare only what you have. Rules that need anything else are `unsupported`.
#   (the features)
target = Target(gate=adapter, features={"regex", "output-cap", "per-tool-budget", "refresh"})
