"""Plans and steps are counted from 1, so an id names one call for the whole log.

The loop judge takes names as it finds them. In a log, a name that comes round again would let a
call that is over, or was refused, run under a new verdict.
"""

from harness_spec.loop import _rules as rules
from harnesscheck._audit._values import Breaches, Record


class Ids:
    def __init__(self, breaches: Breaches) -> None:
        self._breaches = breaches
        self._plans = self._steps = 0  # committed; and started, of the last plan
        self._step: str | None = None  # the one under way
        self._lost = False  # after one fault, every later id would be wrong too

    def see(self, record: Record) -> None:
        match kind := record["type"]:
            case "plan.request" | "plan.draft":
                self._expect(kind, record["plan"], self._plans + 1)
            case "plan.commit":
                self._plans, self._steps, self._step = self._plans + 1, 0, None
                self._expect(kind, record["plan"], self._plans)
            case "step.start":
                self._steps += 1
                self._step = f"{self._plans}.{self._steps}"
                self._expect(kind, record["step"], self._step)
            case "step.continue":
                self._expect(kind, record["step"], self._step)
            case "step.end":
                self._expect(kind, record["step"], self._step)
                self._step = None
            case "tool.call":
                self._expect(kind, record["call"].rpartition(".")[0], self._step)

    def _expect(self, kind: str, found: object, due: object) -> None:
        if found != due and not self._lost:
            self._lost = True
            instead = "no step is under way" if due is None else f"{due} is due"
            self._breaches.demand(rules.FOLLOWS_PLAN, False, f"{kind} for {found}, where {instead}")
