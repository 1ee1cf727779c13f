"""The gate facts that are possible."""

from collections.abc import Sequence

from harness_spec._internal.gate import Fact, Setup, Step, trace
from harnesscheck._core.fact_validator import FactValidator, count, need
from harnesscheck._core.part import Offer
from harnesscheck.gate._tools import arguments
from harnesscheck.gate._world import _at_an_edge


class GateFactValidator(FactValidator[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self._calls = self._turn = 0
        self._may_stop = _at_an_edge(setup)  # a declined set-up, or a list that raised, is silent
        self._stopped = self._ran = False

    def begin(self, step: Step, facts: Sequence[Fact]) -> None:
        if not facts:
            need(self._may_stop, "an `ask` step has no facts")
            self._stopped = True
            return
        need(not self._stopped, "facts follow a step that had none")
        for kind, name, place in _FRAME:
            alone = count(kind, facts) == 1 and len(facts) >= len(_FRAME)
            need(alone and isinstance(facts[place], kind), f"`{name}` is missing or out of place")
        self._calls += 1
        self._turn = max(step.turn, self._turn, 1)
        self._ran = trace.Dispatched(self._calls) in facts
        self._may_stop = bool(count(trace.Escaped, facts))

    def admit(self, step: Step, fact: Fact) -> None:
        if isinstance(fact, trace.Dispatched):
            need(1 <= fact.call <= self._calls, "a call is dispatched that was never asked")
        elif not isinstance(fact, trace.Counted):
            need(fact.call == self._calls, f"this step's call is number {self._calls}")
        match fact:
            case trace.Asked():
                need(fact.turn == self._turn, f"this call's turn is {self._turn}")
                need(fact.tool == step.tool, "`asked` names another tool than its step")
                need(
                    fact.arguments == arguments(step),
                    "`arguments` must be the step's, with `reply` added",
                )
            case trace.Consulted():
                known = any(gate.name == fact.gate for gate in self.setup.custom)
                need(known, "a gate is consulted that is not in the set-up's `custom`")
            case trace.Ended(output=output):
                succeeded = self._ran and step.reply is trace.Reply.RESULT
                need((output is not None) == succeeded, "`output` is for a success, and only one")
                counts = (output.tokens, output.shown, output.kept) if output else ()
                need(all(n is None or n >= 0 for n in counts), "a text has negative tokens")


_FRAME = ((trace.Asked, "asked", 0), (trace.Ended, "ended", -2), (trace.Counted, "counted", -1))
