"""The task facts that are possible."""

from collections.abc import Sequence

from harness_spec._internal.task import Fact, Setup, Step, trace
from harnesscheck._core.fact_validator import FactValidator, need
from harnesscheck._core.part import Offer


class TaskFactValidator(FactValidator[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        super().__init__(setup, offer)
        self._answers: dict[type, bool] = {}  # whether the target has each kind of step's function

    def begin(self, step: Step, facts: Sequence[Fact]) -> None:
        need(len(facts) <= 1, "a step has more than one fact")
        steady = self._answers.setdefault(type(step), bool(facts)) == bool(facts)
        need(steady, "of two steps of one kind, only one has a fact")

    def admit(self, step: Step, fact: Fact) -> None:
        need(_repeats(fact, step), "the fact does not repeat its step")


def _repeats(fact: Fact, step: Step) -> bool:
    match fact, step:
        case trace.WasRead(lines=lines), trace.Read(lines=asked):
            return lines == asked
        case trace.Rendered(record=record), trace.Render(record=given):
            return record == given
        case trace.Processed(rule=rule, generation=generation), trace.Process():
            return step == trace.Process(rule, generation)
        case trace.Raised(step=repeated), _:
            return repeated == step
    return False
