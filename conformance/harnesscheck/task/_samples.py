"""The small domains that records, bad lines and generations are built from."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from harness_spec import Json, JsonObject, Rule
from harness_spec._internal.task import LETTERS, MAX_EXAMPLES, METRICS, REQUIRED, Bytes, rules
from harness_spec.task import Category, Metric, PostProcess

_DEEP = 20_000  # past the recursion limit of every Python, and of most other parsers

TARGETS: Mapping[Category, tuple[list[str], ...]] = {
    Category.ARITHMETIC: (["4"], ["4", "four"], ["4.0", "-4", "04"]),
    Category.MCQ: tuple([letter] for letter in LETTERS),
    Category.CLASSIFICATION: (["yes"], ["Yes", "true"]),
    Category.SUMMARY: (["A cat sat."], ["The cat sat.", "A cat sat."], ["猫坐着。"]),
    Category.CODE_EXEC: (["f(1) == 2"], ["f(1) == 2", "x = f(2)\nassert x == 3"]),
}
PLAIN_PROMPTS = (
    "2+2?",
    "Question: Which is a fish?\nA. cat\nB. eel\nAnswer:",
    "  Indented, with {braces}, %s and a \\ or two",
    "二加二等于几？",
    "Cafe\u0301 \U0001f600 one\u2028two\x85three",
    "Is NaN less than Infinity?",
)
OTHER_PROMPTS = ("Q: 1+1?\nA: 2\n\nQ: 2+2?\nA:", "Why? How?", "def f(x):\n\n    pass")
PLAIN_IDS = ("t{}", "T-{}_a", "{}", "00{}")
OTHER_IDS = ("mmlu/{}", "a.b:{}", "题{}")
METADATA: tuple[JsonObject, ...] = (
    {},
    {"source": "x"},
    {"task_id": 1, "prompt": None, "tags": [{"a": True}, {"a": 1.5}], "note": "NaN"},
)


def record(task_id: str = "t1", /, **changes: Json) -> JsonObject:
    """The plainest valid record, with `changes`."""
    return {
        "task_id": task_id,
        "category": "arithmetic",
        "prompt": "2+2?",
        "targets": ["4"],
        "metric_name": "exact_match",
        "post_process": "none",
        **changes,
    }


def kind(category: Category, metric: Metric | str, targets: Json = None) -> JsonObject:
    """The three fields that have to agree with each other."""
    targets = TARGETS[category][0] if targets is None else targets
    return {"category": str(category), "metric_name": str(metric), "targets": targets}


def examples(count: int) -> list[Json]:
    # In no sorted order, so that a renderer that sorts them shows.
    numbers = (5, 3, 8, 1, 9, 2, 7, 4, 6)[:count]
    return [{"prompt": f"{n}+10?", "completion": f"it is {n + 10}"} for n in numbers]


def line(value: JsonObject) -> str:
    return json.dumps(value, ensure_ascii=False)


KINDS = tuple(kind(category, metric) for category in Category for metric in METRICS[category])
EXAMPLES: tuple[Json, ...] = (
    *(examples(count) for count in (0, 1, 2, 3, MAX_EXAMPLES)),
    examples(1) * 2,
    [{"prompt": "{0} 题\nnext", "completion": "{prompt} \\1"}],
)
# Each of these, laid over a valid record, leaves it valid.
VARIATIONS: tuple[JsonObject, ...] = (
    *KINDS,
    *(kind(c, METRICS[c][0], targets) for c in Category for targets in TARGETS[c][1:]),
    *({"prompt": prompt} for prompt in PLAIN_PROMPTS + OTHER_PROMPTS),
    *({"post_process": rule.value} for rule in PostProcess),
    *({"few_shot_examples": shots} for shots in EXAMPLES),
    *({"metadata": metadata} for metadata in METADATA),
)


@dataclass(frozen=True)
class Flaw:
    """An edit that gives any valid record exactly one fault, which `rule` forbids."""

    rule: Rule
    changes: JsonObject = field(default_factory=dict)
    without: str = ""

    def __call__(self, valid: JsonObject) -> JsonObject:
        return {k: v for k, v in {**valid, **self.changes}.items() if k != self.without}


_BAD_VALUES: Mapping[str, tuple[Json, ...]] = {
    "task_id": ("t 1", "t1\n", "\tt1", "t\u00a01", 1, None),
    "category": ("MCQ", "math", "mcq ", "", None, ["mcq"]),
    "prompt": ("", " ", "2+2? ", "2+2?\n", "2+2?\t", "2+2?\u3000", 4, None, ["2+2?"]),
    "targets": ([], "4", "A", [4], [None], [["4"]], {"a": "4"}, None),
    "metric_name": (None, 1, ["exact_match"]),
    "post_process": ("strip", "NONE", "", None, ["none"]),
    "few_shot_examples": (
        examples(MAX_EXAMPLES + 1),
        [{"prompt": "1+1?"}],
        [*examples(1), {"completion": "2"}],
        [{"prompt": "1+1?", "completion": 2}],
        ["1+1? 2"],
        {},
        "",
    ),
    "metadata": ([], "x", 0),
}
_NOT_ONE_LETTER: tuple[Json, ...] = (["A\n"], ["a"], ["F"], ["AB"], [" A"], [""], ["A", "B"])
_UNKNOWN: Mapping[str, Json] = {
    "extra": 1,
    "metric": "exact_match",
    "fewshot_examples": [],
    "Prompt": "2+2?",
    "_comment": "x",
    "id": None,
    "__proto__": {},
    "constructor": "x",
}
_NO_METRICS = ("bleu", "EXACT_MATCH", "exact-match", "exact_match ", "f1\n", "rouge", "")

FLAWS = (
    *(Flaw(rules.REQUIRED_FIELDS, without=name) for name in REQUIRED),
    *(Flaw(rules.UNKNOWN_FIELD_REJECTED, {name: value}) for name, value in _UNKNOWN.items()),
    *(
        Flaw(rules.METRIC_VOCABULARY, kind(category, name))
        for category in (Category.ARITHMETIC, Category.SUMMARY)
        for name in _NO_METRICS
    ),
    *(
        Flaw(
            rules.CATEGORY_METRIC if category in ("mcq", "code_exec") else rules.FIELD_VALUES,
            kind(category, metric),
        )
        for category in Category
        for metric in Metric
        if metric not in METRICS[category]
    ),
    *(Flaw(rules.FIELD_VALUES, {name: v}) for name, values in _BAD_VALUES.items() for v in values),
    *(Flaw(rules.FIELD_VALUES, kind(Category.MCQ, "accuracy", t)) for t in _NOT_ONE_LETTER),
    Flaw(rules.FIELD_VALUES, kind(Category.ARITHMETIC, "f1", ["4", 4])),
)


def _ending(text: str) -> Callable[[JsonObject], str]:
    return lambda valid: line(_less(valid, "metadata"))[:-1] + text


def _with_bytes(data: bytes) -> Callable[[JsonObject], Bytes]:
    return lambda valid: Bytes(
        line({**valid, "prompt": "caf@ 2+2?"}).encode().replace(b"caf@", b"caf" + data).hex()
    )


def _less(valid: JsonObject, name: str) -> JsonObject:
    return {key: value for key, value in valid.items() if key != name}


# Each makes, of a valid record, a line that is not one strict JSON object.
DAMAGES: tuple[Callable[[JsonObject], str | Bytes], ...] = (
    _ending(""),
    _ending(",}"),
    _ending("} x"),
    _ending(', "prompt": "again"}'),
    _ending(', "pr\\u006fmpt": "again"}'),
    _ending(', "metadata": {"a": [{"b": 1, "b": 1}]}}'),
    *(_ending(f', "metadata": {{"x": {word}}}}}') for word in ("NaN", "Infinity", "[-Infinity]")),
    _with_bytes(b"\xe9"),
    _with_bytes(b"\xff"),
    lambda _: Bytes("ff"),
    lambda _: "oops",
    lambda _: "null",
    lambda _: "7",
    lambda valid: f"[{line(valid)}]",
    lambda _: "[" * _DEEP + "]" * _DEEP,
)


def renamed(valid: JsonObject) -> JsonObject:
    """The commonest slip, which a helpful reader is tempted to mend: two faults at once."""
    return {**_less(valid, "metric_name"), "metric": valid["metric_name"]}


# A generation is a few of one rule's pieces, joined.
_SPACING = ("x", " ", "\n", "Ab C", "\r\n", "\t", "\u00a0", "\u3000")
PIECES: Mapping[PostProcess, tuple[str, ...]] = {
    PostProcess.NONE: _SPACING,
    PostProcess.STRIP_WHITESPACE: _SPACING,
    PostProcess.LOWER: (*_SPACING, "É", "Straße", "ДА"),
    PostProcess.EXTRACT_FIRST_LINE: (*_SPACING, "\n\n", " y \n"),
    PostProcess.EXTRACT_LETTER: (
        *(f"{letter} " for letter in "BACDEF"),
        *(
            "Answer: ",
            "(D)",
            "**E**",
            "C.",
            "\n",
            "a ",
            "b) ",
            "Cannot tell ",
            "DNA ",
            "B2 ",
            "3D ",
        ),
        *("答案是", "_", "A"),
    ),
    PostProcess.EXTRACT_CODE_BLOCK: (
        *("x = 1\n", "```\n", "```python\n", "```c++\n", "Here:\n", "    return `y`\n", "\n"),
        *("```py\r\n", "y = 2\r\n", "```\r\n"),
    ),
}
TAGS = ("python", "", "c++", "c#", "objective-c", "Python3")
BODIES = ("x = 1\n", "    return x\n", "a = 1\n\nb = `a`\n", "python\n", "")
AFTERWORDS = ("```", "```\nDone.", "```\nOr:\n```python\ny = 2\n```\n", "")
