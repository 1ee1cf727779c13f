"""A deny pattern means what it means in Python's `re`, or is rejected with the reason."""

import random
import re

import pytest

from harness_impl.gate import Call, GateChain, Regex


def denies(pattern, text):
    return not GateChain([Regex([pattern])]).decide(Call(1, "run", {"text": text})).allowed


@pytest.mark.parametrize(
    ("pattern", "denied", "allowed"),
    [
        (r"\bпароль\b", "мой пароль!", "парольный"),
        (r"\bcafé\b", "un café noir", "cafés"),
        (r"\d{4}", "１２３４", "１２３"),
        (r"rm\s+-rf", "rm\u00a0-rf", "rm-rf"),
        (r"rm\s+-rf", "rm\v\x1f-rf", "rm\0-rf"),
        (r"^a{,3}b", "aab", "a{,3}b"),
        (r"\.env$", "cat .env\n", ".env\n\n"),
        (r"(\.env($|/))+", "cat .env\n", ".env\nx"),
        (r"(?m:a$)|b$", "é b\n", "é b\nc"),
        (r"(?i)admin", "ADM\u0130N", "adm1n"),
        (r"(?x) drop \s+ table  # SQL", "drop  table", "droptable"),
        (r"(?a)\bcaf\b", "café", "cafe"),
        (r"\u20ac\Z", "5 €", "5 €\n"),
        (r"^\w{1000}$", "я" * 1000, "я" * 999),
        ("\ud800", "a\ud800", "a\ud801"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_pattern_means_what_it_means_in_python(pattern, denied, allowed):
    assert re.search(pattern, denied) and not re.search(pattern, allowed)
    assert (denies(pattern, denied), denies(pattern, allowed)) == (True, False)


@pytest.mark.parametrize(
    ("pattern", "denied", "allowed"),
    [
        (r"\p{Cyrillic}", "я", "a"),
        (r"[[:digit:]]", "1", "list[int]"),
        (r"[^x[:alpha:]]", "1", "a"),
        (r"\Qa.b\E", "a.b", "axb"),
        (r"a\z", "a", "a\n"),
        (r"\x{41}", "A", "a"),
        (r"a(?i)b", "aB", "AB"),
    ],
)
def test_syntax_that_only_re2_has_keeps_its_meaning(pattern, denied, allowed):
    assert (denies(pattern, denied), denies(pattern, allowed)) == (True, False)


def test_re2s_own_syntax_warns_of_classes_that_know_only_ascii(caplog):
    Regex([r"\pL\s+-rf"])
    assert "know only ASCII" in caplog.text


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        (r"(a)\1", "a backreference"),
        (r"(?<!a)b", "lookbehind"),
        (r"a*+", "a possessive repeat"),
        (r"(?>a)", "an atomic group"),
        (r"a{,1001}", "repetition"),
        (r"(?a:\b)x\b", "make it two patterns"),
        (r"(?m:a$)|b$\n", "make it two patterns"),
    ],
)
def test_what_cannot_be_matched_so_is_rejected_when_the_gate_is_built(pattern, reason):
    with pytest.raises(ValueError, match=reason):
        Regex([pattern])


def test_text_outside_ascii_is_answered_where_python_would_backtrack_for_ever():
    assert not denies(r"\b(\w+)+$", "я" * 100_000 + "!")


LETTERS = "abkKsi_1 -\n\n\n\x1c\u00a0éÉßяЯ\u017f\u212a\u0130\u0131５字\u0301\U0001f600\ud800"
ATOMS = [
    *"abksié ßЯ.",
    *[r"\w", r"\W", r"\d", r"\D", r"\s", r"\S", r"\n", r"[a-s]", r"[^a]", r"[^\W\d]", r"[\sа-я]"],
]
ASSERTIONS = [r"^", r"$", r"$", r"\b", r"\b", r"\B", r"\A", r"\Z"]
REPEATS = ["", "", "", "*", "+", "?", "*?", "{2}", "{,2}", "{1,}", "{,}"]


def generated(rng, depth=2):
    def piece():
        if rng.random() < 0.25:
            return rng.choice(ASSERTIONS)
        if depth and rng.random() < 0.3:
            opening = rng.choice(["(", "(?:", "(?i:", "(?-i:", "(?s:", "(?m:"])
            return f"{opening}{generated(rng, depth - 1)}){rng.choice(REPEATS)}"
        return rng.choice(ATOMS) + rng.choice(REPEATS)

    branches = range(rng.choice([1, 1, 2]))
    return "|".join("".join(piece() for _ in range(rng.randint(1, 3))) for _ in branches)


@pytest.mark.parametrize("count", [200, pytest.param(1000, marks=pytest.mark.slow)])
def test_generated_patterns_agree_with_python_on_generated_text(count):
    rng, answers = random.Random(count), []
    for _ in range(count):
        pattern = rng.choice(["", "", "(?i)", "(?m)", "(?s)", "(?a)", "(?ai)"]) + generated(rng)
        try:
            gate = Regex([pattern])
        except ValueError as error:
            assert "make it two patterns" in str(error)
            continue
        for _ in range(30):
            text = "".join(rng.choices(LETTERS[: rng.choice([14, 99])], k=rng.randint(0, 5)))
            if text or r"\B" not in pattern:  # there, Python's own answer changed in 3.14
                answers.append(gate.check(Call(1, "run", {"text": text}), None) is not None)
                assert answers[-1] == bool(re.search(pattern, text)), (pattern, text)
    assert min(answers.count(True), answers.count(False)) > 5 * count
