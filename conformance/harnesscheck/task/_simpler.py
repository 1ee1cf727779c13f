"""Plainer variants of a scenario, for the shrinker. Each is shorter, so shrinking ends."""

from collections.abc import Iterator
from dataclasses import replace

from harness_spec import JsonObject
from harness_spec._internal.task import OPTIONAL, Process, Read, Render, Setup, Step, parse, text_of
from harness_spec.task import Fault
from harnesscheck._core.part import Scenario
from harnesscheck.task._samples import line, record

_FEW = 40


def simpler(scenario: Scenario[Setup, Step]) -> Iterator[Scenario[Setup, Step]]:
    steps = scenario.steps
    for at, step in enumerate(steps):
        for plainer in _steps(step):
            yield replace(scenario, steps=(*steps[:at], plainer, *steps[at + 1 :]))


def _steps(step: Step) -> Iterator[Step]:
    match step:
        case Read(lines) if len(lines) <= _FEW:
            for at in range(len(lines) if len(lines) > 1 else 0):
                yield Read(lines[:at] + lines[at + 1 :])
            for at, text in enumerate(lines):
                if not isinstance(parsed := parse(text_of(text)), Fault):
                    for plainer in _records(parsed):
                        yield Read((*lines[:at], line(plainer), *lines[at + 1 :]))
        case Render(given):
            yield from map(Render, _records(given))
        case Process(rule, generation):
            # Whole lines, then whole words: a cut inside a word would make a riddle of the text.
            for separator in "\n ":
                parts = generation.split(separator)
                if len(parts) > _FEW:  # by halves, as there are too many to try one by one
                    yield Process(rule, separator.join(parts[len(parts) // 2 :]))
                    yield Process(rule, separator.join(parts[: len(parts) // 2]))
                    continue
                for at in range(len(parts) if len(parts) > 1 else 0):
                    yield Process(rule, separator.join(parts[:at] + parts[at + 1 :]))


def _records(given: JsonObject) -> Iterator[JsonObject]:
    for name in OPTIONAL:
        if name in given:
            yield {key: value for key, value in given.items() if key != name}
    if isinstance(shots := given.get("few_shot_examples"), list) and shots:
        yield {**given, "few_shot_examples": shots[:-1]}
    for name in ("prompt", "post_process", "task_id"):
        plainer = {**given, name: record()[name]}
        if len(line(plainer)) < len(line(given)):
            yield plainer
