"""The scores of one run, as a table and as JSON."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean

from harness_impl.task import Problem, Score, Task
from harness_spec import JsonObject
from harness_spec._internal.task import standalone_letters
from harness_spec.task import PostProcess
from harnesscheck._cli.tasks._validate import as_json
from harnesscheck._core.text import plural, printable

_IDS_SHOWN = 5


@dataclass
class Sheet:
    task_faults: int
    errors: list[Problem] = field(default_factory=list)  # of the generations file
    warnings: list[JsonObject] = field(default_factory=list)
    # Ids in the order met. A dict serves as an ordered set.
    unknown: dict[str, None] = field(default_factory=dict)
    repeated: dict[str, None] = field(default_factory=dict)
    _missing: list[str] = field(default_factory=list)
    _no_letter: list[str] = field(default_factory=list)
    _several_letters: list[str] = field(default_factory=list)
    _rows: list[JsonObject] = field(default_factory=list)
    _groups: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))

    def add(self, task: Task, generation: str, score: Score) -> None:
        self._add_row(task, score, missing=False)
        if task["post_process"] == PostProcess.EXTRACT_LETTER:
            letters = {match[0] for match in standalone_letters(generation)}
            if len(letters) != 1:
                (self._several_letters if letters else self._no_letter).append(task["task_id"])

    def add_missing(self, task: Task) -> None:
        self._add_row(task, Score("", 0.0), missing=True)
        self._missing.append(task["task_id"])

    def as_json(self) -> JsonObject:
        return {
            "mean": self._mean(),
            "groups": [
                {"category": category, "metric": metric, "count": len(each), "mean": fmean(each)}
                for (category, metric), each in sorted(self._groups.items())
            ],
            "missing": self._missing,
            "unknown": list(self.unknown),
            "repeated": list(self.repeated),
            "no_letter": self._no_letter,
            "several_letters": self._several_letters,
            "task_faults": self.task_faults,
            "errors": [as_json(problem) for problem in self.errors],
            **({"warnings": self.warnings} if self.warnings else {}),
            "tasks": self._rows,
        }

    def as_lines(self) -> Iterator[str]:
        yield f"{'category':<16}{'metric':<13}{'tasks':>9}{'mean':>8}"
        for (category, metric), each in sorted(self._groups.items()):
            yield f"{category:<16}{metric:<13}{len(each):>9,}{fmean(each):>8.3f}"
        yield f"{'all':<29}{len(self._rows):>9,}{self._mean():>8.3f}"
        yield from _note(self._missing, "missing generation", ", scored 0")
        yield from _note(self.unknown, "unknown id", ", ignored")
        yield from _note(self.repeated, "repeated id", ", the first generation scored")
        yield from _note(self._no_letter, "generation", " with no letter")
        yield from _note(self._several_letters, "generation", " with several different letters")
        if self.errors:
            yield f"{plural(len(self.errors), 'fault')} among the generations, those lines skipped"

    def _add_row(self, task: Task, score: Score, missing: bool) -> None:
        self._groups[task["category"], task["metric_name"]].append(score.value)
        self._rows.append(
            {
                "task_id": task["task_id"],
                "category": task["category"],
                "metric": task["metric_name"],
                "answer": score.answer,
                "score": score.value,
                **({"missing": True} if missing else {}),
                **({"failures": score.failures} if score.failures else {}),
            }
        )

    def _mean(self) -> float:
        return fmean([value for each in self._groups.values() for value in each])


def _note(ids: Collection[str], noun: str, outcome: str) -> Iterator[str]:
    if ids:
        shown = ", ".join(printable(task_id[:60]) for task_id in islice(ids, _IDS_SHOWN))
        more = ", ..." if len(ids) > _IDS_SHOWN else ""
        yield f"{plural(len(ids), noun)}{outcome}: {shown}{more}"
