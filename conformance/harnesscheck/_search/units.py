"""The four methods of search, cut into units that can run anywhere, in any order."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import ClassVar, TypeAlias

from harnesscheck._core.errors import AbortedRun
from harnesscheck._core.part import Offer, Plan, SomePart, SomeScenario
from harnesscheck._search.reach import measuring
from harnesscheck._search.run import Run, SystemUnderTest, drive
from harnesscheck._search.searcher import Searcher
from harnesscheck._search.tally import Tally
from harnesscheck._search.walks import Walk, picker

Scripts: TypeAlias = Iterator[tuple[object, Callable[[Run], None]]]  # each after its set-up

_SHARDED_FROM_DEPTH, _SHARDS = 4, 4
_WALK_UNITS, _EXAMPLES_PER_UNIT = 8, 100
_ONE_STEERED_IN, _STEERED_PER_UNIT = 4, 300
_CHANGED = 0.5
_SECOND_BATCH = 5  # of early walks: it ends at this many times the first
_SWEEP_UNITS = 2
_FURTHEST, _BEYOND = 5, 10


@dataclass(frozen=True)
class Unit(ABC):
    method: ClassVar[str]
    # Measuring makes a scenario about three times as slow, so the bulk of a search goes without.
    measured: ClassVar[bool] = True
    part: str

    def __call__(self, sut: SystemUnderTest) -> Tally:
        with measuring(sut.offer.own_code if self.measured else None) as lines:
            searcher = Searcher(sut, self.method, lines)
            for setup, script in self.scripts(searcher):
                searcher.attempt(setup, script)
                if searcher.tally.cut_short:
                    break
            searcher.lines_reached()
        return searcher.tally

    @abstractmethod
    def scripts(self, searcher: Searcher) -> Scripts: ...


@dataclass(frozen=True)
class Fixed(Unit):
    method = "fixed"
    scenarios: tuple[SomeScenario, ...]

    def scripts(self, searcher: Searcher) -> Scripts:
        return _as_scripts(filter(searcher.sut.suits, self.scenarios))


@dataclass(frozen=True)
class AtScale(Fixed):
    method = "generated"


@dataclass(frozen=True)
class Sweep(Unit):
    method = "generated"
    shard: int

    def scripts(self, searcher: Searcher) -> Scripts:
        sut = searcher.sut
        scenarios = filter(sut.suits, sut.part.sweep(sut.offer) if sut.part.sweep else ())
        return _as_scripts(islice(scenarios, self.shard, None, _SWEEP_UNITS))


@dataclass(frozen=True)
class Interrupted(Unit):
    method, measured = "generated", False
    shard: int

    def __call__(self, sut: SystemUnderTest) -> Tally:
        # A second run would double their cost, and all the other scenarios judge determinism.
        return super().__call__(replace(sut, part=replace(sut.part, judge_rerun=None)))

    def scripts(self, searcher: Searcher) -> Scripts:
        scenarios = searcher.sut.part.interrupted(searcher.sut.offer)
        return _as_scripts(filter(searcher.sut.suits, scenarios[self.shard :: _WALK_UNITS]))


def _as_scripts(scenarios: Iterable[SomeScenario]) -> Scripts:
    return ((one.setup, partial(Run.take, steps=one.steps)) for one in scenarios)


@dataclass(frozen=True)
class Enumeration(Unit):
    """Every schedule of exactly `depth` steps whose first choice falls to this shard.

    A target's state cannot be copied, so each schedule is run from the start; the choices count
    up like an odometer whose wheels get their sizes from the generator.
    """

    method, measured = "enumerated", False
    setup: object
    depth: int
    shard: int = 0
    shards: int = 1

    def scripts(self, searcher: Searcher) -> Scripts:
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
    method, measured = "generated", False
    seed: int
    numbers: range
    moves: int

    def scripts(self, searcher: Searcher) -> Scripts:
        part, offer = searcher.sut.part, searcher.sut.offer
        moves = part.generator.moves()
        for number in self.numbers:
            walk = Walk.new(random.Random(f"{self.part}/{self.seed}/{number}"), moves, self.moves)
            yield part.pick_setup(offer, picker(walk.setup)), walk


@dataclass(frozen=True)
class SteeredWalks(Walks):
    """Half of them are changes to an earlier one that reached new lines of the target.

    What counts as new is decided within the unit, so that it does not depend on `--jobs`.
    """

    measured = True

    def scripts(self, searcher: Searcher) -> Scripts:
        part, offer = searcher.sut.part, searcher.sut.offer
        moves, known, kept = part.generator.moves(), set[tuple[str, int]](), list[Walk]()
        for number in self.numbers:
            rng = random.Random(f"{self.part}/{self.seed}/{number}")
            if kept and rng.random() < _CHANGED:
                # The later a walk found something new, the harder that was to reach.
                earlier = kept[-1 - int(len(kept) * rng.random() ** 3)]
                walk = earlier.changed(rng, moves, self.moves)
            else:
                walk = Walk.new(rng, moves, self.moves)
            setup = part.pick_setup(offer, picker(walk.setup))
            yield setup, walk
            if searcher.lines_reached() <= known:
                continue
            # A line that runs once in a process, such as to fill a cache, is new or not by the
            # luck of which worker got this unit. A second run leaves those out.
            with suppress(AbortedRun):
                drive(searcher.sut, setup, walk)
            if new := searcher.lines_reached() - known:
                known |= new
                kept.append(walk)


@dataclass(frozen=True)
class MachineRuns(Unit):
    method, measured = "generated", False
    seed: int
    examples: int
    moves: int

    def scripts(self, searcher: Searcher) -> Scripts:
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
    if part.sweep is not None and not offer.real_clock:
        result.append([Sweep(name, shard) for shard in range(_SWEEP_UNITS)])
    if plan.interrupted and fixed:  # some are made of the fixed cases
        result.append([Interrupted(name, shard) for shard in range(_WALK_UNITS)])
    result.append(_walks(name, offer, plan, seed))
    last: list[Unit] = [
        MachineRuns(name, seed * 2**20 + done, min(_EXAMPLES_PER_UNIT, left), plan.moves)
        for done in range(0, plan.examples, _EXAMPLES_PER_UNIT)
        if (left := plan.examples - done)
    ]
    if part.at_scale is not None and plan.scale:  # beside the machine, which fills only one core
        scenarios = part.at_scale(offer, _size(plan.scale, offer))
        last += [AtScale(name, (scenario,)) for scenario in scenarios]
    result.append(last)
    return _with_early_walks(result, plan.early_walks) if plan.early_walks else result


def _with_early_walks(whole: list[list[Unit]], count: int) -> list[list[Unit]]:
    """The same scenarios. Most faults that two steps cannot show fall to the first few walks."""
    plain = [unit for wave in whole for unit in wave if type(unit) is Walks]
    few = -(-count // len(plain))
    more = _SECOND_BATCH * few
    first: list[Unit] = [replace(unit, numbers=unit.numbers[:few]) for unit in plain]
    second: list[Unit] = [replace(unit, numbers=unit.numbers[few:more]) for unit in plain]
    rest = [
        [replace(u, numbers=u.numbers[more:]) if type(u) is Walks else u for u in wave]
        for wave in whole
    ]

    def turn(wave: list[Unit]) -> int:
        match wave:
            case [Enumeration(depth=depth), *_]:
                return 0 if depth <= 2 else 3 if depth < _SHARDED_FROM_DEPTH else 5
            case [MachineRuns() | AtScale(), *_]:
                return 6
            case [Fixed(), *_]:
                return 0
            case [Sweep(), *_]:
                return 2
        return 1 if wave is first else 4

    return sorted([first, second, *rest], key=turn)


def _walks(name: str, offer: Offer, plan: Plan, seed: int) -> list[Unit]:
    can_steer = offer.own_code is not None and not offer.real_clock
    steered = plan.walks // _ONE_STEERED_IN if can_steer else 0
    many, few = max(_WALK_UNITS, plan.walks // 1000), steered // _STEERED_PER_UNIT + 1
    return [
        *(
            SteeredWalks(name, seed, range(n, steered, few), plan.moves)
            for n in range(few)
            if steered
        ),
        *(Walks(name, seed, range(steered + n, plan.walks, many), plan.moves) for n in range(many)),
    ]


def _size(usual: int, offer: Offer) -> int:
    """Past the usual sizes of a cache, and past a larger one that the target's source names."""
    within_reach = (n for n in offer.dictionary.numbers if n <= _FURTHEST * usual)
    return max(usual, max(within_reach, default=0) + _BEYOND)
