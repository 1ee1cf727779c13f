"""Prints the matrix of rules against mutants, found by search alone: the fixed cases are off.

Exits 1 unless every mutant is caught under its own rule in every seed, and blamed under no rule
that it does not list. A seed's search stops once the mutant's own rule has a shrunk and confirmed
counterexample, except for the first --in-full seeds, which run on to see all that is blamed.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

sys.path.insert(0, str(Path(__file__).parent.parent))

from harness_spec import PARTS
from harnesscheck._isolation.pool import Here
from harnesscheck._isolation.worker import Job
from harnesscheck._search.run import Subject
from harnesscheck._search.tally import Lost
from harnesscheck._sim import clock
from harnesscheck._targets.in_process import InProcess
from harnesscheck._verify.part_search import PartSearch
from harnesscheck._verify.settings import Settings
from stateful_tests.suite import cheapest_first, mutants_of, violated

_Result = TypeVar("_Result")


class Remembering(Here):
    """Enumeration does not depend on the seed, so each of its units is run once for all seeds."""

    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        vars(self)["results"] = {}

    def run(self, jobs: Sequence[Job[_Result]]) -> Generator[_Result | Lost, None, None]:
        for job in jobs:
            if repr(job) not in self.results:
                (self.results[repr(job)],) = super().run([job])
            yield self.results[repr(job)]


def blamed(args: argparse.Namespace, which: tuple[str, int]) -> Counter[str]:
    """In how many seeds each rule was found violated."""
    part, mutant = which[0], mutants_of(which[0])[which[1]]
    runner, seeds = Remembering(InProcess(mutant.target)), Counter[str]()
    with clock.shims():
        for seed in range(args.seeds):
            in_full = seed < args.in_full
            rules = () if in_full else (mutant.rule,)
            settings = Settings(rules=rules, effort=args.effort, seed=seed, fixed_cases=False)
            search = PartSearch(runner, part, settings)
            for unit in cheapest_first(search.waves):
                search.search([unit], str)
                search.evidence.establish()
                if not in_full and search.evidence.counterexample(mutant.rule):
                    break
            seeds.update(violated(search.report()).keys())
    return seeds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--only", default="", help="mutants whose name contains this")
    parser.add_argument("--effort", default="normal", choices=["quick", "normal", "deep"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--in-full", type=int, default=1, help="seeds that run to their end")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    chosen = [
        (part, index)
        for part in args.part or PARTS
        for index, mutant in enumerate(mutants_of(part))
        if args.only in mutant.name
    ]
    right = 0
    with ProcessPoolExecutor(args.jobs) as pool:
        for (part, index), seeds in zip(
            chosen, pool.map(partial(blamed, args), chosen), strict=True
        ):
            mutant = mutants_of(part)[index]
            caught = seeds.pop(mutant.rule, 0)
            right += caught == args.seeds and set(seeds) <= set(mutant.also)
            missed = " MISSED" if caught < args.seeds else ""
            print(f"{mutant.rule:<40}{caught:>3}/{args.seeds}  {mutant.name}{missed}")
            for rule in sorted(seeds):
                print(f"    {'also' if rule in mutant.also else 'WRONGLY'} {rule}")
            sys.stdout.flush()
    print(f"{right} of {len(chosen)} mutants caught in every seed and blamed rightly")
    return int(right < len(chosen))


if __name__ == "__main__":
    sys.exit(main())
