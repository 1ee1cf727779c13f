"""Scores rounds of defects that were written without sight of the suite. See docs/evidence.md.

Exits 1 if a defect is missed, or a correct implementation accused.
"""

import argparse
import importlib
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from harness_spec import PARTS, RULES  # noqa: E402
from harnesscheck import Target  # noqa: E402
from harnesscheck._core.errors import AdapterError  # noqa: E402
from harnesscheck._core.part import Effort  # noqa: E402
from harnesscheck._isolation.pool import Here  # noqa: E402
from harnesscheck._sim import clock  # noqa: E402
from harnesscheck._targets.in_process import InProcess  # noqa: E402
from harnesscheck._verify.part_search import PartSearch  # noqa: E402
from harnesscheck._verify.report import Verdict  # noqa: E402
from harnesscheck._verify.settings import Settings  # noqa: E402


def violated(target: Target, effort: Effort, rule: str | None) -> set[str]:
    """What `verify` would call violated. With a `rule`, it stops as soon as that is confirmed."""
    (part,) = (part for part in PARTS if getattr(target, part) is not None)
    settings = Settings(effort=effort, rules=(rule,) if rule else ())
    with clock.shims():
        search = PartSearch(Here(InProcess(target)), part, settings)
        search.control()
        for unit in (unit for wave in search.waves for unit in wave):
            search.search([unit], str)
            search.evidence.establish()
            if search.tally.cut_short or (rule and search.evidence.counterexample(rule)):
                break
    return {r.rule.id for r in search.report().rules if r.verdict is Verdict.VIOLATED}


def judged(round_name: str, effort: Effort, name: str) -> tuple[bool, str]:
    listed = importlib.import_module(f"stateful_tests.blind.{round_name}")
    try:
        if name in listed.CORRECT:
            accused = violated(listed.CORRECT[name], effort, None)
            return not accused, f"FALSE ALARM {', '.join(sorted(accused))}" if accused else "clean"
        defect = next(defect for defect in listed.DEFECTS if defect.name == name)
        caught = defect.rule in violated(defect.target, effort, defect.rule)
        return (
            caught,
            f"{'caught' if caught else 'MISSED'} {defect.rule} {RULES[defect.rule].level}",
        )
    except AdapterError as error:
        return False, f"EXIT 2 {error}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("round", help="a package in stateful_tests/blind, such as round_1")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    parser.add_argument("--effort", default="normal", choices=("quick", "normal", "deep"))
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    listed = importlib.import_module(f"stateful_tests.blind.{args.round}")
    defects = [defect.name for defect in listed.DEFECTS]
    names = [name for name in (*defects, *listed.CORRECT) if name in (args.only or [name])]
    right: dict[str, bool] = {}
    with ProcessPoolExecutor(args.jobs) as pool:
        results = pool.map(partial(judged, args.round, args.effort), names)
        for name, (right[name], words) in zip(names, results, strict=True):
            print(f"{name}: {words}", flush=True)
    for label, group in (("caught under their own rule", defects), ("not accused", listed.CORRECT)):
        scores = [right[name] for name in group if name in right]
        print(f"{sum(scores)} of {len(scores)} {label}")
    return int(not all(right.values()))


if __name__ == "__main__":
    sys.exit(main())
