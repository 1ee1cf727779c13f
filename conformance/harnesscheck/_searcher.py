"""What every method of search does with a scenario: run it, and count how it went."""

from collections.abc import Callable

from harnesscheck._errors import Mishap
from harnesscheck._part import Scenario, SomeScenario
from harnesscheck._run import Bench, Run, drive
from harnesscheck._tally import Lost, Tally

MAX_LOST = 3  # scenarios that a part may lose before its search is given up


class Searcher:
    """Runs scripts and keeps the tally, until too many have been lost."""

    def __init__(self, bench: Bench, method: str) -> None:
        self.bench, self.method, self.tally = bench, method, Tally()

    def attempt(self, setup: object, script: Callable[[Run], None]) -> None:
        steps: list[object] = []

        def remembering(run: Run) -> None:
            nonlocal steps
            steps = run.steps
            script(run)

        try:
            self.tally.count(self.method, drive(self.bench, setup, remembering))
        except Mishap as mishap:
            self.lose(Scenario(setup, tuple(steps)), mishap)

    def lose(self, scenario: SomeScenario | None, mishap: Mishap) -> None:
        self.tally.lost.append(Lost(scenario, str(mishap)))
        self.tally.cut_short = len(self.tally.lost) >= MAX_LOST
