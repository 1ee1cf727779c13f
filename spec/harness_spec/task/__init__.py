"""The task part of the contract: the record, its faults, its prompt and its answer."""

from harness_spec.task._record import faults
from harness_spec.task._schema import json_schema
from harness_spec.task._text import post_process, render
from harness_spec.task._values import Category, Fault, Metric, PostProcess, Task, metric_suits

__all__ = [
    "Category",
    "Fault",
    "Metric",
    "PostProcess",
    "Task",
    "faults",
    "json_schema",
    "metric_suits",
    "post_process",
    "render",
]
