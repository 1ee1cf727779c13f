"""The record of a task, its closed vocabularies, and which metric suits which category."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from types import MappingProxyType
from typing import NotRequired, TypedDict

from harness_spec._contracts import ensure, implies
from harness_spec._json import JsonObject
from harness_spec._rule import Rule


class Category(StrEnum):
    ARITHMETIC = "arithmetic"
    MCQ = "mcq"
    CLASSIFICATION = "classification"
    SUMMARY = "summary"
    CODE_EXEC = "code_exec"


class Metric(StrEnum):
    EXACT_MATCH = "exact_match"
    F1 = "f1"
    BLEU_4 = "bleu_4"
    ROUGE_L = "rouge_l"
    ACCURACY = "accuracy"
    CODE_EXEC = "code_exec"


class PostProcess(StrEnum):
    NONE = "none"
    STRIP_WHITESPACE = "strip_whitespace"
    LOWER = "lower"
    EXTRACT_FIRST_LINE = "extract_first_line"
    EXTRACT_LETTER = "extract_letter"
    EXTRACT_CODE_BLOCK = "extract_code_block"


class Example(TypedDict):
    prompt: str
    completion: str


class Task(TypedDict):
    """A record without faults, exactly as its line gave it."""

    task_id: str
    category: str
    prompt: str
    targets: list[str]
    metric_name: str
    post_process: str
    few_shot_examples: NotRequired[list[Example]]
    metadata: NotRequired[JsonObject]


@dataclass(frozen=True, slots=True)
class Fault:
    """One reason to reject a line."""

    rule: Rule
    field: str | None  # such as "targets[1]"; None for the line as a whole
    message: str
    hint: str


REQUIRED = ("task_id", "category", "prompt", "targets", "metric_name", "post_process")
OPTIONAL = ("few_shot_examples", "metadata")
LETTERS = ("A", "B", "C", "D", "E")
MAX_EXAMPLES = 8

METRICS: Mapping[Category, tuple[Metric, ...]] = MappingProxyType(
    {
        Category.ARITHMETIC: (Metric.EXACT_MATCH, Metric.F1),
        Category.MCQ: (Metric.EXACT_MATCH, Metric.ACCURACY),
        Category.CLASSIFICATION: (Metric.EXACT_MATCH, Metric.ACCURACY, Metric.F1),
        Category.SUMMARY: (Metric.EXACT_MATCH, Metric.F1, Metric.BLEU_4, Metric.ROUGE_L),
        Category.CODE_EXEC: (Metric.CODE_EXEC,),
    }
)


@ensure(
    lambda category, metric, result: implies(
        category is Category.CODE_EXEC or metric is Metric.CODE_EXEC,
        result == (category is Category.CODE_EXEC and metric is Metric.CODE_EXEC),
    ),
    "code is run for code_exec tasks, and for no other",
)
@ensure(
    lambda category, metric, result: implies(
        metric is Metric.EXACT_MATCH, result == (category is not Category.CODE_EXEC)
    ),
    "every text answer can be matched exactly",
)
@ensure(
    lambda category, metric, result: implies(
        metric is Metric.ACCURACY, result == (category in (Category.MCQ, Category.CLASSIFICATION))
    ),
    "accuracy is for a choice among labels",
)
@ensure(
    lambda category, metric, result: implies(
        metric is Metric.F1, result == (category not in (Category.MCQ, Category.CODE_EXEC))
    ),
    "a letter or a program earns no partial credit for its tokens",
)
@ensure(
    lambda category, metric, result: implies(
        metric in (Metric.BLEU_4, Metric.ROUGE_L), result == (category is Category.SUMMARY)
    ),
    "word order is scored for summaries alone",
)
def metric_suits(category: Category, metric: Metric) -> bool:
    return metric in METRICS[category]
