"""Mutation testing: mutates the reference, and asks `verify` alone to notice.

It works on a copy of the tree in a temporary folder. Exits 1 if, in any part, more than 5% of the
mutants that excluded.toml does not explain survive. Needs `fork`, so not Windows.
"""

import argparse
import contextlib
import gc
import io
import shutil
import sys
import tempfile
from pathlib import Path

from mutate import Mutant, mutants_of
from score import DEATHS, SURVIVED, Score, exclusions, table

ROOT = Path(__file__).resolve().parents[2]
PARTS = ("dispatch", "gate", "loop")
# No rule says which dialect a pattern is in. tests/gate/test_patterns.py holds these against `re`.
UNMUTATED = ("__init__", "_patterns", "_pattern_syntax")
SOURCES = ("spec", "impl", "conformance")


def copy_tree(to: Path) -> None:
    for name in SOURCES:
        shutil.copytree(ROOT / name, to / name, ignore=shutil.ignore_patterns("__pycache__"))
    (to / "setup.cfg").write_text("[mutmut]\nsource_paths=impl\n")
    sys.path[:0] = [str(to / name) for name in SOURCES]
    sys.dont_write_bytecode = False  # every mutant imports its part's other modules afresh


def mutants(tree: Path, part: str) -> list[Mutant]:
    files = sorted((tree / "impl/harness_impl" / part).glob("*.py"))
    return [
        mutant
        for file in files
        if file.stem not in UNMUTATED
        for mutant in mutants_of(f"harness_impl.{part}.{file.stem}", file.read_text("utf-8"))
    ]


def run(tree: Path, part: str, args: argparse.Namespace) -> Score:
    import trial  # only now, so that it finds the copy

    settings = trial.Settings(parts=(part,), effort=args.effort)
    with contextlib.redirect_stderr(io.StringIO()):  # the loop logs the hooks that crash
        unmutated = trial.examine(part, settings)  # in this process, to warm it for the forks
    if unmutated.kind != SURVIVED:
        sys.exit(f"the unmutated {part} does not pass: {unmutated.kind}, {unmutated.detail}")
    every, score = mutants(tree, part), Score(part)
    gc.freeze()  # a child's collector would copy every page
    for mutant in every:
        if args.only not in f"{mutant.place}  {mutant.change}":
            continue
        excuse = args.excluded.get((mutant.place, mutant.change))
        if excuse and not args.excluded_too:
            score.add(mutant.by_mutmut, SURVIVED, excuse)
            continue
        fate = trial.fate_of(part, settings, mutant.module, mutant.source)
        score.add(mutant.by_mutmut, fate.kind, excuse)
        if args.verbose or (fate.kind in DEATHS) == bool(excuse):
            note = "excluded, yet " if excuse else ""
            print(f"{mutant.place}  {mutant.change}\n    {note}{' '.join(fate)}", flush=True)
    made = {(mutant.place, mutant.change) for mutant in every}
    for place, change in args.excluded:
        if place.startswith(f"{part}.") and args.only in place and (place, change) not in made:
            print(f"{place}  {change}\n    excluded, but there is no such mutant")
    return score


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/mutation", description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS)
    parser.add_argument("--only", default="", help="mutants whose printed name contains this")
    parser.add_argument("--effort", default="quick", choices=["quick", "normal", "deep"])
    parser.add_argument("--excluded-too", action="store_true", help="run the excluded mutants")
    parser.add_argument("--verbose", action="store_true", help="print every mutant's fate")
    args = parser.parse_args()
    try:
        args.excluded = exclusions(Path(__file__).with_name("excluded.toml").read_text("utf-8"))
    except ValueError as error:
        parser.error(f"excluded.toml: {error}")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        copy_tree(Path(folder))
        scores = [run(Path(folder), part, args) for part in args.part or PARTS]
    if not (scores := [score for score in scores if score.total]):
        parser.error(f"no mutant's name contains {args.only!r}")
    print(table(scores))
    return int(not all(score.passes for score in scores))


if __name__ == "__main__":
    sys.exit(main())
