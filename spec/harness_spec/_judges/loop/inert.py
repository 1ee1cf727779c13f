"""Judges what must change nothing: an illegal input, a repeated result, or a rebuild."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness_spec._judges.loop.monitor import Monitor
from harness_spec._judges.loop.states import States
from harness_spec._rule import Rule
from harness_spec.loop import _rules as rules
from harness_spec.loop._table import State
from harness_spec.loop._trace import Raised, Returned


@dataclass(frozen=True)
class Inert:
    monitor: Monitor
    states: States
    rule: Rule  # by which nothing may happen until the next input

    def violated(self, what: str) -> None:
        occasion = {
            rules.REPLAYS.id: "rebuilding the session",
            rules.RESULT_MATCHES_STEP.id: "a repeated result",
        }.get(self.rule.id, "input that the session could not take")
        self.monitor.demand(self.rule, False, f"{occasion} {what}")

    def check_unmoved(self, state: State) -> None:
        if state is not (was := self.states.state):
            if was is State.DONE and self.rule is not rules.LEGAL_TRANSITIONS:
                self.states.see(state)  # DONE is final, whatever the input
            self.violated(f"moved it from {was} to {state}")

    def replied(self, fact: Returned | Raised, awaited: Sequence[str]) -> None:
        """The loop may raise. Some inputs it may also ignore, and say again what it said last."""
        self.check_unmoved(fact.state)
        if isinstance(fact, Returned):
            ignored = self.rule is rules.LEGAL_TRANSITIONS and fact.reason is None
            if self.rule is rules.RESULT_MATCHES_STEP:
                ignored = sorted(call.name for call in fact.calls) == sorted(awaited)
            if not ignored:
                self.violated("was accepted")
        self.monitor.check(self.rule, True)
        self.monitor.enter(self.rule)
