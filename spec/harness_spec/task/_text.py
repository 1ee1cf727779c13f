"""From a record to its prompt, and from a generation to its answer."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping

from harness_spec._contracts import ensure, implies
from harness_spec.task._values import LETTERS, PostProcess, Task

_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]+")
CANDIDATE = re.compile(r"(?<![A-Za-z0-9])[A-E](?![A-Za-z0-9])")
# A fence opens at the start of a line with any tag, or after prose with a tag of one word.
_OPENING = re.compile(
    r"\A(?P<indent>[ \t]*+)(?P<run>`{3,}+)[^`]*+\Z|(?<!`)(?P<late>`{3,}+)[\w+#.-]*+\s*+\Z"
)
_ONE_LINE_FENCE = re.compile(r"(?<!`)`{3,}+([^`\r\n]++)```")


@ensure(lambda task, result: result.endswith(task["prompt"]))
@ensure(lambda task, result: bool(task.get("few_shot_examples")) == (result != task["prompt"]))
def render(task: Task) -> str:
    """The text that the model is given."""
    shots = [f"{shot['prompt']} {shot['completion']}" for shot in task.get("few_shot_examples", ())]
    return "\n\n".join([*shots, task["prompt"]])


@ensure(lambda rule, result: implies(rule == PostProcess.EXTRACT_LETTER, result in ("", *LETTERS)))
@ensure(
    lambda rule, generation, result: (
        rule in (PostProcess.LOWER, PostProcess.EXTRACT_CODE_BLOCK) or result in generation
    )
)
def post_process(rule: str, generation: str) -> str:
    """The answer that `rule`, a `PostProcess` or its name, takes from a generation."""
    return _RULES[PostProcess(rule)](generation)


def standalone_letters(text: str) -> Iterator[re.Match[str]]:
    """Each capital A to E that touches no Latin letter or digit."""
    for match in CANDIDATE.finditer(text):
        before, after = match.start() - 1, text[match.end() : match.end() + 1]
        while before >= 0 and unicodedata.combining(text[before]):  # an accent is its letter's
            before -= 1
        touched_before = before >= 0 and _latin_or_digit(text[before])
        touched_after = after and (_latin_or_digit(after) or unicodedata.combining(after))
        if not (touched_before or touched_after):
            yield match


def _latin_or_digit(char: str) -> bool:
    return char.isdecimal() or (char.isalpha() and "LATIN" in unicodedata.name(char, ""))


def _letter(text: str) -> str:
    return next((match[0] for match in standalone_letters(text)), "")


def _first_line(text: str) -> str:
    line = _LINE.match(text.lstrip())
    return line[0].strip() if line else ""


def _code_block(text: str) -> str:
    lines: list[str] = _LINE.findall(text)
    for number, line in enumerate(lines):
        opening = _OPENING.search(line)
        if opening and "```" not in line[: opening.start()]:  # else it closes a one-line fence
            fence, indent = opening["run"] or opening["late"], len(opening["indent"] or "")
            body, closed = _body(lines[number + 1 :], fence, indent)
            if closed:
                return _without_line_end(body)
            before = "".join(lines[:number]) + line[: opening.start()]
            return body if body.strip() else _without_line_end(before)
    short = _ONE_LINE_FENCE.search(text)
    return short[1] if short else text


def _body(lines: list[str], fence: str, indent: int) -> tuple[str, bool]:
    """What stands before the closing fence, less the opening one's indent; and whether one came."""
    body: list[str] = []
    for line in lines:
        depth, code = len(line) - len(line.lstrip(" \t")), line.strip()
        if code.startswith(fence):
            if depth < indent + 4:  # a deeper one is the code's own, in a docstring say
                return "".join(body), True
        elif code.endswith(fence) and code.find(fence) == len(code.rstrip("`")):
            return "".join(body) + line[min(depth, indent) :].rstrip().rstrip("`"), True
        body.append(line[min(depth, indent) :])
    return "".join(body), False


def _without_line_end(text: str) -> str:
    return text.removesuffix("\n").removesuffix("\r")


_RULES: Mapping[PostProcess, Callable[[str], str]] = {
    PostProcess.NONE: lambda text: text,
    PostProcess.STRIP_WHITESPACE: str.strip,
    PostProcess.LOWER: str.lower,
    PostProcess.EXTRACT_FIRST_LINE: _first_line,
    PostProcess.EXTRACT_LETTER: _letter,
    PostProcess.EXTRACT_CODE_BLOCK: _code_block,
}
