"""Measure each row beside its baseline, and hold the dispatcher under load.

A missed target is a figure, not a failure: the exit status is 1 only for a fault under load.
"""

import argparse
import json
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import page
from benchmarks.measure import Figures, Trial, by_name
from benchmarks.rows import FURTHER_ROWS, ROWS

NAMES = [*(row.name for row in (*ROWS, *FURTHER_ROWS)), "load"]


def main() -> int:
    args = _arguments()
    ratios, faults = [], []
    print(page.hardware(), flush=True)
    for row in (row for row in (*ROWS, *FURTHER_ROWS) if row.name in args.only):
        start = time.monotonic()
        figures = _in_a_fresh_process(row.module, row.name)
        ours, baseline = page.amounts(row, figures)
        print(
            f"{row.name:<15}{ours:>9} against {baseline:>9}  {figures.ratio:5.2f}x  "
            f"target {row.target:g}x {page.verdict(row, figures)}  "
            f"(took {time.monotonic() - start:.0f} s)  {figures.note}".rstrip(),
            flush=True,
        )
        if row in ROWS:
            ratios.append({"name": row.name, "ratio": round(figures.ratio, 4)})
        if args.page:
            page.edit(page.with_row, row, figures)
    if args.json:
        args.json.write_text(json.dumps({"format": 1, "rows": ratios}, indent=2) + "\n", "utf-8")
    if "load" in args.only:
        result = _in_a_fresh_process("load", "load")
        faults = result.faults
        clean = "No violation, and no task, thread or slot left over."
        text = f"{result.summary}. {f'Faults: {len(faults):,}.' if faults else clean}"
        print(f"{'load':<15}{text}", *faults[:20], sep="\n")
        if args.page:
            page.edit(page.with_section, "load", text)
    if args.page:
        page.edit(page.with_section, "hardware", page.hardware())
    return 1 if faults else 0


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the first table's ratios")
    parser.add_argument("--page", action="store_true", help="rewrite docs/benchmarks.md's figures")
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES, metavar="NAME")
    args = parser.parse_args()
    if args.json and (args.json.is_dir() or not args.json.parent.is_dir()):
        parser.error(f"cannot write {args.json}")  # now, not minutes from now
    return args


def _in_a_fresh_process(module: str, name: str) -> Figures | Trial:
    """So that no row runs on the heap, or with the imports, of another."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(by_name, module, name).result()


if __name__ == "__main__":
    sys.exit(main())
