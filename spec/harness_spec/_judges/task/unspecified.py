"""Where the contract binds only as a SHOULD, and where it does not bind at all.

The reference makes a choice in each of these places. The judge must not hold others to it.
"""

import re
import unicodedata

from harness_spec._json import Json, JsonObject
from harness_spec.task._text import CANDIDATE
from harness_spec.task._values import OPTIONAL, PostProcess, Task

_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]+")
_BLANK_LINE = re.compile(r"\n\s*\n")
_QUESTION_LABEL = re.compile(r"\b(?:Q|Question):")
_DISPUTED_SPACE = re.compile("[\x1c-\x1f\x85\ufeff]")
_DISPUTED_LINE_END = re.compile("[\v\f\u2028\u2029]|\r(?!\n)")
_PLAIN_FENCE = re.compile(r"```[\w+#.-]*\r?")
_SPACE_OR_PUNCTUATION = " \t\r\n!\"#%&'()*,-./:;?@[\\]{}"


def is_plain(task: Task) -> bool:
    """Whether a valid record has a plain id and a one-question prompt."""
    prompt = task["prompt"]
    questions = max(prompt.count("?"), len(_QUESTION_LABEL.findall(prompt)))
    one_question = questions <= 1 and not _BLANK_LINE.search(prompt)
    return one_question and _PLAIN_ID.fullmatch(task["task_id"]) is not None


def record_is_open(record: JsonObject) -> bool:
    """Whether accepting and rejecting this record may both be fair."""
    task_id, prompt = record.get("task_id"), record.get("prompt")
    return (
        task_id == ""
        or (isinstance(task_id, str) and _DISPUTED_SPACE.search(task_id) is not None)
        or (isinstance(prompt, str) and _DISPUTED_SPACE.match(prompt[-1:]) is not None)
        or any(name in record and record[name] is None for name in OPTIONAL)
        or (record.get("category") != "mcq" and any(map(_blank, _items(record, "targets"))))
        or any(map(_example_is_open, _items(record, "few_shot_examples")))
    )


def answer_is_open(rule: PostProcess, generation: str) -> bool:
    """Whether fair readings of `rule` differ on this generation."""
    match rule:
        case PostProcess.NONE:
            return False
        case PostProcess.LOWER:
            return "Σ" in generation or "İ" in generation  # simple and full case mapping differ
        case PostProcess.STRIP_WHITESPACE:
            return _DISPUTED_SPACE.search(generation) is not None
        case PostProcess.EXTRACT_FIRST_LINE:
            return _lines_are_open(generation)
        case PostProcess.EXTRACT_LETTER:
            beside = (c for match in CANDIDATE.finditer(generation) for c in _neighbours(match))
            return any(map(_may_be_latin, beside))
        case PostProcess.EXTRACT_CODE_BLOCK:
            fences = [line for line in generation.split("\n") if "```" in line][:2]
            plain = all(map(_PLAIN_FENCE.fullmatch, fences))
            tagged_end = any(fence.strip() != "```" for fence in fences[1:])
            return _lines_are_open(generation) or tagged_end or not plain


def stands_plainly(letter: re.Match[str]) -> bool:
    return all(char in _SPACE_OR_PUNCTUATION for char in _neighbours(letter))


def same_answer(rule: PostProcess, given: str, wanted: str) -> bool:
    if rule is PostProcess.EXTRACT_CODE_BLOCK:
        return _code(given) == _code(wanted)
    return given == wanted


def _code(text: str) -> str:
    return re.sub(r"\A\s*\n", "", text.replace("\r\n", "\n")).rstrip()


def _lines_are_open(text: str) -> bool:
    return bool(_DISPUTED_SPACE.search(text) or _DISPUTED_LINE_END.search(text))


def _neighbours(match: re.Match[str]) -> str:
    start, end = match.span()
    return match.string[max(start - 1, 0) : start] + match.string[end : end + 1]


def _may_be_latin(char: str) -> bool:
    """Whether some would count this character as a Latin letter or a digit, and some not."""
    kind, name = unicodedata.category(char), unicodedata.name(char, "")
    return kind[0] in "NM" or kind in ("Lm", "Cn") or "LATIN" in name or char in "ªº\u212a\u212b"


def _items(record: JsonObject, name: str) -> list[Json]:
    value = record.get(name)
    return value if isinstance(value, list) else []


def _blank(value: Json) -> bool:
    return isinstance(value, str) and not value.strip()


def _example_is_open(example: Json) -> bool:
    return isinstance(example, dict) and (
        example.keys() > {"prompt", "completion"} or any(map(_blank, example.values()))
    )
