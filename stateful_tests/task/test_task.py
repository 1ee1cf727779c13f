import json
import re
import textwrap
from dataclasses import replace
from pathlib import Path

import jsonschema_rs
import pytest
from hypothesis import given

from harness_spec.task import faults
from harnesscheck import Target
from harnesscheck._core.errors import AdapterError
from harnesscheck.task import Reading, Toolkit, _template, strategies
from harnesscheck.task._reference import adapter
from stateful_tests.suite import check, not_holding, violated

ROOT = Path(__file__).parents[2]
fits = jsonschema_rs.validator_for(
    json.loads((ROOT / "docs/schemas/task.json").read_bytes())
).is_valid


def test_the_adapter_that_init_writes_holds_every_rule():
    assert not_holding(check(_template.target, "task")) == {}


def test_the_example_of_the_strategies_passes():
    names = {**vars(strategies), "given": given, "faults": faults}
    exec(textwrap.dedent(strategies.__doc__.partition("`:\n")[2]), names)
    names["test_my_validator"]()


RENDERING = {"few-shot-from-record", "render-layout"}
PROCESSING = {"extract-letter", "post-process", "no-invented-letter"}


@pytest.mark.parametrize("function", ["read", "render", "post_process"])
def test_the_rules_of_a_function_that_is_left_out_are_unsupported(function):
    alone = Toolkit(**{function: getattr(adapter(), function)})
    report = check(Target(task=lambda: alone), "task")
    verdicts = {result.rule.id.removeprefix("task."): result.verdict for result in report.rules}
    reading = set(verdicts) - RENDERING - PROCESSING
    own = {"read": reading, "render": RENDERING, "post_process": PROCESSING}[function]
    assert verdicts == {name: "holds" if name in own else "unsupported" for name in verdicts}


def test_a_plain_implementation_on_the_published_schema_breaks_only_shoulds():
    async def read(data):
        records = [json.loads(line) for line in data.split(b"\n")[:-1]]
        if not all(map(fits, records)):
            raise ValueError("bad file")
        return Reading(accepted=[{"metadata": None, **r} for r in records], bad_lines=[])

    def render(task):
        shots = [
            f"Q: {s['prompt']}\nA: {s['completion']}\n" for s in task.get("few_shot_examples", [])
        ]
        return "Answer this.\n" + "".join(shots) + task["prompt"]

    def post_process(rule, text):
        return [*re.findall(r"\b[A-E]\b", text), "A"][0] if rule == "extract_letter" else text

    target = Target(task=lambda: Toolkit(read=read, render=render, post_process=post_process))
    assert {rule.removeprefix("task.") for rule in not_holding(check(target, "task"))} == {
        *("unique-ids", "bad-line-isolated", "strict-json"),
        *("post-process", "no-invented-letter", "render-layout"),
    }


def test_a_function_that_is_left_out_passes_no_rule():
    report = check(Target(task=lambda: replace(adapter(), render=None)), "task")
    assert set(not_holding(report)) == {"task.few-shot-from-record", "task.render-layout"}
    assert not violated(report)


@pytest.mark.parametrize("read", [lambda data: [], lambda data: data.absent])
def test_a_miswired_adapter_is_blamed_and_not_its_target(read):
    with pytest.raises(AdapterError, match="read"):
        check(Target(task=lambda: Toolkit(read=read)), "task")
