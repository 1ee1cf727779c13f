"""Random walks as values, so that one which reached new code can be run again with a change."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self, TypeAlias, TypeVar

from harnesscheck._core.part import Pick
from harnesscheck._search.run import Run

_T = TypeVar("_T")

Choices: TypeAlias = tuple[float, ...]  # each from 0 up to 1: how far along its options it falls

_FOR_A_MOVE, _FOR_A_SETUP = 12, 32


@dataclass(frozen=True, slots=True)
class Walk:
    setup: Choices
    moves: tuple[tuple[str, Choices], ...]

    @classmethod
    def new(cls, rng: random.Random, moves: Mapping[str, int], most: int) -> Self:
        return cls(_choices(rng, _FOR_A_SETUP), _moves(rng, moves, rng.randint(1, most)))

    def changed(self, rng: random.Random, moves: Mapping[str, int], most: int) -> Self:
        """Most of it stays, so that it gets as far as before and goes on differently from there."""
        steps, at = list(self.moves), rng.randrange(len(self.moves))
        match rng.randrange(4):
            case 0:
                steps[at:] = [(name, _shaken(rng, choices)) for name, choices in steps[at:]]
            case 1:
                steps.insert(rng.randint(at + 1, len(steps)), steps[at])
            case 2:
                steps[at + 1 : at + 1] = _moves(rng, moves, rng.randint(1, 3))
            case _:
                steps += _moves(rng, moves, rng.randint(1, max(most // 2, 1)))
        return type(self)(self.setup, tuple(steps[: 2 * most]))

    def __call__(self, run: Run) -> None:
        for name, choices in self.moves:
            run.move(name, picker(choices))


def picker(choices: Choices) -> Pick:
    """Takes the choices in turn, and then as many more as are wanted, which follow from them."""
    stream = chain(choices, iter(random.Random(choices[0]).random, None))

    def pick(options: Sequence[_T], /) -> _T:
        return options[int(next(stream) * len(options))]

    return pick


def _moves(
    rng: random.Random, moves: Mapping[str, int], count: int
) -> tuple[tuple[str, Choices], ...]:
    # Each walk favours some moves and goes without others, which reaches deeper states than one
    # fixed mix does (swarm testing).
    weights = [weight * rng.choice((0.01, 1, 1, 3)) for weight in moves.values()]
    names = rng.choices(list(moves), weights, k=count)
    return tuple((name, _choices(rng, _FOR_A_MOVE)) for name in names)


def _choices(rng: random.Random, count: int) -> Choices:
    return tuple(rng.random() for _ in range(count))


def _shaken(rng: random.Random, choices: Choices) -> Choices:
    return tuple(rng.random() if rng.random() < 0.2 else choice for choice in choices)
