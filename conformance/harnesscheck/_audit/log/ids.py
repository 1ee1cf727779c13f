"""Plans and steps are counted from 1, so an id names one call for the whole log.

The loop judge takes names as it finds them. In a log, a name that comes round again would let a
call that is over, or was refused, run under a new verdict.
"""

from harness_impl._log import records
from harness_impl._log._format import TYPES
from harness_spec._internal.loop import rules
from harnesscheck._audit.log.values import Breaches


class Ids:
    def __init__(self, breaches: Breaches) -> None:
        self._breaches = breaches
        self._plans = self._steps = 0  # committed; and started, of the last plan
        self._step: str | None = None  # the one under way
        self._lost = False  # after one fault, every later id would be wrong too

    def see(self, event: records.Event) -> None:
        match event:
            case records.PlanRequest() | records.PlanDraft():
                self._expect(event, event.plan, self._plans + 1)
            case records.PlanCommit():
                self._plans, self._steps, self._step = self._plans + 1, 0, None
                self._expect(event, event.plan, self._plans)
            case records.StepStart():
                self._steps += 1
                self._step = f"{self._plans}.{self._steps}"
                self._expect(event, event.step, self._step)
            case records.StepContinue() | records.StepEnd():
                self._expect(event, event.step, self._step)
                self._step = None if isinstance(event, records.StepEnd) else self._step
            case records.ToolCall():
                self._expect(event, event.call.rpartition(".")[0], self._step)

    def _expect(self, event: records.Event, found: object, due: object) -> None:
        if found != due and not self._lost:
            self._lost, kind = True, TYPES[type(event)]
            instead = "no step is under way" if due is None else f"{due} is due"
            self._breaches.demand(rules.FOLLOWS_PLAN, False, f"{kind} for {found}, where {instead}")
