"""Runs the suite against the correct variants in stateful_tests/variants, seed after seed.

Only the walks and the machine depend on the seed, so the rest runs once a variant, and counts
towards every seed's verdicts. Each seed adds the scenarios that `--effort quick` generates.
Exits 1 if any variant is accused of a rule that it meets, or is left undecided on one.
"""

import argparse
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from harnesscheck._search.units import Enumeration, Fixed, Interrupted, Sweep
from harnesscheck._sim import clock
from harnesscheck._targets.in_process import InProcess
from harnesscheck._verify.part_search import PartSearch
from harnesscheck._verify.settings import Settings
from scripts.mutants import Remembering
from stateful_tests.suite import violated
from stateful_tests.variants.catalogue import NAMES, complaints, load, part_of


def is_seedless(wave: list[object]) -> bool:
    return all(isinstance(unit, Fixed | Enumeration | Sweep | Interrupted) for unit in wave)


def examine(args: argparse.Namespace, name: str) -> tuple[str, list[str]]:
    """One line on what ran, and the false alarms."""
    variant, part, began = load(name), part_of(name), time.process_time()
    runner, alarms = Remembering(InProcess(variant.target)), []
    scenarios, caught = Counter[str](), set[str]()
    with clock.shims():
        shared = PartSearch(runner, part, Settings(effort=args.depth)).waves
        for seed in range(args.first_seed, args.first_seed + args.seeds):
            search = PartSearch(runner, part, Settings(effort="quick", seed=seed))
            generated = [wave for wave in search.waves if not is_seedless(wave)]
            search.waves = [*filter(is_seedless, shared), *generated]
            search.run(str)
            report = search.report()
            alarms += [f"seed {seed}: {complaint}" for complaint in complaints(variant, report)]
            caught.update(violated(report))
            so_far = scenarios["generated"]
            scenarios = Counter(report.scenarios) + Counter(generated=so_far)
    counts = ", ".join(f"{count} {method}" for method, count in scenarios.items())
    unmet = f"{len(caught & set(variant.unmet))} of {len(variant.unmet)} unmet SHOULDs found"
    return f"{name:<26}{counts}; {unmet}; {time.process_time() - began:.0f} s", alarms


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="variants whose name contains this")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--depth", default="normal", choices=["quick", "normal", "deep"], help="of enumeration"
    )
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    names = [name for name in NAMES if args.only in name]
    if not names:
        parser.error(f"no variant's name contains {args.only!r}; they are {', '.join(NAMES)}")
    if min(args.seeds, args.jobs) < 1:
        parser.error("--seeds and --jobs must be at least 1")
    clear = 0
    with ProcessPoolExecutor(args.jobs) as pool:
        for line, alarms in pool.map(partial(examine, args), names):
            clear += not alarms
            print(line, *(f"    WRONGLY {alarm}" for alarm in alarms), sep="\n", flush=True)
    print(f"{clear} of {len(names)} variants had no false alarm in {args.seeds} seeds")
    return int(clear < len(names))


if __name__ == "__main__":
    sys.exit(main())
