"""Whole commands, start-up included."""

import json
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from pathlib import Path

from benchmarks.measure import Figures, cpu_of_command, medians
from benchmarks.spans import write_spans

EXAMPLES = Path(__file__).parent.parent / "examples"
_HARNESSCHECK = Path(sys.executable).with_name("harnesscheck")
_BARE = """
import json, sys
def main():
    for line in open(sys.argv[1], encoding="utf-8"):
        json.loads(line)
main()
"""


def validate(records: int = 200_000, repeats: int = 5) -> Figures:
    lines = (EXAMPLES / "tasks.jsonl").read_text("utf-8").splitlines()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tasks.jsonl")
        write_copies(path, [json.loads(line) for line in lines], records)
        return _compare(repeats, ["tasks", "validate", path], ["-c", _BARE, path])


def trace_audit(spans: int = 200_000, repeats: int = 3) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "spans.jsonl")
        write_spans(path, spans)
        return _compare(repeats, ["audit", path], ["-c", _BARE, path])


def start_up(repeats: int = 11) -> Figures:
    return _compare(repeats, ["--help"], ["-c", "import hypothesis"])


def write_copies(path: str | Path, records: Iterable[Mapping[str, object]], count: int) -> None:
    """The records over and over, each with an id of its own."""
    with open(path, "w", encoding="utf-8") as file:
        for number, record in zip(range(count), cycle(records)):
            print(json.dumps({**record, "task_id": f"task/{number}"}), file=file)


def _compare(repeats: int, ours: Sequence[str | Path], python: Sequence[str | Path]) -> Figures:
    return Figures(
        *medians(
            repeats,
            lambda _: cpu_of_command(_HARNESSCHECK, *ours),
            lambda _: cpu_of_command(sys.executable, *python),
        )
    )
