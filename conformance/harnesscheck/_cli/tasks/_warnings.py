"""What makes a valid task's score mean less than it seems to."""

import sys
import unicodedata
from collections.abc import Iterator

from harness_impl.task import Task, score
from harness_spec import JsonObject
from harness_spec.task import Metric
from harnesscheck._core.text import printable
from harnesscheck._reporting.terminal import ProgressLine

_SHOWN = 10


class Warnings:
    """Prints the first few, and keeps all for the JSON if there is to be any."""

    def __init__(self, progress: ProgressLine, keep: bool) -> None:
        self.kept: list[JsonObject] = []
        self._progress, self._keep, self._count = progress, keep, 0

    def add(self, task: Task, messages: Iterator[str]) -> None:
        for message in messages:
            self._count += 1
            if self._keep:
                self.kept.append({"task_id": task["task_id"], "message": message})
            if self._count <= _SHOWN + 1:
                told = f"{printable(task['task_id'][:60])}: {message}"
                more = "there are more; validate and score list them all with --json"
                self._progress.wipe()
                print(f"warning: {told if self._count <= _SHOWN else more}", file=sys.stderr)


def answers_given_away(task: Task) -> Iterator[str]:
    if examples := task.get("few_shot_examples"):
        asked = _folded(task["prompt"])
        for index, example in enumerate(examples):
            if _folded(example["prompt"]) == asked:
                yield f"few_shot_examples[{index}] is the task's own prompt, with an answer"


def checks_that_cannot_fail(task: Task, seconds: float) -> Iterator[str]:
    """Runs the task's checks, so the user must have allowed that."""
    for index, check in enumerate(
        task["targets"] if task["metric_name"] == Metric.CODE_EXEC else ()
    ):
        alone = task.copy()
        alone["targets"] = [check]
        if score(alone, "", allow_code_exec=True, code_timeout=seconds).value:
            yield f"targets[{index}] passes on empty code; does it define a test and never call it?"


def _folded(text: str) -> str:
    """Case, spacing and the form of a letter hide nothing from a model."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())
