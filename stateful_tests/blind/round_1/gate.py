"""A small gate chain, its defects, and an unusual correct one."""

import re
from collections.abc import Mapping

from harnesscheck import Target, gate

FEATURES = frozenset({"regex", "custom-gates", "output-cap", "per-tool-budget", "refresh"})


class Chain:
    def __init__(self, setup):
        self.setup = setup
        self.outcomes = []
        self.rows = []
        self.shown = []
        self.refusals = 0

    def count(self, text):
        return (len(text.encode(errors="replace")) + 3) // 4

    def gates(self):
        return [
            ("whitelist", self.whitelist),
            ("regex", self.regex),
            ("recency", self.recency),
            ("budget", self.budget),
            ("per-tool", self.share),
            *self.custom(),
        ]

    def custom(self):
        return [(its.name, lambda call, its=its: its.check(call.tool)) for its in self.setup.custom]

    def whitelist(self, call):
        return None if call.tool in self.setup.allowed else "not allowed"

    def strings(self, value):
        stack = [value]
        while stack:
            item = stack.pop()
            if isinstance(item, str):
                yield item
            else:
                stack.extend(self.children(item))

    def children(self, value):
        if isinstance(value, Mapping):
            return value.values()
        return value if isinstance(value, list | tuple) else ()

    def matches(self, pattern, text):
        return re.search(pattern, text)

    def regex(self, call):
        texts = self.strings(call.arguments)
        hit = any(self.matches(pattern, text) for text in texts for pattern in self.setup.patterns)
        return "a forbidden argument" if hit else None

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

    def ask(self, check, call):
        try:
            reason = check(call)
        except Exception as error:
            return self.crashed(error)
        return None if reason is None else reason or "denied"

    def crashed(self, error):
        return f"the gate raised {type(error).__name__}"

    def decide(self, call):
        decisions = []
        for name, check in self.gates():
            reason = self.ask(check, call)
            decisions.append(gate.GateDecision(name, not reason, reason or ""))
            if reason:
                break
        return decisions

    def submit(self, call):
        decisions = self.decide(call)
        allowed = all(decision.allowed for decision in decisions)
        self.outcomes.append(gate.Outcome(call.turn, call.tool, allowed, decisions))
        if not allowed:
            self.refuse(call)
            return
        try:
            result = self.setup.run(call.tool, call.arguments)
        except Exception:
            return
        if result.ok:
            room = min(self.setup.cap, self.left())
            text = result.text if self.count(result.text) <= room else self.cut(result.text, room)
            self.shown.append(text)
            self.book(gate.Row(call.turn, call.tool, self.count(text)))

    def refuse(self, _call):
        self.refusals += 1

    def cut(self, text, room):
        return text.encode(errors="replace")[: 4 * room].decode(errors="ignore")

    def book(self, row):
        self.rows.append(row)

    def report(self):
        return gate.Report(
            outcomes=list(self.outcomes),
            rows=list(self.rows),
            refusals=self.refusals,
            shown=list(self.shown),
        )


def target(cls):
    def adapter(setup):
        chain = cls(setup)
        return gate.EachCall(submit=chain.submit, report=chain.report, count=chain.count)

    return Target(gate=adapter, features=FEATURES)


class ScansOnlyTheHead(Chain):
    """Bounds the cost of a pattern by searching only the first 64 KiB of an argument."""

    def matches(self, pattern, text):
        return re.search(pattern, text[: 64 * 1024])


class SkipsListsInLists(Chain):
    """Expects a list to hold strings or objects, and passes over the rows of a table."""

    def children(self, value):
        if isinstance(value, list | tuple):
            return [item for item in value if isinstance(item, str | Mapping)]
        return super().children(value)


class SilentCrashAllows(Chain):
    """Uses a crash's message as the reason, so a bare assert gives none and allows."""

    def crashed(self, error):
        return str(error)


class CutsByCharacters(Chain):
    """Counts tokens in bytes but cuts in characters, which agree for ASCII alone."""

    def cut(self, text, room):
        return text[: 4 * room]


class MarkOutgrowsBudget(Chain):
    """Reserves room for the mark, but adds it even when less than the mark is left."""

    mark = "[output truncated]"

    def cut(self, text, room):
        return super().cut(text, max(0, room - self.count(self.mark))) + self.mark


class LedgerDropsTwins(Chain):
    """Makes booking idempotent by the row's value, so two equal results in a turn get one row."""

    def book(self, row):
        if row not in self.rows:
            super().book(row)


class EmptyResultIsNotFresh(Chain):
    """Takes the latest turn only from rows that have tokens."""

    def latest(self):
        return max((row.turn for row in self.rows if row.tokens), default=None)


class TerseTailKeeper(Chain):
    """Asks custom gates first, records only denials, counts words, and keeps half a cap's tail."""

    def count(self, text):
        return len(text.split())

    def gates(self):
        custom = self.custom()
        gates = super().gates()
        return custom + gates[: len(gates) - len(custom)]

    def decide(self, call):
        return [decision for decision in super().decide(call) if not decision.allowed]

    def cut(self, text, room):
        keep = (room + 1) // 2
        return text[len(text.rsplit(None, keep)[0]) :].lstrip() if keep else ""


BROKEN = {
    ScansOnlyTheHead: "gate.regex",
    SkipsListsInLists: "gate.regex-per-argument",
    SilentCrashAllows: "gate.crash-refuses",
    CutsByCharacters: "gate.truncates-after-run",
    MarkOutgrowsBudget: "gate.budget-never-overshot",
    LedgerDropsTwins: "gate.ledger-only-successes",
    EmptyResultIsNotFresh: "gate.recency",
}
UNUSUAL = [TerseTailKeeper]
