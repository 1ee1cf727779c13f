"""Files that fill what a reader keeps: the ids that it has seen, its errors and its buffer."""

from collections.abc import Sequence
from typing import TypeAlias

from harness_spec._internal.task import Process, Read, Render, Setup, Step
from harness_spec.task import PostProcess
from harnesscheck._core.part import Offer, Scenario
from harnesscheck.task._samples import examples, line, record

Case: TypeAlias = Scenario[Setup, Step]

_MANY = 12  # lines, past which a file is shrunk by its size
_CHARACTERS_EACH = 130


def at_scale(offer: Offer, size: int) -> Sequence[Case]:
    valid = tuple(line(record(f"t{n}")) for n in range(size))
    flawed = tuple(line(record(f"t{n}", extra=1)) for n in range(size))
    words = "so " * (size * _CHARACTERS_EACH // 3)
    long = record(prompt=f"{words}2+2?", few_shot_examples=examples(2))
    steps: Sequence[Step] = (
        Read((*valid, valid[0])),
        Read((*flawed, line(record("last")))),
        Read((line(long), line(record("t2")))),
        Render(long),
        *(Process(rule, f"{words}\n```\nB \n```\n") for rule in PostProcess),
    )
    return [Scenario(Setup(), (step,)) for step in steps]


def size(scenario: Case) -> int:
    lines = max((len(s.lines) for s in scenario.steps if isinstance(s, Read)), default=0)
    return lines if lines > _MANY else 0


def resized(scenario: Case, lines: int) -> Case:
    """The last line stays, as it is the one that tells."""
    steps = (
        Read((*s.lines[:-1][: lines - 1], *s.lines[-1:])) if isinstance(s, Read) else s
        for s in scenario.steps
    )
    return Scenario(scenario.setup, tuple(steps))
