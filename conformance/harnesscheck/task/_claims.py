"""Claims on the table of categories and metrics."""

from harness_spec.task import Category, Metric, metric_suits
from harnesscheck._core.claim import claim

# The contract's table by columns, where the spec has it by rows, so that a slip in either shows.
_SCORES = {
    "exact_match": ("arithmetic", "mcq", "classification", "summary"),
    "f1": ("arithmetic", "classification", "summary"),
    "bleu_4": ("summary",),
    "rouge_l": ("summary",),
    "accuracy": ("mcq", "classification"),
    "code_exec": ("code_exec",),
}


@claim("task.category-metric")
def each_category_takes_only_its_own_metrics(category: Category, metric: Metric) -> bool:
    """A metric suits a category exactly where the contract's table says so."""
    return metric_suits(category, metric) == (category.value in _SCORES[metric.value])
