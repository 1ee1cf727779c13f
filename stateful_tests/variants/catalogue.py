"""Every variant by name, and what counts as a false alarm about one."""

import importlib
from pathlib import Path

from harness_spec import VERSION
from harnesscheck._verify.report import Report, Verdict, exit_status

NAMES = sorted(
    path.stem
    for part in ("dispatch", "gate", "loop")
    for path in Path(__file__).parent.glob(f"{part}_*.py")
)


def load(name):
    return importlib.import_module(f"stateful_tests.variants.{name}").VARIANT


def part_of(name):
    return name.partition("_")[0]


def complaints(variant, report):
    """What is wrong with a PartReport on this variant, in words."""
    found = [f"a scenario was lost: {lost.reason}" for lost in report.lost]
    for result in report.rules:
        wrong = result.verdict in (Verdict.VIOLATED, Verdict.INCONCLUSIVE)
        if wrong and result.rule.id not in variant.unmet:
            found.append(f"{result.rule.id} is {result.verdict}: {result.reason}")
    if status := exit_status(Report("variant", VERSION, 0, "quick", (report,), False), False):
        found.append(f"verify would exit {status}")
    return found
