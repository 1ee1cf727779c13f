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
    """Post-process `generation` and score it by the task's metric. Raises CannotScore.

    For `code_exec`, a fresh Python process for each target runs the answer, without the prompt, and
    then the target. They share a real `__main__` module, so unittest, doctest and multiprocessing
    find what they define. The answer's own `if __name__ == "__main__"` block does not run.

    - A target that is an expression passes if it is true. For a helper that returns nothing, write
      `assert check(f) is None`.
    - Statements pass if they do not raise.
    - A call of `unittest.main()`, `doctest.testmod()` or `pytest.main(...)` passes if some test ran
      and none failed, even if the target drops the result.
    - A target's own `sys.exit` passes with status 0. An exit inside the answer never passes.

    This is no security sandbox. The process gets an empty scratch folder and none of the
    environment but `PATH` and `LD_LIBRARY_PATH`, and its process group is killed afterwards. It has
    `code_timeout` seconds, 1 GiB of memory beside its threads' stacks where the system enforces
    that, and 64 MiB for its output and for each file. It needs a POSIX system.
    """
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
