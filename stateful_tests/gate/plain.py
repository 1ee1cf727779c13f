"""A correct chain, in small methods so that each mutant overrides one. It uses no spec decision."""

import re

from harnesscheck import Target, gate

FEATURES = frozenset({"regex", "custom-gates", "output-cap", "per-tool-budget", "refresh"})


def strings(value):
    if isinstance(value, str):
        return [value]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [text for item in inner for text in strings(item)]


class PlainChain:
    order = ("whitelist", "regex", "recency", "budget", "per-tool")

    def __init__(self, setup):
        self.setup = setup
        self.outcomes, self.rows, self.shown, self.refusals = [], [], [], 0

    def count(self, text):
        return len(text.split())

    def used(self, tool=None):
        return sum(row.tokens for row in self.rows if tool in (None, row.tool))

    def forbidden(self, call):
        return call.tool not in self.setup.allowed

    def matches(self, call):
        return any(re.search(p, text) for p in self.setup.patterns for text in self.texts(call))

    def texts(self, call):
        return strings(call.arguments)

    def stale(self, call):
        return not self.refreshes(call) and bool(self.rows) and self.age(call) > self.setup.window

    def refreshes(self, call):
        return call.tool in self.setup.refreshers

    def age(self, call):
        return call.turn - self.rows[-1].turn

    def spent(self, call):
        return self.used() >= self.setup.budget

    def share_spent(self, call):
        return call.tool in self.setup.shares and self.used(call.tool) >= self.share(call)

    def share(self, call):
        return self.setup.shares[call.tool]

    def gates(self):
        built_in = {
            "whitelist": self.forbidden,
            "regex": self.matches,
            "recency": self.stale,
            "budget": self.spent,
            "per-tool": self.share_spent,
        }
        custom = [(g.name, lambda call, g=g: g.check(call.tool)) for g in self.setup.custom]
        return [(name, built_in[name]) for name in self.order] + custom

    def ask(self, denies, call):
        try:
            return bool(denies(call))
        except Exception:
            return True

    def decide(self, call):
        """The name of the gate that denies, if any."""
        return next((name for name, denies in self.gates() if self.ask(denies, call)), None)

    def record(self, call, denier):
        decisions = [gate.GateDecision(denier, False, "no")] if denier else []
        self.outcomes.append(gate.Outcome(call.turn, call.tool, not denier, decisions))

    def submit(self, call):
        denier = self.decide(call)
        self.record(call, denier)
        if denier:
            self.refuse(call, denier)
        else:
            self.dispatch(call)

    def refuse(self, call, denier):
        self.refusals += 1

    def dispatch(self, call):
        try:
            result = self.setup.run(call.tool, call.arguments)
        except Exception as error:
            return self.raised(call, str(error))
        return self.succeeded(call, result.text) if result.ok else self.failed(call, result.text)

    def raised(self, call, text):
        pass

    def failed(self, call, text):
        pass

    def succeeded(self, call, text):
        shown = self.cut(text)
        self.shown.append(shown)
        self.book(call, self.count(shown))

    def limit(self):
        return max(0, min(self.setup.cap, self.setup.budget - self.used()))

    def cut(self, text):
        return " ".join(text.split()[: self.limit()])

    def book(self, call, tokens):
        self.rows.append(gate.Row(call.turn, call.tool, tokens))

    def run(self, calls):
        for call in calls:
            self.submit(call)
        return self.report()

    def report(self):
        return gate.Report(
            outcomes=self.outcomes, rows=self.rows, refusals=self.refusals, shown=self.shown
        )


def each_call(kind, features=FEATURES):
    def adapter(setup):
        chain = kind(setup)
        return gate.EachCall(submit=chain.submit, report=chain.report, count=chain.count)

    return Target(gate=adapter, features=features)


def whole_list(kind, features=FEATURES):
    def adapter(setup):
        chain = kind(setup)
        return gate.WholeList(run=chain.run, count=chain.count)

    return Target(gate=adapter, features=features)
