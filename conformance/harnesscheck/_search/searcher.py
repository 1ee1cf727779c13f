"""What every method of search does with a scenario: run it, and count how it went."""

from collections.abc import Callable

from harnesscheck._core.errors import AbortedRun
from harnesscheck._core.part import Scenario, SomeScenario
from harnesscheck._search.reach import Lines
from harnesscheck._search.run import Run, SystemUnderTest, drive
from harnesscheck._search.tally import Lost, Tally

MAX_LOST = 3  # scenarios that a part may lose before its search is given up


class Searcher:
    """Runs scripts and keeps the tally, until too many have been lost."""

    def __init__(
        self, sut: SystemUnderTest, method: str, lines: Callable[[], Lines] = frozenset
    ) -> None:
        self.sut, self.method, self.tally, self._lines = sut, method, Tally(), lines

    def lines_reached(self) -> Lines:
        """Those of the target's own code that have run since this was last asked."""
        lines = self._lines()
        self.tally.reached |= lines
        return lines

    def attempt(self, setup: object, script: Callable[[Run], None]) -> None:
        steps: list[object] = []

        def remembering(run: Run) -> None:
            nonlocal steps
            steps = run.steps
            script(run)

        try:
            self.tally.count(self.method, drive(self.sut, setup, remembering))
        except AbortedRun as aborted:
            self.lose(Scenario(setup, tuple(steps)), aborted)

    def lose(self, scenario: SomeScenario | None, aborted: AbortedRun) -> None:
        self.tally.lost.append(Lost(scenario, str(aborted)))
        self.tally.cut_short = len(self.tally.lost) >= MAX_LOST
