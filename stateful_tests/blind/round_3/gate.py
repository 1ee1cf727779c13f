"""A gate chain written from the rules, and its variants."""

import re
from collections.abc import Mapping
from functools import partial

from harnesscheck import Target
from harnesscheck.gate import EachCall, GateDecision, Outcome, Report, Row

FEATURES = frozenset({"regex", "custom-gates", "output-cap", "per-tool-budget", "refresh"})


def count(text):
    """A token is four bytes of UTF-8."""
    return (len(text.encode(errors="surrogatepass")) + 3) // 4


class Chain:
    def __init__(self, setup):
        self.setup = setup
        self.outcomes = []
        self.rows = []
        self.shown = []
        self.refusals = 0

    @classmethod
    def target(cls):
        def adapter(setup):
            chain = cls(setup)
            return EachCall(submit=chain.submit, report=chain.report, count=count)

        return Target(gate=adapter, features=FEATURES)

    def report(self):
        return Report(
            outcomes=list(self.outcomes),
            rows=list(self.rows),
            refusals=self.refusals,
            shown=list(self.shown),
        )

    def submit(self, call):
        decisions = self.decide(call)
        allowed = all(decision.allowed for decision in decisions)
        self.outcomes.append(Outcome(call.turn, call.tool, allowed, decisions))
        if not allowed:
            self.refusals += 1
            return
        try:
            result = self.setup.run(call.tool, call.arguments)
        except Exception:
            return
        if result.ok:
            text = self.cut(result.text, min(self.setup.cap, self.setup.budget - self.tokens()))
            self.shown.append(text)
            self.rows.append(Row(call.turn, call.tool, count(text)))

    def cut(self, text, room):
        if count(text) <= room:
            return text
        return text.encode(errors="surrogatepass")[: 4 * room].decode(errors="ignore")

    def decide(self, call):
        decisions = []
        for name, gate in self.gates():
            try:
                reason = gate(call)
            except Exception as error:
                reason = repr(error)
            if reason is not None:
                return (*decisions, GateDecision(name, False, reason or "denied"))
            decisions.append(GateDecision(name, True))
        return tuple(decisions)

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
        def ask(gate, call):
            return gate.check(call.tool)

        return [(gate.name, partial(ask, gate)) for gate in self.setup.custom]

    def whitelist(self, call):
        return None if call.tool in self.setup.allowed else "not an allowed tool"

    def regex(self, call):
        for text in self.strings(call.arguments):
            if any(re.search(pattern, text) for pattern in self.setup.patterns):
                return "an argument is forbidden"
        return None

    def strings(self, value):
        stack = [value]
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
        if not self.rows or call.tool in self.setup.refreshers:
            return None
        return "stale" if call.turn - self.latest_turn() > self.setup.window else None

    def latest_turn(self):
        return self.rows[-1].turn

    def budget(self, call):
        return "the budget is spent" if self.tokens() >= self.setup.budget else None

    def tokens(self):
        return sum(row.tokens for row in self.rows)

    def share(self, call):
        share = self.setup.shares.get(call.tool)
        used = sum(row.tokens for row in self.rows if row.tool == call.tool)
        return "the share is spent" if share is not None and used >= share else None


# Defects


class ScansOnlyTheHead(Chain):
    """Bounds the cost of matching by searching only the first 4,096 characters of a string."""

    def strings(self, value):
        return (text[:4096] for text in super().strings(value))


class SkipsListsInLists(Chain):
    """Looks for strings and objects in a list, but not for further lists."""

    def children(self, value):
        children = super().children(value)
        if isinstance(value, Mapping):
            return children
        return [child for child in children if isinstance(child, str | Mapping)]


class ReusesLastVerdict(Chain):
    """Gives a call that repeats the one before, in the same turn, the same verdict."""

    def __init__(self, setup):
        super().__init__(setup)
        self.last = None, ()

    def decide(self, call):
        if self.last[0] != call:
            self.last = call, super().decide(call)
        return self.last[1]


class EmptyResultIsNoNews(Chain):
    """Moves the latest turn only when the total of tokens grows."""

    def latest_turn(self):
        return max((row.turn for row in self.rows if row.tokens), default=self.rows[0].turn)


class CutsByCharacters(Chain):
    """Counts tokens by bytes but cuts by characters, so text outside ASCII passes the cap."""

    def cut(self, text, room):
        return text[: 4 * room]


# Unusual, but correct


class TerseChain(Chain):
    """Asks the user's gates first, records denials alone, and keeps a short tail of long text."""

    def gates(self):
        return self.custom() + self.built_in()

    def decide(self, call):
        return tuple(decision for decision in super().decide(call) if not decision.allowed)

    def cut(self, text, room):
        return text if count(text) <= room else super().cut(text[::-1], (room + 1) // 2)[::-1]
