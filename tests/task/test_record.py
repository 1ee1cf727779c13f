import json
import sys
from pathlib import Path

import jsonschema_rs
import pytest
from hypothesis import given, settings

from harness_spec.task import faults, json_schema
from harnesscheck.task._samples import FLAWS, VARIATIONS, record
from harnesscheck.task.strategies import records_with_one_fault, valid_records

PUBLISHED = json.loads((Path(__file__).parents[2] / "docs/schemas/task.json").read_bytes())
fits_schema = jsonschema_rs.validator_for(PUBLISHED).is_valid
quickly = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def test_the_published_schema_is_the_specs():
    assert json_schema() == PUBLISHED


@quickly
@given(valid_records())
def test_a_valid_record_has_no_fault_and_fits_the_schema(valid):
    assert faults(valid) == []
    assert fits_schema(valid)


@quickly
@given(records_with_one_fault())
def test_a_record_with_one_fault_has_just_that_one_and_fails_the_schema(pair):
    flawed, rule = pair
    assert [fault.rule.id for fault in faults(flawed)] == [rule]
    assert not fits_schema(flawed)


def test_every_flaw_gives_every_variation_exactly_its_own_fault():
    for changes in VARIATIONS:
        assert fits_schema(record(**changes))
        for flaw in FLAWS:
            flawed = flaw(record(**changes))
            assert [fault.rule for fault in faults(flawed)] == [flaw.rule], flawed
            assert not fits_schema(flawed), flawed


def test_the_schema_and_the_validator_agree_on_what_whitespace_is():
    spaces = [code for code in range(sys.maxunicode) if chr(code).isspace()]
    for code in {0xFEFF, *(space + step for space in spaces for step in (-1, 0, 1))}:
        for one in (record(f"a{chr(code)}b"), record(prompt=f"a{chr(code)}")):
            assert fits_schema(one) == (not faults(one)) == (code not in spaces)


@pytest.mark.parametrize(
    ("changes", "field", "hint"),
    [
        ({"metric": "f1"}, "metric", "did you mean `metric_name`?"),
        ({"category": "MCQ"}, "category", "did you mean `mcq`?"),
        ({"metric_name": "bleu"}, "metric_name", "did you mean `bleu_4`?"),
        ({"id": "x"}, "id", "did you mean `task_id`?"),
        ({"colour": "x"}, "colour", "remove it, or move it into `metadata`"),
        ({"metric_name": "rouge_l"}, "metric_name", "use `exact_match` or `f1`"),
        ({"category": "mcq", "targets": ["b"]}, "targets[0]", "did you mean `B`?"),
        ({"targets": ["4", 4]}, "targets[1]", "put it in quotes"),
        ({"metadata": None}, "metadata", "leave the field out"),
    ],
)
def test_a_fault_names_its_field_and_gives_a_hint(changes, field, hint):
    assert [(f.field, f.hint) for f in faults(record(**changes))] == [(field, hint)]


def test_every_fault_of_a_record_is_reported():
    found = faults({"task_id": "a b", "prompt": "", "targets": [1, 2], "x": 1})
    assert [fault.field for fault in found] == [
        *("task_id", "prompt", "targets[0]", "targets[1]", "x"),
        *("category", "metric_name", "post_process"),
    ]
