"""Every dispatch mutant: the suite's search against its public Hypothesis machine alone."""

import gc
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import hypothesis
from hypothesis.errors import Flaky
from hypothesis.stateful import run_state_machine_as_test

from benchmarks.measure import Figures
from harnesscheck import Target
from harnesscheck._isolation.pool import Here
from harnesscheck._sim import clock
from harnesscheck._targets.in_process import InProcess
from harnesscheck._verify.part_search import PartSearch
from harnesscheck._verify.settings import Settings
from harnesscheck.stateful import NotJudged, Violation, dispatch
from stateful_tests.suite import mutants_of

CAP = 10.0  # seconds of CPU, for either side on one mutant
MUTANTS = mutants_of("dispatch")


class _OutOfTime(BaseException):
    """Leaves Hypothesis at once, where an Exception would be shrunk."""


def all_bugs(places: Sequence[int] = range(len(MUTANTS)), cap: float = CAP) -> Figures:
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        ours, theirs = zip(*pool.map(partial(both_sides, cap), places), strict=True)
    missed = f"{theirs.count(cap)} of {len(places)}, the search {ours.count(cap)}"
    note = f"within the cap of {cap:g} s it misses {missed}"
    return Figures(sum(ours), sum(theirs), note)


def both_sides(cap: float, place: int) -> tuple[float, float]:
    """A mutant's place is its seed, so the sum is over as many seeds as mutants."""

    def seconds(side: Callable[[Target, int, Callable[..., None]], None]) -> float:
        def check_time(*_: object) -> None:
            if time.process_time() - start > cap:
                raise _OutOfTime

        gc.collect()
        start = time.process_time()
        try:
            side(MUTANTS[place].target, place, check_time)
        except _OutOfTime:
            return cap
        return min(time.process_time() - start, cap)

    return seconds(_search), seconds(_machine)


def _search(mutant: Target, seed: int, check_time: Callable[..., None]) -> None:
    """As `verify` goes about it: a whole wave, and then the shrinking of all that it found."""
    with clock.shims():
        settings = Settings(seed=seed, fixed_cases=False)
        search = PartSearch(Here(InProcess(mutant)), "dispatch", settings)
        for wave in search.waves:
            search.search(wave, check_time)
            search.evidence.establish()
            if any(search.evidence.counterexample(rule.id) for rule in search.rules):
                return
    raise _OutOfTime  # a miss, however soon the search ended


def _machine(mutant: Target, seed: int, check_time: Callable[..., None]) -> None:
    class Machine(dispatch.Machine):
        target, strict = mutant, True

        def __init__(self) -> None:
            check_time()
            super().__init__()

    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=10**9,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    try:
        run_state_machine_as_test(hypothesis.seed(seed)(Machine), settings=settings)
    except Violation:
        return
    except Flaky:  # which is what Hypothesis makes of being stopped while it shrinks
        check_time()
        raise
    except NotJudged:
        pass
    raise _OutOfTime
