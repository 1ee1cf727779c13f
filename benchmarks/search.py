"""The suite's search, through its watched worker, against a plain Hypothesis machine."""

import time
from dataclasses import dataclass

from benchmarks.measure import Figures, medians
from harnesscheck._core.part import Effort
from harnesscheck._isolation.pool import Pool
from harnesscheck._isolation.worker import Source
from harnesscheck._search.run import SystemUnderTest
from harnesscheck._verify.part_search import PartSearch
from harnesscheck._verify.report import Verdict
from harnesscheck._verify.settings import Settings
from harnesscheck._verify.verify import verify
from stateful_tests.dispatch.mutants import ReservesTheKeyAfterQueueing

RACY = ReservesTheKeyAfterQueueing.target()


def search(effort: Effort = "normal", examples: int = 200, repeats: int = 3) -> Figures:
    from benchmarks import plain_machine  # here, or the worker would import Hypothesis with us
    from harnesscheck.dispatch._reference import adapter

    def ours(seed: int) -> float:
        with Pool(Source("reference")) as pool:
            start = _cpu_of_both(pool)
            settings = Settings(parts=("dispatch",), effort=effort, seed=seed)
            (report,) = verify(pool, "reference", settings).parts
            assert all(rule.verdict is not Verdict.VIOLATED for rule in report.rules)
            return (_cpu_of_both(pool) - start) / report.steps

    def baseline(seed: int) -> float:
        start = time.process_time()
        steps = plain_machine.search(adapter, seed, examples)
        return (time.process_time() - start) / steps

    return Figures(*medians(repeats, ours, baseline))


def first_bug(seeds: int = 10) -> Figures:
    from benchmarks import plain_machine

    def ours(seed: int) -> float:
        with Pool(Source(f"{__name__}:RACY")) as pool:
            start = _cpu_of_both(pool)
            search = PartSearch(pool, "dispatch", Settings(seed=seed, fixed_cases=False))
            for wave in search.waves:
                search.search(wave, str)
                search.evidence.establish()
                if search.evidence.counterexample("dispatch.key-collapses"):
                    return _cpu_of_both(pool) - start
        raise AssertionError(f"the search missed the race with seed {seed}")

    def baseline(seed: int) -> float:
        start = time.process_time()
        try:
            plain_machine.search(RACY.dispatch, seed, examples=2000)
        except plain_machine.SecondRun:
            return time.process_time() - start
        raise AssertionError(f"the plain machine missed the race with seed {seed}")

    return Figures(*medians(seeds, ours, baseline))


@dataclass(frozen=True)
class _ReadClock:
    part: str = "dispatch"

    def __call__(self, sut: SystemUnderTest) -> float:
        return time.process_time()


def _cpu_of_both(pool: Pool) -> float:
    """Of the pool's one worker, and of this process, which watches it."""
    (worker,) = pool.run([_ReadClock()])
    return worker + time.process_time()
