"""A correct gate chain, its defects, and an unusual one that is correct too."""

import re
from collections import Counter
from collections.abc import Mapping
from functools import partial

from harnesscheck import Target
from harnesscheck.gate import EachCall, GateDecision, Outcome, Report, Row

FEATURES = ("regex", "custom-gates", "output-cap", "per-tool-budget", "refresh")


def target(cls):
    return Target(gate=lambda setup: cls(setup).port(), features=FEATURES)


class Chain:
    def __init__(self, setup):
        self.setup = setup
        self.outcomes, self.rows, self.shown = [], [], []
        self.refusals = 0

    def port(self):
        return EachCall(submit=self.submit, report=self.report, count=self.count)

    def report(self):
        return Report(
            outcomes=tuple(self.outcomes),
            rows=tuple(self.rows),
            refusals=self.refusals,
            shown=tuple(self.shown),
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

    def decide(self, call):
        decisions = []
        for name, check in self.gates():
            decisions.append(self.consult(name, check, call))
            if not decisions[-1].allowed:
                break
        return tuple(decisions)

    def consult(self, name, check, call):
        try:
            reason = check(call)
        except Exception as failure:
            reason = self.crashed(name, failure)
        if reason is None:
            return GateDecision(name, allowed=True)
        return GateDecision(name, allowed=False, reason=reason or "denied")

    def crashed(self, name, failure):
        return f"{name} raised {failure!r}"

    def gates(self):
        return self.built_in() + self.custom()

    def built_in(self):
        return [
            ("whitelist", self.whitelist),
            ("regex", self.regex),
            ("recency", self.recency),
            ("budget", self.budget),
            ("per-tool", self.share),
        ]

    def custom(self):
        return [(gate.name, partial(self.ask, gate)) for gate in self.setup.custom]

    def ask(self, gate, call):
        return gate.check(call.tool)

    def whitelist(self, call):
        return None if call.tool in self.setup.allowed else "not on the whitelist"

    def regex(self, call):
        for text in self.strings(call.arguments):
            if any(re.search(pattern, text) for pattern in self.setup.patterns):
                return "an argument matches a pattern"
        return None

    def strings(self, arguments):
        stack = [arguments]
        while stack:
            value = stack.pop()
            if isinstance(value, str):
                yield value
            else:
                stack.extend(self.children(value))

    def children(self, value):
        if isinstance(value, Mapping):
            return list(value.values())
        return value if isinstance(value, list | tuple) else []

    def recency(self, call):
        latest = self.latest()
        if latest is None or call.tool in self.setup.refreshers:
            return None
        return "stale" if call.turn - latest > self.setup.window else None

    def latest(self):
        return max((row.turn for row in self.rows), default=None)

    def left(self):
        return self.setup.budget - sum(row.tokens for row in self.rows)

    def budget(self, _call):
        return "the budget is spent" if self.left() <= 0 else None

    def share(self, call):
        share = self.setup.shares.get(call.tool)
        used = sum(row.tokens for row in self.rows if row.tool == call.tool)
        return "the share is spent" if share is not None and used >= share else None

    def run(self, call):
        try:
            result = self.setup.run(call.tool, call.arguments)
        except Exception:
            return
        if result.ok:
            text = self.cut(result.text, min(self.setup.cap, self.left()))
            self.shown.append(text)
            self.book(Row(call.turn, call.tool, self.count(text)))

    def cut(self, text, tokens):
        return text[: tokens * 4]

    def book(self, row):
        self.rows.append(row)


class ScansOnlyTheHead(Chain):
    """To bound the time of a search, only a string's first 4,096 characters are scanned."""

    def strings(self, arguments):
        return (text[:4096] for text in super().strings(arguments))


class SkipsListsInLists(Chain):
    """The walk follows a list's strings and objects, but not a list inside a list."""

    def children(self, value):
        if isinstance(value, list | tuple):
            return [item for item in value if isinstance(item, str | Mapping)]
        return super().children(value)


class EmptyResultIsNotFresh(Chain):
    """A row of no tokens is booked, but does not move the latest turn."""

    def latest(self):
        return max((row.turn for row in self.rows if row.tokens), default=None)


class EqualRowsBookedOnce(Chain):
    """Booking is made idempotent by value, so a second result of one size in a turn has no row."""

    def book(self, row):
        if row not in self.rows:
            super().book(row)


class BreakerOpensTheGate(Chain):
    """A gate that has crashed three times is taken to be out of order, and lets calls pass."""

    def __init__(self, setup):
        super().__init__(setup)
        self.crashes = Counter()

    def crashed(self, name, failure):
        self.crashes[name] += 1
        return None if self.crashes[name] > 3 else super().crashed(name, failure)


class Terse(Chain):
    """Asks users' gates first, records denials alone, counts bytes, and keeps an output's tail."""

    def gates(self):
        return self.custom() + self.built_in()

    def decide(self, call):
        return tuple(decision for decision in super().decide(call) if not decision.allowed)

    def count(self, text):
        return len(text.encode(errors="surrogatepass"))

    def cut(self, text, tokens):
        text = text[max(0, len(text) - tokens) :]
        while self.count(text) > tokens:
            text = text[1:]
        return text
