"""Proves a theorem by induction, one case of its enums at a time."""

import inspect
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import product
from typing import Generic

from harnesscheck._core.claim import THEOREM_SECONDS, Broken, Excluded, ProofResult, Status
from harnesscheck._core.theorem import M, Theorem, W
from harnesscheck._prove.shapes import Shape, spell_value
from harnesscheck._prove.solver import Assumption, bounded, search, suppose, variables

Case = tuple[Enum, ...]


class _Settled(Exception):
    """Some case was refuted or could not be decided, so the others no longer matter."""

    def __init__(self, status: Status, detail: str) -> None:
        self.status, self.detail = status, detail


def prove_theorem(theorem: Theorem[W, M], seconds: float = THEOREM_SECONDS) -> ProofResult:
    """Confirmed takes every path of every case, an initial world, and a use of every move."""
    induction = _Induction(theorem, Shape(theorem.world), Shape(theorem.move), seconds)
    return bounded(induction.run, seconds)


@dataclass
class _Induction(Generic[W, M]):
    theorem: Theorem[W, M]
    world: Shape[W]
    move: Shape[M]
    seconds: float
    paths: int = 0
    cases: int = 0
    vacuous: int = 0
    stop: float = 0.0

    def run(self) -> ProofResult:
        self.stop = time.process_time() + self.seconds
        try:
            self._base()
            self._step()
        except _Settled as settled:
            return ProofResult(settled.status, self.paths, settled.detail, self.cases, self.vacuous)
        return ProofResult(Status.CONFIRMED, self.paths, "", self.cases, self.vacuous)

    def _base(self) -> None:
        starts = [self._count(self._starts_well, None, case) for case in self.world.cases()]
        if not any(starts):
            raise _Settled(Status.UNKNOWN, "no world is initial")

    def _step(self) -> None:
        moves = list(self.move.cases())
        unused = {(place, each) for case in moves for place, each in enumerate(case)}
        # Most combinations of a large world's enums are nonsense. One search rules each out.
        worlds = list(self.world.cases())
        assumed = {case: Assumption() for case in worlds}
        possible = [case for case in worlds if self._search(self._is_possible, assumed[case], case)]
        impossible = (len(worlds) - len(possible)) * len(moves)
        self.cases, self.vacuous = self.cases + impossible, self.vacuous + impossible
        used = False
        for world, move in product(possible, moves):
            if self._count(self._is_kept, assumed[world], world, move):
                used, unused = True, unused - set(enumerate(move))
        if unused or not used:
            names = ", ".join(sorted(spell_value(each) for _, each in unused)) or "any move"
            raise _Settled(Status.UNKNOWN, f"no world that has the invariant enables {names}")

    def _starts_well(self, _: Assumption | None, world: W) -> None:
        suppose(self.theorem.initial(world))
        _check(self.theorem.invariant(world), "at the start")

    def _is_possible(self, assumed: Assumption | None, world: W) -> None:
        if assumed is None:  # on plain values
            suppose(_all(self.theorem.invariant(world)))
        else:
            assumed.suppose(lambda: _all(self.theorem.invariant(world)))

    def _is_kept(self, assumed: Assumption | None, world: W, move: M) -> None:
        self._is_possible(assumed, world)  # first: it is built on the assumption of nothing else
        suppose(self.theorem.enabled(world, move))
        later = self.theorem.after(world, move)
        if later is not world:
            _check(self.theorem.invariant(later), "after the move")

    def _count(self, goal: Callable[..., None], assumed: Assumption | None, *cases: Case) -> int:
        paths = self._search(goal, assumed, *cases)
        self.paths += paths
        self.cases += 1
        self.vacuous += not paths
        return paths

    def _search(self, goal: Callable[..., None], assumed: Assumption | None, *cases: Case) -> int:
        """The paths that meet the goal's assumptions. It must hold on all of them."""
        both: list[Shape[object]] = [self.world, self.move]
        shapes = list(zip(both, cases, strict=False))
        kinds = [kind for shape, _ in shapes for kind in shape.variables]
        made: list[object] = []

        def arguments(values: Sequence[object]) -> list[object]:
            rest = iter(values)
            return [shape.build(case, rest) for shape, case in shapes]

        def holds(_: inspect.BoundArguments) -> bool:
            made[:] = variables(kinds)
            goal(assumed, *arguments(made))
            return True

        left = max(self.stop - time.process_time(), 0.001)
        explain = partial(_failure, partial(goal, None), arguments)
        tally = search(holds, inspect.Signature(), left, explain, lambda _: made)
        if tally.failure:
            raise _Settled(Status.REFUTED, tally.failure)
        if tally.doubt:
            late = time.process_time() > self.stop
            why = f"no counterexample in {self.seconds:g} s, but some cases were not tried"
            raise _Settled(Status.UNKNOWN, why if late else tally.doubt)
        return tally.paths


def _all(clauses: Iterable[tuple[str, bool]]) -> bool:
    holds = True
    for _, clause in clauses:
        holds = holds & clause
    return holds


def _check(invariant: Iterable[tuple[str, bool]], moment: str) -> None:
    clauses = list(invariant)
    if not _all(clauses):
        words = next(words for words, clause in clauses if not clause)
        raise Broken(f"{moment} it is false that {words}")


def _failure(
    goal: Callable[..., None],
    arguments: Callable[[Sequence[object]], list[object]],
    values: Sequence[object],
) -> str:
    """How the goal fails on these plain values, or nothing if it does not."""
    given: list[object] = []
    try:
        given = arguments(values)
        goal(*given)
    except Excluded:
        return ""
    except Broken as broken:
        how = str(broken)
    except Exception as error:
        how = f"raises {error!r}"
    else:
        return ""
    return f"{how}, for {' and the move '.join(map(spell_value, given))}"
