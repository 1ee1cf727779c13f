import pytest

from harness_spec.task import post_process, render
from harness_spec.task._trace import Process
from harnesscheck.task._cases import CASES
from harnesscheck.task._samples import examples, record


def test_a_prompt_is_its_examples_and_its_question_joined_by_blank_lines():
    assert render(record()) == "2+2?"
    two = record(few_shot_examples=examples(2))
    assert render(two) == "5+10? it is 15\n\n3+10? it is 13\n\n2+2?"


def test_the_fixed_cases_have_these_answers():
    steps = {name: case.steps[0] for name, case in CASES.items()}
    answers = {
        n: post_process(s.rule, s.generation) for n, s in steps.items() if isinstance(s, Process)
    }
    assert answers == {
        "answer-said-twice": "C",
        "letter-before-an-article": "B",
        "letter-after-answer": "C",
        "letter-beside-chinese": "C",
        "no-letter": "",
        "fence-without-tag": "x = 1",
        "fence-tagged-c++": "int x = 1;",
        "fence-with-crlf": "x = 1",
        "fence-never-closed": "x = 1",
        "fence-only-closed": "    return x",
    }


@pytest.mark.parametrize(
    ("rule", "generation", "answer"),
    [
        ("none", " A \n", " A \n"),
        ("strip_whitespace", "\u3000a b\r\n", "a b"),
        ("lower", " ÉA ", " éa "),
        ("extract_first_line", " \r\n\n a b \r\nc", "a b"),
        ("extract_first_line", "a\u2028b\nc", "a\u2028b"),
        ("extract_first_line", " \n", ""),
        ("extract_letter", "B2 or 3D, so **E**", "E"),
        ("extract_letter", "Década: _B_", "B"),
        ("extract_letter", "E\u0301 e\u0301A C", "C"),
        ("extract_letter", "F", ""),
        ("extract_code_block", " x = 1\n", " x = 1\n"),
        ("extract_code_block", "```\n    a\n```\n```\nb\n```", "    a"),
        ("extract_code_block", "```\n```\nb", ""),
        ("extract_code_block", "Sure: ```python\na\nb```\nBye", "a\nb"),
        ("extract_code_block", "```x = 1```", "x = 1"),
        ("extract_code_block", "````\n```\n````", "```"),
        ("extract_code_block", '```\ns = "```"\n```', 's = "```"'),
        ("extract_code_block", "```\n'''\n    ```\n'''\n```", "'''\n    ```\n'''"),
        ("extract_code_block", "1. So:\n   ```py\n   if a:\n       b\n   ```", "if a:\n    b"),
    ],
)
def test_a_rule_takes_this_answer(rule, generation, answer):
    assert post_process(rule, generation) == answer
