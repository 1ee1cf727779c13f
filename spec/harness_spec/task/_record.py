"""Every fault of a record.

This runs once for each line of a file, so the one contracted decision, `metric_suits`, is
tabulated at import, and no message is built for a sound field.
"""

import difflib
import json
from collections.abc import Callable, Mapping, Sequence
from enum import StrEnum
from functools import lru_cache

from harness_spec._json import Json, JsonObject
from harness_spec._rule import Rule
from harness_spec.task import _rules as rules
from harness_spec.task import _values as values
from harness_spec.task._values import Category, Fault, Metric, PostProcess

_Check = Callable[[Json], Sequence[Fault]]

_REQUIRED = frozenset(values.REQUIRED)
_EXAMPLE_KEYS = frozenset({"prompt", "completion"})
_METRICS = frozenset(metric.value for metric in Metric)
_SUITED = {c.value: tuple(m.value for m in Metric if values.metric_suits(c, m)) for c in Category}
_SOUND_WORDS = frozenset(
    (category, metric, post.value)
    for category, metrics in _SUITED.items()
    for metric in metrics
    for post in PostProcess
)


def faults(record: JsonObject) -> list[Fault]:
    """What is wrong with one record. It is a `Task` exactly when nothing is."""
    return [] if _is_sound(record) else _every_fault(record)


def _is_sound(record: JsonObject) -> bool:
    """The same checks in half the time, for the usual line, of which nothing need be said."""
    has_examples, has_metadata = "few_shot_examples" in record, "metadata" in record
    try:
        return not (
            len(record) != len(values.REQUIRED) + has_examples + has_metadata
            or (record["category"], record["metric_name"], record["post_process"])
            not in _SOUND_WORDS
            or _task_id(record["task_id"])
            or _prompt(record["prompt"])
            or _targets(record["targets"])
            or (record["category"] == "mcq" and _one_letter(record["targets"]))
            or (has_examples and _examples(record["few_shot_examples"]))
            or (has_metadata and _metadata(record["metadata"]))
        )
    except (KeyError, TypeError):  # a field is missing, or a word is a list or an object
        return False


def _every_fault(record: JsonObject) -> list[Fault]:
    found: list[Fault] = []
    for name, value in record.items():
        check = _CHECKS.get(name)
        if wrong := check(value) if check else _unknown(name):
            found += wrong
    if not record.keys() >= _REQUIRED:
        found += (_missing(name) for name in values.REQUIRED if name not in record)
    category, metric = record.get("category"), record.get("metric_name")
    if type(category) is str and category in _SUITED:
        if metric not in _SUITED[category] and type(metric) is str and metric in _METRICS:
            found.append(_unsuited(category, metric))
        if category == "mcq":
            found += _one_letter(record.get("targets"))
    return found


def repeated(task_id: str, first_line: int) -> Fault:
    message = f"{quote(task_id)} is already the id of line {first_line}"
    return Fault(rules.UNIQUE_IDS, "task_id", message, "give each task an id of its own")


