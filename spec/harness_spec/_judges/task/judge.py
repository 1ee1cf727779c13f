"""The task judge. Each fact is a file read, a prompt rendered or an answer extracted.

Each is compared with what the spec's own functions give for the same input, unless `unspecified`
says that the contract leaves that input open.
"""

from collections.abc import Sequence
from typing import cast

from harness_spec._json import JsonObject, canonical
from harness_spec._judges.blame import Judgement
from harness_spec._judges.task import unspecified
from harness_spec._judges.task.file import judge_file
from harness_spec._rule import Rule
from harness_spec.task import _rules as rules
from harness_spec.task import _trace as trace
from harness_spec.task._record import faults, quote
from harness_spec.task._text import post_process, render, standalone_letters
from harness_spec.task._trace import Fact, Setup
from harness_spec.task._values import PostProcess, Task


def judge(setup: Setup, features: frozenset[str], facts: Sequence[Fact]) -> Judgement:
    judgement = Judgement()
    ids: set[str] = set()
    prompts: dict[str, str] = {}  # by the examples and prompt that they were rendered from
    for at, fact in enumerate(facts):
        match fact:
            case trace.WasRead():
                judge_file(judgement, at, fact, False, ids)
            case trace.Raised(trace.Read(lines)):
                judge_file(judgement, at, trace.WasRead(lines, (), ()), True, ids)
            case trace.Rendered(record, prompt):
                _judge_prompt(judgement, at, record, prompt, prompts)
            case trace.Raised(trace.Render(record)):
                _judge_prompt(judgement, at, record, None, prompts)
            case trace.Processed(rule, generation, answer):
                _judge_answer(judgement, at, rule, generation, answer)
            case trace.Raised(trace.Process(rule, generation)):
                _judge_answer(judgement, at, rule, generation, None)
    return judgement


def judge_rerun(judgement: Judgement, facts: Sequence[Fact], again: Sequence[Fact]) -> None:
    for at, (first, second) in enumerate(zip(facts, again, strict=False)):
        if (
            isinstance(first, trace.Rendered)
            and isinstance(second, trace.Rendered)
            and first != second
        ):
            message = f"under another random seed it was rendered as {quote(second.prompt)}"
            judgement.check(rules.FEW_SHOT_FROM_RECORD, False, at, message)


def _judge_prompt(
    judgement: Judgement, at: int, record: JsonObject, prompt: str | None, earlier: dict[str, str]
) -> None:
    if faults(record) or unspecified.record_is_open(record):
        return
    task, rule = cast(Task, record), rules.FEW_SHOT_FROM_RECORD
    if prompt is None:
        if unspecified.is_plain(task):  # a renderer may validate first, and more strictly
            judgement.check(rule, False, at, "a valid record was not rendered")
        return
    shots = task.get("few_shot_examples", ())
    pieces = [*(text for s in shots for text in (s["prompt"], s["completion"])), task["prompt"]]
    lost = _first_lost(pieces, prompt)
    same = earlier.setdefault(canonical(pieces), prompt) == prompt
    if judgement.check(
        rule, lost is None, at, f"{quote(lost)} is missing or out of order"
    ) and judgement.check(rule, same, at, "the same examples and prompt gave another text before"):
        wanted = render(task)
        message = f"the prompt should be {quote(wanted)}"
        judgement.check(rules.RENDER_LAYOUT, prompt == wanted, at, message)


def _first_lost(pieces: Sequence[str], text: str) -> str | None:
    position = 0
    for piece in map(str.strip, pieces):
        position = text.find(piece, position)
        if position < 0:
            return piece
        position += len(piece)
    return None


def _judge_answer(
    judgement: Judgement, at: int, rule: PostProcess, generation: str, answer: str | None
) -> None:
    if not unspecified.answer_is_open(rule, generation):
        wanted = post_process(rule, generation)
        holds = answer is not None and unspecified.same_answer(rule, answer, wanted)
        message = f"the answer should be {quote(wanted)}"
        judgement.check(_rule_for(rule, generation), holds, at, message)


def _rule_for(rule: PostProcess, generation: str) -> Rule:
    if rule is not PostProcess.EXTRACT_LETTER:
        return rules.POST_PROCESS
    letter = next(standalone_letters(generation), None)
    if letter is None:
        return rules.NO_INVENTED_LETTER
    return rules.EXTRACT_LETTER if unspecified.stands_plainly(letter) else rules.POST_PROCESS
