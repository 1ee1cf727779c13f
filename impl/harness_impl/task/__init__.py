"""The reference's task files: read and validated, rendered, and scored."""

from harness_impl.task._execute import CannotScore
from harness_impl.task._lines import Problem
from harness_impl.task._read import Generation, read_generations, read_tasks
from harness_impl.task._score import Score, score
from harness_spec.task import Task, post_process, render

__all__ = [
    "CannotScore",
    "Generation",
    "Problem",
    "Score",
    "Task",
    "post_process",
    "read_generations",
    "read_tasks",
    "render",
    "score",
]
