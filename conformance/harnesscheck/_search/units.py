"""The four methods of search, cut into units that can run anywhere, in any order."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from harnesscheck._core.part import Offer, Plan, SomePart, SomeScenario
from harnesscheck._search.run import Run, SystemUnderTest
from harnesscheck._search.searcher import Searcher
from harnesscheck._search.tally import Tally

_SHARDED_FROM_DEPTH, _SHARDS = 4, 4
_WALK_UNITS, _EXAMPLES_PER_UNIT = 8, 100
_FURTHEST, _BEYOND = 5, 10


@dataclass(frozen=True)
class Unit(ABC):
    method: ClassVar[str]
    part: str

    def __call__(self, sut: SystemUnderTest) -> Tally:
        searcher = Searcher(sut, self.method)
        for setup, script in self.scripts(searcher):
            searcher.attempt(setup, script)
            if searcher.tally.cut_short:
                break
        return searcher.tally

    @abstractmethod
    def scripts(self, searcher: Searcher) -> Iterator[tuple[object, Callable[[Run], None]]]: ...


@dataclass(frozen=True)
class Fixed(Unit):
    method = "fixed"
    scenarios: tuple[SomeScenario, ...]

    def scripts(self, searcher: Searcher) -> Iterator[tuple[object, Callable[[Run], None]]]:
        for scenario in filter(searcher.sut.suits, self.scenarios):
            yield scenario.setup, partial(Run.take, steps=scenario.steps)


@dataclass(frozen=True)
class AtScale(Fixed):
    method = "generated"


@dataclass(frozen=True)
class Enumeration(Unit):
    """Every schedule of exactly `depth` steps whose first choice falls to this shard.

    A target's state cannot be copied, so each schedule is run from the start; the choices count
    up like an odometer whose wheels get their sizes from the generator.
    """

    method = "enumerated"
    setup: object
    depth: int
    shard: int = 0
    shards: int = 1

    def scripts(self, searcher: Searcher) -> Iterator[tuple[object, Callable[[Run], None]]]:
        choices = [self.shard]
        wheels: list[Sequence[object]] = []  # each level's options, kept while its prefix stands

        def follow(run: Run) -> None:
            known = wheels.copy()
            wheels.clear()
            for level in range(self.depth):
                options = known[level] if level < len(known) else run.generator.options()
                choice = choices[level] if level < len(choices) else 0
                if choice >= len(options):
                    return
                wheels.append(options)
                run.step(options[choice])

        while choices:
            yield self.setup, follow
            choices = (choices + [0] * self.depth)[: len(wheels)]
            while choices:
                choices[-1] += self.shards if len(choices) == 1 else 1
                if choices[-1] < len(wheels[len(choices) - 1]):
                    break
                choices.pop()
            del wheels[len(choices) :]


@dataclass(frozen=True)
class Walks(Unit):
    method = "generated"
    seed: int
    numbers: range
    moves: int

    def scripts(self, searcher: Searcher) -> Iterator[tuple[object, Callable[[Run], None]]]:
        part, offer = searcher.sut.part, searcher.sut.offer
        for number in self.numbers:
            name = f"{self.part}/{self.seed}/{number}"
            setup = part.pick_setup(offer, random.Random(name + "/setup").choice)
            yield setup, partial(self._walk, name)

    def _walk(self, name: str, run: Run) -> None:
        rng, moves = random.Random(name), run.generator.moves()
        # Each walk favours some moves and goes without others, which reaches deeper states than
        # one fixed mix does (swarm testing).
        weights = [weight * rng.choice((0.01, 1, 1, 3)) for weight in moves.values()]
        for move in rng.choices(list(moves), weights, k=rng.randint(1, self.moves)):
            run.move(move, rng.choice)


@dataclass(frozen=True)
class MachineRuns(Unit):
    method = "generated"
    seed: int
    examples: int
    moves: int

    def scripts(self, searcher: Searcher) -> Iterator[tuple[object, Callable[[Run], None]]]:
        from harnesscheck._search.machine import explore

        explore(searcher, self.seed, self.examples, self.moves)
        return iter(())  # Hypothesis has driven its runs itself


def waves(part: SomePart, offer: Offer, plan: Plan, seed: int, fixed: bool) -> list[list[Unit]]:
    """The search, cheapest first. What a wave finds is shrunk before the next one starts."""
    name, setups = part.name, part.setups(offer)
    cases, shares = tuple(part.cases(offer).values()), plan.fixed_units
    result: list[list[Unit]] = [[Fixed(name, cases[n::shares]) for n in range(shares)]] * fixed
    for depth in range(1, plan.depth + 1):
        shards = _SHARDS if depth >= _SHARDED_FROM_DEPTH else 1
        result.append(
            [Enumeration(name, s, depth, shard, shards) for s in setups for shard in range(shards)]
        )
    units = max(_WALK_UNITS, plan.walks // 1000)
    result.append(
        [Walks(name, seed, range(first, plan.walks, units), plan.moves) for first in range(units)]
    )
    result.append(
        [
            MachineRuns(name, seed * 2**20 + done, min(_EXAMPLES_PER_UNIT, left), plan.moves)
            for done in range(0, plan.examples, _EXAMPLES_PER_UNIT)
            if (left := plan.examples - done)
        ]
    )
    if part.at_scale is not None and plan.scale:
        scenarios = part.at_scale(offer, _size(plan.scale, offer))
        result.append([AtScale(name, (scenario,)) for scenario in scenarios])
    return result


def _size(usual: int, offer: Offer) -> int:
    """Past the usual sizes of a cache, and past a larger one that the target's source names."""
    within_reach = (n for n in offer.dictionary.numbers if n <= _FURTHEST * usual)
    return max(usual, max(within_reach, default=0) + _BEYOND)
