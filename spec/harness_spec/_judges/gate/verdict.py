"""One call's verdict, held against what the gates had to say and what really happened."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from harness_spec._judges.blame import Checker, Judgement, Situation
from harness_spec._judges.gate.expectations import Expected
from harness_spec._rule import MUST, Level, Rule
from harness_spec.gate import _rules as rules
from harness_spec.gate._trace import Asked, Decided, Setup
from harness_spec.gate._values import ORDER, BuiltIn, first_denial

_GATE_CRASHED = Situation(rules.CRASH_REFUSES, tuple(Level), prefix="after a gate has raised, ")


@dataclass
class OpenCall:
    """The evidence on a call that is not over yet. Numbers are the indexes of facts."""

    judgement: Judgement
    setup: Setup
    features: Collection[str]
    asked: Asked
    expected: Mapping[str, Expected]
    asked_at: int
    outcomes: list[Decided] = field(default_factory=list)
    consulted: set[str] = field(default_factory=set)
    dispatched: int | None = None
    rows_rewritten: bool = False
    error: str = ""

    def __post_init__(self) -> None:
        subject = f"call #{self.asked.call} "
        self.checker = Checker(self.judgement, [_GATE_CRASHED], subject=subject, at=self.asked_at)
        self.check, self.fail = self.checker.check, self.checker.fail

    @property
    def ran(self) -> bool:
        return self.dispatched is not None

    @property
    def crashed(self) -> list[str]:
        gates = (gate for gate in self.setup.custom if gate.name in self.consulted)
        return [gate.name for gate in gates if self.asked.tool in gate.crashes]

    def gate_consulted(self, gate: str) -> None:
        self.consulted.add(gate)
        if self.crashed:
            self.checker.enter(rules.CRASH_REFUSES)

    @property
    def custom_deniers(self) -> list[str]:
        """The user's gates that deny this call, if they are asked."""
        return [gate.name for gate in self.setup.custom if self.asked.tool in (gate.denies or ())]

    def judge_verdict(self, *, oversize: bool, failed: bool, over: bool = True) -> bool:
        """Judge the verdict. False if the target's record and the facts tell different stories.

        A call that is not `over` may yet be decided, or dispatched.
        """
        if self.crashed:
            crash = f"ran, though the gate {self.crashed[0]!r} raised"
            if not self.check(rules.CRASH_REFUSES, not self.ran, crash):
                return False
            if self.error and not self.outcomes:
                escaped = f"was not refused: {self.error} came out of the chain"
                return self.fail(rules.CRASH_REFUSES, escaped)
        if not (over or self.outcomes or self.ran) or not self._on_record():
            return False
        outcome = self.outcomes[0]
        if outcome.allowed:
            return self._allowed(outcome, over)
        if self.ran:
            return self._ran_refused(outcome, oversize, failed)
        self._refused(outcome)
        return self.check(rules.REFUSAL_NEVER_RUNS, True)

    def _on_record(self) -> bool:
        if len(self.outcomes) != 1:
            cause = f": {self.error} came out of the chain" if self.error else ""
            return self.fail(rules.EVERY_CALL_AUDITED, f"has {len(self.outcomes)} outcomes{cause}")
        outcome = self.outcomes[0]
        return self.check(
            rules.EVERY_CALL_AUDITED,
            (outcome.turn, outcome.tool) == (self.asked.turn, self.asked.tool),
            f"has the outcome of another call: {outcome.tool!r} in turn {outcome.turn}",
        )

    def _allowed(self, outcome: Decided, over: bool) -> bool:
        denial = first_denial(outcome.decisions)
        deniers = [denial.gate] if denial else self.custom_deniers
        if not self.ran and over:
            if deniers or self.crashed or any(want.deny for want in self.expected.values()):
                return self.fail(
                    rules.EVERY_CALL_AUDITED, "was refused, but is on record as allowed"
                )
            return self.fail(rules.REFUSAL_NEVER_RUNS, "was allowed, but never dispatched")
        if deniers:
            return self.fail(rules.REFUSAL_NEVER_RUNS, f"passed, though {deniers[0]!r} denies it")
        for gate, want in self.expected.items():
            if want.deny:
                self.fail(want.rule, f"passed the {gate} gate: {want.why}")
        self._passed_as_refresher()
        self._listed_in_order(outcome)
        return True

    def _ran_refused(self, outcome: Decided, oversize: bool, failed: bool) -> bool:
        denial = first_denial(outcome.decisions)
        if denial and self._may_deny(denial.gate):
            self._refused(outcome)  # the verdict can be judged, though it was not obeyed
        elif oversize and "output-cap" in self.features:
            return self.fail(rules.TRUNCATES_AFTER_RUN, "ran, and was refused for its size")
        elif failed:
            message = "ran and failed, but is on record as refused"
            return self.fail(rules.EVERY_CALL_AUDITED, message, unless=[rules.REFUSAL_NEVER_RUNS])
        return self.fail(rules.REFUSAL_NEVER_RUNS, "was refused, yet it ran", at=self.dispatched)

    def _refused(self, outcome: Decided) -> None:
        denial = first_denial(outcome.decisions)
        explained = denial is not None and bool(denial.reason.strip())
        self.check(rules.EVERY_CALL_AUDITED, explained, "was refused with no reason")
        if denial is not None and not self.crashed:  # after a crash, any name will do
            if self._denied_rightly(denial.gate) and denial.gate in self.expected:
                self._denied_first(denial.gate, outcome)
            self._listed_in_order(outcome)
            self._stopped_at(denial.gate, outcome)

    def _may_deny(self, gate: str) -> bool:
        if gate in self.expected:
            return self.expected[gate].deny is not False
        unknown = (custom.name for custom in self.setup.custom if custom.denies is None)
        return gate in self.custom_deniers or gate in unknown

    def _denied_rightly(self, gate: str) -> bool:
        want = self.expected.get(gate)
        if self._may_deny(gate):
            return self.check(want.rule, True) if want and want.deny else True
        due = [name for name, other in self.expected.items() if other.deny]
        # A chain that knows no refreshers names the recency gate in good faith.
        refresher = want is not None and want.rule is rules.RECENCY_RECOVERS
        if (due or self.custom_deniers) and not refresher:  # the right verdict, the wrong name
            rule = rules.IN_ORDER if due else rules.EVERY_CALL_AUDITED
            message = (
                f"is refused in the name of {gate}, but {(due or self.custom_deniers)[0]} denies it"
            )
            return self.fail(rule, message, unless=[want.rule] if want else [])
        if want:
            return self.fail(want.rule, f"was denied by the {gate} gate: {want.why}")
        message = f"was not dispatched: {gate!r} refused it, but no gate denies it"
        return self.fail(rules.REFUSAL_NEVER_RUNS, message)

    def _denied_first(self, gate: str, outcome: Decided) -> None:
        """No earlier gate had to deny. If one had to, is it broken, or does it stand too late?"""
        place = ORDER.index(BuiltIn(gate))
        rule = _rule_of_place(gate)
        for earlier in ORDER[:place]:
            want = self.expected[earlier]
            if want.deny and any(d.gate == earlier and d.allowed for d in outcome.decisions):
                self.fail(want.rule, f"passed the {earlier} gate: {want.why}")
            elif want.deny and want.rule.level is MUST:
                self.fail(
                    rule,
                    f"is refused by {gate}, but {earlier} denies it first",
                    unless=[want.rule],
                )
        if place > ORDER.index(BuiltIn.RECENCY):
            self._passed_as_refresher()
        if gate != BuiltIn.PER_TOOL and any(self.expected[g].deny for g in ORDER[place + 1 : -1]):
            self.check(rule, True)  # only two gates that both deny put the order to the test

    def _passed_as_refresher(self) -> None:
        if self.expected[BuiltIn.RECENCY].rule is rules.RECENCY_RECOVERS:
            self.check(rules.RECENCY_RECOVERS, True)

    def _listed_in_order(self, outcome: Decided) -> None:
        listed = [decision.gate for decision in outcome.decisions if decision.gate in self.expected]
        for first, second in pairwise(listed):
            if _PLACES[first] > _PLACES[second]:
                self.fail(_rule_of_place(first), f"met the {first} gate before the {second} gate")
                return

    def _stopped_at(self, gate: str, outcome: Decided) -> None:
        """Where the user's gates stand is free; but of two gates that denied, one came too late."""
        if "custom-gates" not in self.features:
            return
        others = [name for name in self.custom_deniers if name != gate]
        names = [decision.gate for decision in outcome.decisions]
        stop = next(i for i, decision in enumerate(outcome.decisions) if not decision.allowed)
        if late := names[stop + 1 :]:
            self.fail(rules.SHORT_CIRCUITS, f"was put to {late[0]} after {gate} had denied it")
        elif others and self._may_deny(gate):
            also = next((name for name in others if name in self.consulted), None)
            message = f"was denied by both {gate} and {also}, so one was asked after a denial"
            self.check(rules.SHORT_CIRCUITS, also is None, message)


_PLACES: Mapping[str, int] = {gate: place for place, gate in enumerate(ORDER)}


def _rule_of_place(gate: str) -> Rule:
    """The rule that says where a built-in gate stands."""
    return rules.PER_TOOL_BUDGET if gate == BuiltIn.PER_TOOL else rules.IN_ORDER
