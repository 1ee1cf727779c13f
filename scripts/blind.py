"""Scores rounds of defects that were written without sight of the suite. See docs/evidence.md.

Exits 1 if a defect is missed that is not listed as open, or a correct implementation is accused.
"""

import argparse
import importlib
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from harnesscheck._core.errors import AdapterError  # noqa: E402
from harnesscheck._core.part import Effort  # noqa: E402
from stateful_tests.blind.misses import OPEN, correct_of  # noqa: E402
from stateful_tests.suite import searched, violated  # noqa: E402


def judged(round_name: str, effort: Effort, name: str) -> tuple[str, bool, str]:
    started = time.process_time()
    try:
        right, words = _judged(importlib.import_module(round_name), effort, name)
    except AdapterError as error:
        right, words = False, f"EXIT 2 {error}"
    return name, right, f"{words} ({time.process_time() - started:.0f} s)"


def _judged(listed: ModuleType, effort: Effort, name: str) -> tuple[bool, str]:
    if name in listed.CORRECT:
        search = searched(correct_of(listed, name), effort)
        if accused := violated(search.report()):
            return False, f"FALSE ALARM {', '.join(sorted(accused))}"
        return True, "; ".join(["clean", *(lost.reason for lost in search.tally.lost[:1])])
    defect = next(defect for defect in listed.DEFECTS if defect.name == name)
    search = searched(defect.target, effort, until=defect.rule)
    if defect.rule in violated(search.report()):
        return True, f"caught {defect.rule}"
    others = sorted({charge.rule for charge in search.tally.failing})
    return False, f"MISSED {defect.rule}; what failed: {', '.join(others) or 'nothing'}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("round", help="a package in stateful_tests/blind, such as round_1")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--effort", default="normal", choices=("quick", "normal", "deep"))
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    package = f"stateful_tests.blind.{args.round}"
    listed = importlib.import_module(package)
    defects = [defect.name for defect in listed.DEFECTS]
    names = [name for name in (*defects, *listed.CORRECT) if name in (args.only or [name])]
    right: dict[str, bool] = {}
    with ProcessPoolExecutor(args.jobs) as pool:
        for done in as_completed(pool.submit(judged, package, args.effort, n) for n in names):
            name, right[name], words = done.result()
            print(f"{name}: {words}", flush=True)
    for label, group in (("caught under their own rule", defects), ("not accused", listed.CORRECT)):
        scores = [right[name] for name in group if name in right]
        print(f"{sum(scores)} of {len(scores)} {label}")
    return int(not all(right[name] or name in OPEN[args.round] for name in right))


if __name__ == "__main__":
    sys.exit(main())