def quote(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else text[:57] + "..."


def _task_id(value: Json) -> Sequence[Fault]:
    if type(value) is not str:
        return _not_a("string", "task_id", value)
    if value.split() != [value]:
        problem = f"{quote(value)} holds whitespace" if value else "the id is empty"
        return _bad("task_id", problem, "write an id such as `mmlu/1`")
    return ()


def _prompt(value: Json) -> Sequence[Fault]:
    if type(value) is not str:
        return _not_a("string", "prompt", value)
    if not value:
        return _bad("prompt", "the prompt is empty", "write what the model is asked")
    if value[-1].isspace():
        problem = f"the prompt ends in whitespace (U+{ord(value[-1]):04X})"
        return _bad("prompt", problem, "remove it: it changes how the answer is tokenised")
    return ()


def _targets(value: Json) -> Sequence[Fault]:
    if type(value) is not list:
        return _not_a("list of strings", "targets", value)
    if len(value) == 1 and type(value[0]) is str:
        return ()
    if not value:
        return _bad("targets", "there is no target", "give at least one")
    found: list[Fault] = []
    for index, target in enumerate(value):
        if type(target) is not str:
            found += _not_a("string", f"targets[{index}]", target)
    return found


def _one_letter(targets: Json) -> Sequence[Fault]:
    if type(targets) is not list or not targets:
        return ()  # a fault in any category
    if len(targets) > 1:
        return _bad("targets", f"an mcq task has one target, not {len(targets)}", "keep one letter")
    if targets[0] not in values.LETTERS and type(targets[0]) is str:
        problem = f"{quote(targets[0])} is not a letter from A to E"
        return _bad("targets[0]", problem, _suggest(targets[0], values.LETTERS))
    return ()


def _examples(value: Json) -> Sequence[Fault]:
    if type(value) is not list:
        return _not_a("list", "few_shot_examples", value)
    found: list[Fault] = []
    if len(value) > values.MAX_EXAMPLES:
        problem = f"there are {len(value)} examples"
        found += _bad("few_shot_examples", problem, f"keep at most {values.MAX_EXAMPLES}")
    for index, example in enumerate(value):
        if not (
            type(example) is dict
            and len(example) == 2
            and type(example.get("prompt")) is type(example.get("completion")) is str
        ):
            found += _why_no_example(f"few_shot_examples[{index}]", example)
    return found


def _why_no_example(field: str, example: Json) -> Sequence[Fault]:
    if type(example) is not dict:
        return _not_a("JSON object with `prompt` and `completion`", field, example)
    found: list[Fault] = []
    for key in sorted(_EXAMPLE_KEYS | example.keys()):
        if key not in example:
            found += _bad(f"{field}.{key}", "the field is missing", "add it")
        elif key not in _EXAMPLE_KEYS:
            found += _bad(
                f"{field}.{key}", "unknown field", _suggest(key, ("prompt", "completion"))
            )
        elif type(example[key]) is not str:
            found += _not_a("string", f"{field}.{key}", example[key])
    return found


def _metadata(value: Json) -> Sequence[Fault]:
    return () if type(value) is dict else _not_a("JSON object", "metadata", value)


def _one_of(field: str, vocabulary: type[StrEnum], rule: Rule) -> _Check:
    names = tuple(member.value for member in vocabulary)

    def check(value: Json) -> Sequence[Fault]:
        if value in names:
            return ()
        if type(value) is not str:
            return _not_a("string", field, value)
        return [Fault(rule, field, f"unknown value {quote(value)}", _suggest(value, names))]

    return check


_CHECKS: Mapping[str, _Check] = {
    "task_id": _task_id,
    "category": _one_of("category", Category, rules.FIELD_VALUES),
    "prompt": _prompt,
    "targets": _targets,
    "metric_name": _one_of("metric_name", Metric, rules.METRIC_VOCABULARY),
    "post_process": _one_of("post_process", PostProcess, rules.FIELD_VALUES),
    "few_shot_examples": _examples,
    "metadata": _metadata,
}


def _unknown(name: str) -> Sequence[Fault]:
    hint = _suggest(
        name, values.REQUIRED + values.OPTIONAL, "remove it, or move it into `metadata`"
    )
    return [Fault(rules.UNKNOWN_FIELD_REJECTED, name, "unknown field", hint)]


def _missing(name: str) -> Fault:
    return Fault(rules.REQUIRED_FIELDS, name, "a required field is missing", "add it")


def _unsuited(category: str, metric: str) -> Fault:
    rule = rules.CATEGORY_METRIC if category in ("mcq", "code_exec") else rules.FIELD_VALUES
    message = f"{category} tasks are not scored by {metric}"
    return Fault(rule, "metric_name", message, _use(_SUITED[category]))


def _not_a(wanted: str, field: str, value: Json) -> Sequence[Fault]:
    if value is None and field in values.OPTIONAL:
        hint = "leave the field out"
    elif wanted == "string" and isinstance(value, int | float):
        hint = "put it in quotes"
    elif field == "targets" and isinstance(value, str):
        hint = "put it in square brackets"
    else:
        hint = f"write a {wanted}"
    return _bad(field, f"{quote(value)} is not a {wanted}", hint)


def _bad(field: str, message: str, hint: str) -> Sequence[Fault]:
    return [Fault(rules.FIELD_VALUES, field, message, hint)]


def _suggest(word: str, names: tuple[str, ...], otherwise: str = "") -> str:
    name = _closest(word[:40].strip().lower(), names)
    return f"did you mean `{name}`?" if name else otherwise or _use(names)


@lru_cache(maxsize=256)  # a misspelling tends to stand on every line
def _closest(word: str, names: tuple[str, ...]) -> str | None:
    by_lower = {name.lower(): name for name in names}
    close = difflib.get_close_matches(word, by_lower, n=1, cutoff=0.65)
    close = close or [name for name in by_lower if word in name.split("_")]
    return by_lower[close[0]] if close else None


def _use(names: Sequence[str]) -> str:
    return "use " + " or ".join(f"`{name}`" for name in names)
