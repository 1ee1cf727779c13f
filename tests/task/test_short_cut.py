from itertools import combinations, product

from harness_spec.task import Category, Metric
from harness_spec.task._record import _CHECKS, _every_fault, _is_sound

SOUND = {
    "task_id": "a",
    "category": "mcq",
    "prompt": "Which?",
    "targets": ["A"],
    "metric_name": "accuracy",
    "post_process": "none",
}
ABSENT = object()
VALUES = [ABSENT, None, 1, "", "a b ", [], ["A"], ["x"], ["A", 1], {}]
VALUES += [word.value for word in (*Category, *Metric)]


def test_the_short_cut_passes_exactly_the_records_that_have_no_fault():
    for names in combinations([*_CHECKS, "unknown"], 2):
        for values in product(VALUES, repeat=2):
            changed = SOUND | dict(zip(names, values, strict=True))
            record = {name: value for name, value in changed.items() if value is not ABSENT}
            assert _is_sound(record) == (not _every_fault(record)), record
