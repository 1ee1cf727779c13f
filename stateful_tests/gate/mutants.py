"""Gate chains with one defect each."""

import random
import re
from contextlib import suppress
from dataclasses import replace

from harnesscheck import gate
from stateful_tests.gate.plain import PlainChain, each_call, whole_list
from stateful_tests.mutant import Mutant

MUTANTS: list[Mutant] = []


def breaks(rule, *also, port=each_call):
    def register(kind):
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", kind.__name__).lower()
        MUTANTS.append(Mutant(name, f"gate.{rule}", port(kind), tuple(f"gate.{r}" for r in also)))
        return kind

    return register


@breaks("deterministic")
class CustomGatesInChanceOrder(PlainChain):
    def __init__(self, setup):
        super().__init__(replace(setup, custom=random.sample(setup.custom, len(setup.custom))))


@breaks("order")
class BudgetBeforeRecency(PlainChain):
    order = ("whitelist", "regex", "budget", "recency", "per-tool")


@breaks("order")
class RegexBeforeWhitelist(PlainChain):
    order = ("regex", "whitelist", "recency", "budget", "per-tool")


@breaks("short-circuits")
class AsksEveryGate(PlainChain):
    def decide(self, call):
        deniers = [name for name, denies in self.gates() if self.ask(denies, call)]
        return deniers[0] if deniers else None


@breaks("whitelist")
class WhitelistByPrefix(PlainChain):
    def forbidden(self, call):
        return not call.tool.startswith(tuple(self.setup.allowed))


@breaks("whitelist")
class EmptyWhitelistAllowsAll(PlainChain):
    def forbidden(self, call):
        return bool(self.setup.allowed) and super().forbidden(call)


@breaks("regex", "regex-per-argument")
class MatchesFromTheStart(PlainChain):
    def matches(self, call):
        return any(re.match(p, text) for p in self.setup.patterns for text in self.texts(call))


@breaks("regex", "regex-per-argument")
class SearchesTheFirstString(PlainChain):
    def texts(self, call):
        return super().texts(call)[:1]


@breaks("recency")
class WindowOneShort(PlainChain):
    def age(self, call):
        return super().age(call) + 1


@breaks("recency")
class EmptyLedgerIsTurnZero(PlainChain):
    def stale(self, call):
        latest = self.rows[-1].turn if self.rows else 0
        return not self.refreshes(call) and call.turn - latest > self.setup.window


@breaks("budget")
class BudgetMustBeExceeded(PlainChain):
    def spent(self, call):
        return self.used() > self.setup.budget


@breaks("budget")
class RefreshersSkipTheBudget(PlainChain):
    def spent(self, call):
        return not self.refreshes(call) and super().spent(call)


@breaks("refusal-never-runs", "runs-only-if-allowed", "crash-refuses")
class RunsAndHidesTheResult(PlainChain):
    def refuse(self, call, denier):
        super().refuse(call, denier)
        with suppress(Exception):
            self.setup.run(call.tool, call.arguments)


@breaks("refusal-never-runs", "runs-only-if-allowed", "crash-refuses")
class CustomGatesOnlyAdvise(PlainChain):
    def decide(self, call):
        denier = super().decide(call)
        return denier if denier in self.order else None


@breaks("refusal-never-in-ledger", port=whole_list)
class RefusalIsAZeroRow(PlainChain):
    def refuse(self, call, denier):
        super().refuse(call, denier)
        self.book(call, 0)


@breaks("refusal-never-in-ledger")
class RefusalIsANegativeRow(PlainChain):
    def refuse(self, call, denier):
        super().refuse(call, denier)
        self.book(call, -1)


@breaks("refusals-counted")
class BudgetRefusalsUncounted(PlainChain):
    def refuse(self, call, denier):
        self.refusals += denier != "budget"


@breaks("refusals-counted")
class FailuresCountAsRefusals(PlainChain):
    def failed(self, call, text):
        self.refusals += 1


@breaks("ledger-only-successes")
class BooksReturnedErrors(PlainChain):
    failed = PlainChain.succeeded


@breaks("ledger-only-successes")
class BooksTheUncutSize(PlainChain):
    def succeeded(self, call, text):
        self.shown.append(self.cut(text))
        self.book(call, self.count(text))


@breaks("ledger-only-successes", port=whole_list)
class OneRowForEachTurn(PlainChain):
    def book(self, call, tokens):
        self.rows = [row for row in self.rows if row.turn != call.turn]
        super().book(call, tokens)


@breaks("ledger-only-successes")
class EmptyResultHasNoRow(PlainChain):
    def book(self, call, tokens):
        if tokens:
            super().book(call, tokens)


@breaks("every-call-audited")
class RaisingToolLosesItsOutcome(PlainChain):
    def raised(self, call, text):
        self.outcomes.pop()


@breaks("every-call-audited")
class RefusesWithoutAReason(PlainChain):
    def record(self, call, denier):
        decisions = [gate.GateDecision(denier, False)] if denier else []
        self.outcomes.append(gate.Outcome(call.turn, call.tool, not denier, decisions))


@breaks("every-call-audited", port=whole_list)
class ListsRefusalsFirst(PlainChain):
    def report(self):
        return replace(super().report(), outcomes=sorted(self.outcomes, key=lambda o: o.allowed))


@breaks("truncates-after-run", "runs-only-if-allowed")
class RefusesLargeOutput(PlainChain):
    def succeeded(self, call, text):
        if self.count(text) <= self.limit():
            return super().succeeded(call, text)
        self.outcomes.pop()
        self.record(call, "budget")
        return self.refuse(call, "budget")


@breaks("truncates-after-run")
class CapOneTooHigh(PlainChain):
    def __init__(self, setup):
        super().__init__(replace(setup, cap=setup.cap + 1))


@breaks("crash-refuses", "runs-only-if-allowed")
class CrashedGateAllows(PlainChain):
    def ask(self, denies, call):
        with suppress(Exception):
            return bool(denies(call))
        return False


@breaks("crash-refuses", port=whole_list)
class GateCrashEscapes(PlainChain):
    def ask(self, denies, call):
        return bool(denies(call))


@breaks("budget-never-overshot")
class CutsToTheCapAlone(PlainChain):
    def limit(self):
        return self.setup.cap


@breaks("regex-per-argument")
class JoinsTheArguments(PlainChain):
    def texts(self, call):
        return [" ".join(super().texts(call))]


@breaks("regex-per-argument")
class SearchesTheTopLevel(PlainChain):
    def texts(self, call):
        return [value for value in call.arguments.values() if isinstance(value, str)]


@breaks("per-tool-budget")
class ShareMustBeExceeded(PlainChain):
    def share(self, call):
        return super().share(call) + 1


@breaks("per-tool-budget")
class ShareBeforeTheBudget(PlainChain):
    order = ("whitelist", "regex", "recency", "per-tool", "budget")


@breaks("recency-recovers")
class IgnoresRefreshers(PlainChain):
    def refreshes(self, call):
        return False


@breaks("runs-only-if-allowed", "refusal-never-runs")
class NeverAsksTheCustomGates(PlainChain):
    def __init__(self, setup):
        super().__init__(replace(setup, custom=()))


@breaks("runs-only-if-allowed", "crash-refuses")
class DropsAGateThatHasCrashed(PlainChain):
    def ask(self, denies, call):
        try:
            return bool(denies(call))
        except Exception:
            self.setup = replace(self.setup, custom=())
            return True
