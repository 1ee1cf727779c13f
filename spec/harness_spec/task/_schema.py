"""The record as a JSON Schema, built from the validator's own tables."""

from harness_spec._json import Json, JsonObject
from harness_spec.task import _values as values
from harness_spec.task._values import Category, Metric, PostProcess

# Spelled out, because `\s` differs from one regex engine to the next.
_SPACE = "\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"


def json_schema() -> JsonObject:
    """Draft 2020-12. It accepts exactly the records in which `faults` finds none."""
    text: Json = {"type": "string"}
    filled: JsonObject = {"type": "string", "minLength": 1}
    example: Json = {
        "type": "object",
        "properties": {"prompt": text, "completion": text},
        "required": ["prompt", "completion"],
        "additionalProperties": False,
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Task",
        "description": "One line of a task file, format 1.",
        "type": "object",
        "properties": {
            # Said with `not`, since in some engines `$` also matches before a last line feed.
            "task_id": {**filled, "not": {"pattern": f"[{_SPACE}]"}},
            "category": {"enum": [category.value for category in Category]},
            "prompt": {**filled, "not": {"pattern": f"[{_SPACE}]$"}},
            "targets": {"type": "array", "items": text, "minItems": 1},
            "metric_name": {"enum": [metric.value for metric in Metric]},
            "post_process": {"enum": [rule.value for rule in PostProcess]},
            "few_shot_examples": {
                "type": "array",
                "items": example,
                "maxItems": values.MAX_EXAMPLES,
            },
            "metadata": {"type": "object"},
        },
        "required": list(values.REQUIRED),
        "additionalProperties": False,
        "allOf": [_for(category) for category in Category],
    }


def _for(category: Category) -> JsonObject:
    demands: dict[str, Json] = {
        "metric_name": {"enum": [m.value for m in values.METRICS[category]]}
    }
    if category is Category.MCQ:
        demands["targets"] = {"items": {"enum": list(values.LETTERS)}, "maxItems": 1}
    return {
        "if": {"properties": {"category": {"const": category.value}}, "required": ["category"]},
        "then": {"properties": demands},
    }
