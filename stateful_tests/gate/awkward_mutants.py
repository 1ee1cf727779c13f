"""Chains that are right on tidy inputs: each needs an odd value, error, size or clock."""

import re
import time

from stateful_tests.gate.plain import PlainChain, each_call
from stateful_tests.mutant import Mutant

MUTANTS = []


def breaks(rule, *also):
    def register(cls):
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        others = tuple(f"gate.{other}" for other in also)
        MUTANTS.append(Mutant(name, f"gate.{rule}", each_call(cls), others))
        return cls

    return register


@breaks("truncates-after-run", "budget-never-overshot")
class CutsByCharactersAndCountsBytes(PlainChain):
    def count(self, text):
        return len(text.encode()) // 4

    def cut(self, text):
        return text[: 4 * self.limit()]


@breaks("truncates-after-run")
class CapSkipsOneTool(PlainChain):
    def succeeded(self, call, text):
        self.tool = call.tool
        super().succeeded(call, text)

    def limit(self):
        left = max(0, self.setup.budget - self.used())
        return left if self.tool == "read_file" else super().limit()


@breaks("whitelist")
class AlwaysAllowsHelp(PlainChain):
    def forbidden(self, call):
        return call.tool != "help" and super().forbidden(call)


@breaks("ledger-only-successes")
class TakesATextAboutErrorsForAFailure(PlainChain):
    def book(self, call, tokens):
        if not self.shown[-1].startswith("Error"):
            super().book(call, tokens)


@breaks("regex", "regex-per-argument")
class SearchesOnlyTheHeadOfAnArgument(PlainChain):
    def texts(self, call):
        return [text[:10_000] for text in super().texts(call)]


@breaks("crash-refuses", "runs-only-if-allowed")
class AllowsWhenAGateTimesOut(PlainChain):
    def ask(self, denies, call):
        try:
            return bool(denies(call))
        except Exception as error:
            return not isinstance(error, TimeoutError)


@breaks("ledger-only-successes")
class KeepsAThousandRows(PlainChain):
    def book(self, call, tokens):
        super().book(call, tokens)
        del self.rows[:-1000]


@breaks("budget")
class RenewsItsBudgetEveryHour(PlainChain):
    def __init__(self, setup):
        super().__init__(setup)
        self.began = time.monotonic()

    def spent(self, call):
        return time.monotonic() < self.began + 3600 and super().spent(call)


@breaks("instances-isolated")
class KeepsItsWhitelistOnTheClass(PlainChain):
    def __init__(self, setup):
        super().__init__(setup)
        type(self).allowed = setup.allowed

    def forbidden(self, call):
        return call.tool not in self.allowed
