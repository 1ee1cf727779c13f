"""Which facts a world can record at all, whatever its target does.

In process the suite's own world records the facts. Over the wire the adapter does, and a slip in
its bookkeeping would pass for a verdict on the target. So a validator follows each scenario, and
objects only to what no target, however faulty, could make an honest world record.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic

from harness_spec._internal import encode
from harnesscheck._core.part import Fact, Offer, Setup, Step
from harnesscheck._core.text import brief

_THREAD_LAG_MS = 1000  # on the real clock, a thread may read the time long before it records


class Impossible(Exception):
    pass


def need(holds: object, otherwise: str) -> None:
    if not holds:
        raise Impossible(otherwise)


class FactValidator(ABC, Generic[Setup, Step, Fact]):
    def __init__(self, setup: Setup, offer: Offer) -> None:
        self.setup, self.offer = setup, offer
        self.now = 0

    def see(self, step: Step, facts: Sequence[Fact]) -> None:
        """Raises Impossible."""
        self.begin(step, facts)
        for index, fact in enumerate(facts):
            try:
                self.admit(step, fact)
            except Impossible as error:
                where = f"facts[{index}], {brief(encode(fact), 200)}"
                raise Impossible(f"{error}, in {where}") from None
        self.end(step, facts)

    def begin(self, step: Step, facts: Sequence[Fact]) -> None:
        """Before a step's facts are gone through."""

    @abstractmethod
    def admit(self, step: Step, fact: Fact) -> None: ...

    def end(self, step: Step, facts: Sequence[Fact]) -> None:
        """After them."""

    def tick(self, at: int) -> None:
        earliest = max(self.now - _THREAD_LAG_MS, 0) if self.offer.real_clock else self.now
        need(at >= earliest, f"time runs backwards, from {self.now} to {at}")
        self.now = max(at, self.now)


def count(kind: type | tuple[type, ...], facts: Sequence[object]) -> int:
    return sum(isinstance(fact, kind) for fact in facts)
