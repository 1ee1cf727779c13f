"""Hypothesis strategies for task records, for your own property tests as well as the suite's.

They keep clear of what the contract leaves free, so every fair validator agrees on each record.

To test a validator such as `harness_spec.task.faults`:

    @given(valid_records(), records_with_one_fault())
    def test_my_validator(valid, flawed):
        record, rule_id = flawed
        assert not faults(valid)
        assert faults(record), rule_id
"""

import string
from functools import cache

from hypothesis import strategies as st

from harness_spec import Json, JsonObject
from harness_spec._internal.task import MAX_EXAMPLES, METRICS, OPTIONAL, REQUIRED, rules
from harness_spec.task import Category, Metric, PostProcess
from harnesscheck.task._samples import FLAWS, TARGETS, Flaw

__all__ = ["records_with_one_fault", "valid_records"]

_INK = string.ascii_letters + string.digits + string.punctuation + "éß题的Дλ\u0301\U0001f600"
_WORD = st.text(_INK, min_size=1, max_size=8)
_TEXT = st.builds(str.__add__, st.text(_INK + " \t\n\r\u00a0\u2028", max_size=30), _WORD)
_NAME = st.text(string.ascii_letters + string.digits + "_-", min_size=1, max_size=12)


@cache
def valid_records() -> st.SearchStrategy[JsonObject]:
    """Records that `task.valid-accepted` or `task.field-values` says to accept."""
    return st.one_of([_records_of(category) for category in Category])


@cache
def records_with_one_fault() -> st.SearchStrategy[tuple[JsonObject, str]]:
    """A record with exactly one fault, and the id of the rule that says to reject it."""
    unknown_fields = _NAME.filter(lambda name: name not in REQUIRED + OPTIONAL)
    unknown_metrics = _NAME.filter(lambda name: name not in tuple(Metric))
    by_rule = [[flaw for flaw in FLAWS if flaw.rule is rule] for rule in rules.RULES]
    flaws = st.one_of(
        *(st.sampled_from(some) for some in by_rule if some),
        unknown_fields.map(lambda name: Flaw(rules.UNKNOWN_FIELD_REJECTED, {name: 1})),
        unknown_metrics.map(lambda name: Flaw(rules.METRIC_VOCABULARY, {"metric_name": name})),
    )
    return st.builds(lambda valid, flaw: (flaw(valid), flaw.rule.id), valid_records(), flaws)


def _records_of(category: Category) -> st.SearchStrategy[JsonObject]:
    targets: st.SearchStrategy[Json] = st.sampled_from(TARGETS[category]).map(list)
    if category not in (Category.MCQ, Category.CODE_EXEC):
        targets |= st.lists(_TEXT, min_size=1, max_size=3)
    example = st.fixed_dictionaries({"prompt": _TEXT, "completion": _TEXT})
    leaf = st.none() | st.booleans() | st.integers(-(2**31), 2**31) | st.just(0.5) | _TEXT
    value = leaf | st.lists(leaf, max_size=2) | st.dictionaries(_NAME, leaf, max_size=2)
    required: dict[str, st.SearchStrategy[Json]] = {
        "task_id": _NAME | _WORD,
        "category": st.just(category.value),
        "prompt": _TEXT,
        "targets": targets,
        "metric_name": st.sampled_from([metric.value for metric in METRICS[category]]),
        "post_process": st.sampled_from([rule.value for rule in PostProcess]),
    }
    optional: dict[str, st.SearchStrategy[Json]] = {
        "few_shot_examples": st.lists(example, max_size=MAX_EXAMPLES),
        "metadata": st.dictionaries(_NAME, value, max_size=3),
    }
    return st.fixed_dictionaries(required, optional=optional)
