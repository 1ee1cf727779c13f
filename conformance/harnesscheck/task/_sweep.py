"""Each awkward value and name once, in each field that might take it."""

from collections.abc import Iterator

from harness_spec import JsonObject
from harness_spec._internal.task import OPTIONAL, REQUIRED, Process, Read, Render, Setup, Step
from harness_spec.task import PostProcess
from harnesscheck._core.part import Offer, Scenario
from harnesscheck._inputs import every
from harnesscheck.task._samples import line, record

_AT_ONCE = 10


def sweep(offer: Offer) -> Iterator[Scenario[Setup, Step]]:
    for steps in every.batches(list(_steps(offer)), _AT_ONCE):
        yield Scenario(Setup(), tuple(steps))


def _steps(offer: Offer) -> Iterator[Step]:
    for number, change in enumerate(_changes(offer)):
        yield Read((line({**record(f"t{number}"), **change}),))
    for number, pair in enumerate(every.near_texts()):
        yield Read(tuple(line(record(f"{number}{task_id}")) for task_id in pair))
    for text in every.texts(offer):
        example: JsonObject = {"prompt": f"{text}1?", "completion": f"2{text}"}
        yield Render(record(prompt=f"{text}3?", few_shot_examples=[example]))
        yield from (Process(rule, f"{text} B\n{text} C") for rule in PostProcess)


def _changes(offer: Offer) -> Iterator[JsonObject]:
    for value in (None, *every.odd_values()):
        yield from ({name: value} for name in (*REQUIRED, *OPTIONAL, "notes"))
        yield from ({"targets": [value]}, {"metadata": {"a": value}})
    for word in every.words(offer):
        yield from ({word: "x"}, {"metric_name": word}, {"category": word}, {"post_process": word})
