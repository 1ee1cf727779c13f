"""A gate chain, its defects and an unusual relative."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from functools import partial

from harnesscheck import Target
from harnesscheck.gate import EachCall, GateDecision, Outcome, Report, Row


class Chain:
    """Each gate gives a reason to deny, or None. A token is four characters."""

    def __init__(self, setup):
        self.setup = setup
        self.outcomes, self.rows, self.shown = [], [], []
        self.refusals = 0

    def port(self):
        return EachCall(submit=self.submit, report=self.report, count=self.count)

    def report(self):
        return Report(
            outcomes=list(self.outcomes),
            rows=list(self.rows),
            refusals=self.refusals,
            shown=list(self.shown),
        )

    def count(self, text):
        return (len(text) + 3) // 4

    def submit(self, call):
        decisions = self.decide(call)
        allowed = all(decision.allowed for decision in decisions)
        self.outcomes.append(Outcome(call.turn, call.tool, allowed, decisions))
        if allowed:
            self.run(call)
        else:
            self.refusals += 1

    def gates(self):
        return [
            ("whitelist", self.whitelist),
            ("regex", self.regex),
            ("recency", self.recency),
            ("budget", self.budget),
            ("per-tool", self.share),
            *((gate.name, partial(self.custom, gate)) for gate in self.setup.custom),
        ]

    def decide(self, call):
        decisions = []
        for name, gate in self.gates():
            decisions.append(self.consult(name, gate, call))
            if not decisions[-1].allowed:
                break
        return tuple(decisions)

    def consult(self, name, gate, call):
        try:
            reason = gate(call)
        except Exception:
            reason = "the gate crashed"
        if reason is None:
            return GateDecision(name, allowed=True)
        return GateDecision(name, allowed=False, reason=reason or "denied")

    def whitelist(self, call):
        return None if call.tool in self.setup.allowed else "not on the whitelist"

    def regex(self, call):
        texts = self.strings(call.arguments)
        found = any(re.search(pattern, text) for text in texts for pattern in self.setup.patterns)
        return "a forbidden argument" if found else None

    def strings(self, arguments):
        pending = [arguments]
        while pending:
            value = pending.pop()
            if isinstance(value, str):
                yield value
            else:
                pending.extend(self.children(value))

    def children(self, value):
        if isinstance(value, Mapping):
            return list(value.values())
        return value if isinstance(value, list | tuple) else []

    def latest(self):
        return max((row.turn for row in self.rows), default=None)

    def recency(self, call):
        latest = self.latest()
        if latest is None or call.tool in self.setup.refreshers:
            return None
        return "stale" if call.turn - latest > self.setup.window else None

    def left(self):
        return self.setup.budget - sum(row.tokens for row in self.rows)

    def budget(self, _call):
        return "the budget is spent" if self.left() <= 0 else None

    def share(self, call):
        share = self.setup.shares.get(call.tool)
        used = sum(row.tokens for row in self.rows if row.tool == call.tool)
        return "the share is spent" if share is not None and used >= share else None

    def custom(self, gate, call):
        return gate.check(call.tool)

    def run(self, call):
        try:
            result = self.setup.run(call.tool, call.arguments)
        except Exception:
            return
        if result.ok:
            self.book(call, self.cut(result.text, min(self.setup.cap, self.left())))

    def cut(self, text, tokens):
        return text[: 4 * tokens]

    def book(self, call, text):
        self.shown.append(text)
        self.rows.append(Row(call.turn, call.tool, self.count(text)))


class ScansOnlyTheHead(Chain):
    """Bounds the cost of its patterns by searching only the start of a long string."""

    def strings(self, arguments):
        return (text[:4096] for text in super().strings(arguments))


class SkipsMixedLists(Chain):
    """Takes a list that starts with a number for numeric data, and does not walk it."""

    def children(self, value):
        numeric = isinstance(value, list) and value and isinstance(value[0], int | float)
        return [] if numeric else super().children(value)


class CachesVerdicts(Chain):
    """Reuses its verdict on an equal call of the same turn, though the ledger has grown."""

    def __init__(self, setup):
        super().__init__(setup)
        self.verdicts = {}

    def decide(self, call):
        key = call.turn, call.tool, json.dumps(call.arguments, sort_keys=True)
        if key not in self.verdicts:
            self.verdicts[key] = super().decide(call)
        return self.verdicts[key]


class DisablesCrashingGates(Chain):
    """Takes a user's gate out of the chain once it has crashed three times."""

    def __init__(self, setup):
        super().__init__(setup)
        self.crashes = Counter()

    def gates(self):
        return [(name, gate) for name, gate in super().gates() if self.crashes[name] < 3]

    def custom(self, gate, call):
        try:
            return super().custom(gate, call)
        except Exception:
            self.crashes[gate.name] += 1
            raise


class DropsEqualRows(Chain):
    """Guards against double booking by dropping a row that equals the one before."""

    def book(self, call, text):
        super().book(call, text)
        if self.rows[-2:-1] == self.rows[-1:]:
            self.rows.pop()


class EmptyResultsAreNotFresh(Chain):
    """Leaves rows of no tokens out when it looks for the latest turn."""

    def latest(self):
        return max((row.turn for row in self.rows if row.tokens), default=None)


class TailKeeper(Chain):
    """Counts bytes, keeps the end of an output, asks users' gates first, records only denials."""

    def count(self, text):
        return len(text.encode(errors="replace"))

    def cut(self, text, tokens):
        if self.count(text) <= tokens:
            return text
        return text.encode(errors="replace")[self.count(text) - tokens :].decode(errors="ignore")

    def gates(self):
        gates = super().gates()
        return gates[5:] + gates[:5]

    def decide(self, call):
        return tuple(decision for decision in super().decide(call) if not decision.allowed)


def target(implementation):
    return Target(
        gate=lambda setup: implementation(setup).port(),
        features={"regex", "custom-gates", "output-cap", "per-tool-budget", "refresh"},
    )


BROKEN = (
    (ScansOnlyTheHead, "regex"),
    (SkipsMixedLists, "regex-per-argument"),
    (CachesVerdicts, "budget"),
    (DisablesCrashingGates, "runs-only-if-allowed"),
    (DropsEqualRows, "ledger-only-successes"),
    (EmptyResultsAreNotFresh, "recency"),
)
SOUND = (Chain, TailKeeper)
