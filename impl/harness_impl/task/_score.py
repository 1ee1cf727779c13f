"""From a task and a generation to a score."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from harness_impl.dispatch._settings import check_seconds
from harness_impl.task._execute import CannotScore, run_checks
from harness_impl.task._metrics import missing_library, text_score
from harness_spec.task import Metric, Task, post_process

CODE_TIMEOUT = 10.0  # seconds, for each check


@dataclass(frozen=True, slots=True)
class Score:
    answer: str
    value: float  # from 0 to 1
    failures: tuple[str, ...] = ()  # for code_exec, why each failed check failed


def score(
    task: Task,
    generation: str,
    *,
    allow_code_exec: bool = False,
    code_timeout: float = CODE_TIMEOUT,
) -> Score:
    """Post-process `generation` and score it by the task's metric. Raises CannotScore."""
    check_seconds("code_timeout", code_timeout)
    metric, targets = Metric(task["metric_name"]), task["targets"]
    require_means([metric], allow_code_exec)
    answer = post_process(task["post_process"], generation)
    if metric is not Metric.CODE_EXEC:
        return Score(answer, max(text_score(metric, answer, target) for target in targets))
    outcomes = run_checks(answer, targets, code_timeout)
    failures = tuple(f"targets[{index}]: {why}" for index, why in enumerate(outcomes) if why)
    return Score(answer, outcomes.count(None) / len(targets), failures)


def require_means(metrics: Iterable[Metric], allow_code_exec: bool) -> None:
    """Raise CannotScore unless every one of these metrics can be computed."""
    for metric in metrics:
        if library := missing_library(metric):
            raise CannotScore(f"{metric} needs {library}: pip install '/path/to/clone[score]'")
        if metric is Metric.CODE_EXEC and allow_code_exec is not True:  # "false" is truthy
            raise CannotScore("code_exec runs the generated code, and needs allow_code_exec=True")
        if metric is Metric.CODE_EXEC and os.name != "posix":
            raise CannotScore("code_exec needs process groups and resource limits: use WSL")
