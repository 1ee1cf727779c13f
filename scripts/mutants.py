"""Prints the matrix of rules against mutants, found by search alone: the fixed cases are off.

Exits 1 unless every mutant is caught under its own rule in every seed, and blamed under no rule
that it does not list.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from harness_spec import PARTS
from stateful_tests.suite import check, mutants_of, violated


def blamed(job: tuple[str, int, str, int]) -> list[str]:
    part, index, effort, seed = job
    target = mutants_of(part)[index].target
    return list(violated(check(target, part, effort=effort, seed=seed, fixed_cases=False)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--only", default="", help="mutants whose name contains this")
    parser.add_argument("--effort", default="normal", choices=["quick", "normal", "deep"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    jobs = [
        (part, index, args.effort, seed)
        for part in args.part or PARTS
        for index, mutant in enumerate(mutants_of(part))
        for seed in range(args.seeds)
        if args.only in mutant.name
    ]
    faults = mutants = 0
    with ProcessPoolExecutor(args.jobs) as pool:
        results = zip(jobs, pool.map(blamed, jobs), strict=True)
        for (part, index), runs in groupby(results, key=lambda result: result[0][:2]):
            mutant = mutants_of(part)[index]
            seeds = Counter(rule for _, rules in runs for rule in rules)
            caught = seeds.pop(mutant.rule, 0)
            wrong = caught < args.seeds or not set(seeds) <= set(mutant.also)
            faults, mutants = faults + wrong, mutants + 1
            missed = " MISSED" if caught < args.seeds else ""
            print(f"{mutant.rule:<40}{caught:>3}/{args.seeds}  {mutant.name}{missed}")
            for rule, count in sorted(seeds.items()):
                mark = "also" if rule in mutant.also else "WRONGLY"
                print(f"    {mark} {rule}: {count}/{args.seeds}")
            sys.stdout.flush()
    print(f"{mutants - faults} of {mutants} mutants caught in every seed and blamed rightly")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
