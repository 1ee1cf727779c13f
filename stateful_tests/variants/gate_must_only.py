"""A chain that declares every feature, keeps every MUST and breaks every SHOULD that it can.

It searches the top-level strings joined together, checks shares ahead of the budget,
knows no refreshers, and puts a long mark on top of the cap.
"""

import re
from contextlib import suppress

from harnesscheck import Target, gate
from stateful_tests.variants.variant import Variant


def count(text):
    return len(text) // 4  # so a short text is free


def first_denial(setup, rows, call):
    joined = " ".join(value for value in call.arguments.values() if isinstance(value, str))
    own_tokens = sum(row.tokens for row in rows if row.tool == call.tool)
    if call.tool not in setup.allowed:
        return "whitelist"
    if any(re.search(pattern, joined) for pattern in setup.patterns):
        return "regex"
    if rows and call.turn - max(row.turn for row in rows) > setup.window:
        return "recency"
    if own_tokens >= setup.shares.get(call.tool, float("inf")):
        return "per-tool"
    if sum(row.tokens for row in rows) >= setup.budget:
        return "budget"
    for own in setup.custom:
        with suppress(Exception):
            if own.check(call.tool) is None:
                continue
        return own.name
    return None


def adapter(setup):
    def run(calls):
        outcomes, rows, shown, refusals = [], [], [], 0
        for call in calls:
            name = first_denial(setup, rows, call)
            denial = [gate.GateDecision(name, False, name)] if name else []
            outcomes.append(gate.Outcome(call.turn, call.tool, not name, denial))
            if name:
                refusals += 1
                continue
            with suppress(Exception):
                result = setup.run(call.tool, call.arguments)
                shown.append(result.text)
                if result.ok:
                    if count(result.text) > setup.cap:
                        mark = f"\n[{len(result.text)} characters in all; ask for a smaller part]"
                        shown[-1] = result.text[: setup.cap * 4] + mark
                    rows.append(gate.Row(call.turn, call.tool, count(shown[-1])))
        return gate.Report(outcomes=outcomes, rows=rows, refusals=refusals, shown=shown)

    return gate.WholeList(run=run, count=count)


FEATURES = {"regex", "custom-gates", "output-cap", "per-tool-budget", "refresh"}
UNMET = (
    "budget-never-overshot",
    "regex-per-argument",
    "per-tool-budget",
    "recency-recovers",
)
VARIANT = Variant(Target(gate=adapter, features=FEATURES), {f"gate.{name}" for name in UNMET})
