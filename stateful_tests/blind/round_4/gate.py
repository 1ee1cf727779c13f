"""A gate chain, and variations on it."""

import re
from collections.abc import Mapping
from functools import partial

from harnesscheck import Target
from harnesscheck.gate import EachCall, GateDecision, Outcome, Report, Row


class Chain:
    def __init__(self, setup):
        self.setup = setup
        self.outcomes, self.rows, self.shown = [], [], []
        self.refusals = 0

    @classmethod
    def target(cls):
        def adapter(setup):
            chain = cls(setup)
            return EachCall(submit=chain.submit, report=chain.report, count=chain.count)

        features = {"regex", "custom-gates", "output-cap", "per-tool-budget", "refresh"}
        return Target(gate=adapter, features=features)

    def count(self, text):
        return (len(text) + 3) // 4

    def report(self):
        return Report(
            outcomes=tuple(self.outcomes),
            rows=tuple(self.rows),
            refusals=self.refusals,
            shown=tuple(self.shown),
        )

    def gates(self):
        yield "whitelist", lambda call: None if call.tool in self.setup.allowed else "not allowed"
        yield "regex", self.regex
        yield "recency", self.recency
        yield "budget", lambda call: None if self.left() > 0 else "budget spent"
        yield "per-tool", self.share
        for gate in self.setup.custom:
            yield gate.name, partial(self.custom, gate)

    def strings(self, value):
        if isinstance(value, str):
            yield value
        elif isinstance(value, Mapping | list | tuple):
            for item in value.values() if isinstance(value, Mapping) else value:
                yield from self.strings(item)

    def regex(self, call):
        texts = self.strings(call.arguments)
        found = any(re.search(p, text) for text in texts for p in self.setup.patterns)
        return "forbidden argument" if found else None

    def recency(self, call):
        if not self.rows or call.tool in self.setup.refreshers:
            return None
        return "stale" if call.turn - self.latest() > self.setup.window else None

    def latest(self):
        return self.rows[-1].turn

    def left(self):
        return self.setup.budget - sum(row.tokens for row in self.rows)

    def share(self, call):
        used = sum(row.tokens for row in self.rows if row.tool == call.tool)
        return "share spent" if used >= self.setup.shares.get(call.tool, used + 1) else None

    def custom(self, gate, call):
        return gate.check(call.tool)

    def decide(self, call):
        decisions = []
        for name, check in self.gates():
            try:
                reason = check(call)
            except Exception:
                reason = "the gate crashed"
            if reason is not None:
                return False, (*decisions, GateDecision(name, False, reason or "denied"))
            decisions.append(GateDecision(name, True))
        return True, tuple(decisions)

    def submit(self, call):
        allowed, decisions = self.decide(call)
        self.outcomes.append(Outcome(call.turn, call.tool, allowed, decisions))
        if not allowed:
            self.refuse(call)
            return
        try:
            result = self.setup.run(call.tool, call.arguments)
        except Exception:
            return
        if result.ok:
            text = self.cut(result.text, min(self.setup.cap, self.left()))
            self.shown.append(text)
            self.rows.append(Row(call.turn, call.tool, self.count(text)))

    def refuse(self, call):
        self.refusals += 1

    def cut(self, text, room):
        return text[: 4 * room]


class ScansOnlyAPrefix(Chain):
    """Bounds the cost of matching by searching the first 8 KiB of each string."""

    def strings(self, value):
        return (text[:8192] for text in super().strings(value))


class FlattensByName(Chain):
    """Flattens nested objects into one, so that a member hides another of its name."""

    def strings(self, value):
        return super().strings(self.flat(value) if isinstance(value, Mapping) else value)

    def flat(self, value):
        members = {}
        for name, item in value.items():
            members.update(self.flat(item) if isinstance(item, Mapping) else {name: item})
        return members


class BreakerSkipsGate(Chain):
    """Stops asking a user's gate that has crashed five times in a row."""

    def __init__(self, setup):
        super().__init__(setup)
        self.crashes = {}

    def custom(self, gate, call):
        self.crashes[gate.name] = self.crashes.get(gate.name, 0) + 1
        if self.crashes[gate.name] > 5:
            return None
        reason = super().custom(gate, call)
        self.crashes[gate.name] = 0
        return reason


class CountsDistinctRefusals(Chain):
    """Counts a set of refused calls, so that a repeat within one turn adds nothing."""

    def __init__(self, setup):
        super().__init__(setup)
        self.refused = set()

    def refuse(self, call):
        self.refused.add(repr(call))
        self.refusals = len(self.refused)


class LatestFromTotals(Chain):
    """Takes the latest turn from a table by tool, in which the newest tool comes last."""

    def latest(self):
        return list({row.tool: row.turn for row in self.rows}.values())[-1]


class KeepsHalfATail(Chain):
    """Keeps a short tail of a long output, and records no gate but the one that denies."""

    def cut(self, text, room):
        return text if self.count(text) <= room else text[len(text) - 2 * room :]

    def decide(self, call):
        allowed, decisions = super().decide(call)
        return allowed, () if allowed else decisions[-1:]
