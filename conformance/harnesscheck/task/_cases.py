"""Fixed cases: faults that shipped harnesses have had, and the contract's own examples."""

from collections.abc import Mapping

from harness_spec._internal.task import Bytes, Process, Read, Render, Setup, Step
from harness_spec.task import Category, PostProcess
from harnesscheck._core.part import Scenario
from harnesscheck.task._samples import examples, kind, line, record, renamed


def _letter(generation: str) -> Step:
    return Process(PostProcess.EXTRACT_LETTER, generation)


def _code(generation: str) -> Step:
    return Process(PostProcess.EXTRACT_CODE_BLOCK, generation)


_STEPS: Mapping[str, Step] = {
    "answer-said-twice": _letter("Answer: Answer: C"),
    "letter-before-an-article": _letter("The answer is B since a ball rolls"),
    "letter-after-answer": _letter("Answer: C is correct"),
    "letter-beside-chinese": _letter("答案是C"),
    "no-letter": _letter("Cannot tell"),
    "fence-without-tag": _code("Here:\n```\nx = 1\n```\n"),
    "fence-tagged-c++": _code("```c++\nint x = 1;\n```"),
    "fence-with-crlf": _code("```python\r\nx = 1\r\n```\r\n"),
    "fence-never-closed": _code("```python\nx = 1"),
    "fence-only-closed": _code("    return x\n```\n"),
    "undecodable-line": Read((line(record("t1")), Bytes("ff"), line(record("t2")))),
    "metric-for-metric-name": Read((line(renamed(record())),)),
    "letter-with-line-feed": Read((line(record(**kind(Category.MCQ, "accuracy", ["A\n"]))),)),
    "id-with-slash": Read((line(record("mmlu/1")),)),
    "two-examples": Render(record(few_shot_examples=examples(2))),
}

CASES = {name: Scenario(Setup(), (step,)) for name, step in _STEPS.items()}
