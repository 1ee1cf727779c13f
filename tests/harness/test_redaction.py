"""The forms in which a secret reaches a line of the log."""

import asyncio
import base64
import html
import itertools
import json
import re
import textwrap
from urllib.parse import quote, quote_plus

import pytest

from harness_impl import Call, Harness, Policy, Step, Tool
from harness_impl._log import Redactor
from harness_impl.gate._tokens import MARK
from harness_impl.loop import ScriptedPlanner

SECRET = "p@ss w/\u00e9'\"\\+\U0001f600\u00fc-xyzzy"


def logged(text, *secrets, field="value"):
    return Redactor(secrets or [SECRET]).line({field: text})[field]


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        ascii,
        re.escape,
        json.dumps,
        lambda text: json.dumps(text).replace("/", "\\/"),
        lambda text: repr(json.dumps(json.dumps(text))),
        lambda text: json.dumps(repr(text.encode())),
        quote,
        quote_plus,
    ],
)
def test_a_secret_goes_however_it_is_escaped_and_what_is_around_it_stays(spell):
    before, after = spell("a\tb=XYZ\nc").split("XYZ")
    assert logged(spell(f"a\tb={SECRET}\nc")) == f"{before}[redacted]{after}"


@pytest.mark.parametrize("spell", [str, json.dumps, lambda text: json.dumps(json.dumps(text))])
def test_a_secret_goes_wherever_it_is_cut_even_if_the_cut_text_is_quoted_later(spell):
    whole = spell(SECRET)
    start = whole.index("p@")
    for length in range(start + 1, whole.index("xyzzy") + 5):
        assert logged(f"{whole[:length]}{MARK}!") == f"{whole[:start]}[redacted]{MARK}!"


def test_an_escape_before_a_secret_does_not_hide_it_from_a_pattern():
    result = json.dumps({"card": "number:\n4111111111111111"})
    assert logged(result, re.compile(r"\b\d{16}\b")) == '{"card": "number:\\n[redacted]"}'


def test_pieces_of_a_secret_go_from_an_error_and_stay_in_a_value():
    secret, text = "sk-live-0123456789abcdef", "bad key sk-live-01...89abcdef"
    assert logged(text, secret, field="message") == "bad key [redacted]...[redacted]"
    assert logged(text, secret) == text


def test_a_secret_read_from_a_file_is_found_without_its_line_end():
    assert logged("key=hunter2;", "hunter2\n") == "key=[redacted];"


@pytest.mark.parametrize("secret", ["act", re.compile(r"\w+")])
def test_a_text_that_is_logged_again_after_a_restore_comes_out_the_same(secret):
    assert logged(logged("act", secret), secret) == "[redacted]"


def lower_case_url(text):
    return re.sub("%..", lambda escape: escape[0].lower(), quote(text, safe=""))


ENCODINGS = {
    "url": lambda text: quote(text, safe="!'"),
    "lower-case url": lower_case_url,
    "form": quote_plus,
    "json": lambda text: json.dumps(text)[1:-1],
    "html": html.escape,
    "numeric entities": lambda text: re.sub(r"\W", lambda char: f"&#{ord(char[0])};", text),
}


@pytest.mark.parametrize("secret", [SECRET, "Tr0ub@dor!Horse9", "a/b%41&lt;c+d"])
def test_a_secret_goes_under_any_three_encodings_one_over_another(secret):
    for names in itertools.product(ENCODINGS, repeat=3):
        text = secret
        for name in names:
            text = ENCODINGS[name](text)
        assert logged(f"a=1&b={text}&c=%20", secret) == "a=1&b=[redacted]&c=%20", names


@pytest.mark.parametrize("encode", ENCODINGS.values(), ids=list(ENCODINGS))
def test_a_pattern_is_tried_on_the_decoded_text_too(encode):
    assert logged(encode("Bearer ab/é"), re.compile(r"Bearer \w+/é")) == "[redacted]"


@pytest.mark.parametrize("user", ["a", "an", "ann"])
def test_a_secret_goes_from_base64(user):
    header = base64.b64encode(f"{user}:{SECRET}".encode()).decode()
    assert logged(f"Basic {header} was sent") == "Basic [redacted] was sent"


BODY = base64.b64encode(bytes(range(128, 248))).decode()


def pem(width=64):
    return "\n".join(["-----BEGIN KEY-----", *textwrap.wrap(BODY, width), "-----END KEY-----"])


@pytest.mark.parametrize(
    "key",
    [
        pem().replace("\n", "\r\n"),
        pem().replace("\n", "\n    "),
        pem().replace("\n", " "),
        pem().replace("\n", ""),
        pem(width=76),
    ],
    ids=["crlf", "indented", "on one line", "joined", "wrapped anew"],
)
@pytest.mark.parametrize("encode", [str, *ENCODINGS.values()])
def test_a_key_goes_however_its_lines_are_laid_out(key, encode):
    assert logged(f"key: {encode(key)}.", pem()) == "key: [redacted]."


def test_a_keys_lines_go_when_each_has_a_prefix():
    text = logged(textwrap.indent(pem(), "> "), pem())
    assert text.splitlines()[1:-1] == ["> [redacted]"] * 3


def test_a_short_secret_is_not_found_across_words():
    assert logged("an nth time", "ann") == "an nth time"


@pytest.mark.parametrize("mark", [MARK, ""])
@pytest.mark.parametrize("length", range(1, 17))
def test_what_a_cut_leaves_of_a_patterns_match_goes(length, mark):
    redactor, whole = Redactor([re.compile(r"\d{16}(?=\n)")]), "card 4111111111111111\nthanks"
    shown = whole[: 5 + length] + mark
    redactor.note_cut(whole, shown)
    assert redactor.line({"value": shown}) == {"value": f"card [redacted]{mark}"}
    assert redactor.line({"value": "4111 of 4"}) == {"value": "4111 of 4"}
    if mark:
        assert redactor.line({"answer": f"<{shown}>"}) == {"answer": f"<card [redacted]{mark}>"}


def test_pieces_of_an_earlier_match_go_from_an_error_that_quotes_it_in_part():
    redactor = Redactor([re.compile(r"\d{16}")])
    redactor.line({"arguments": {"note": "4111222233334444"}})
    assert redactor.line({"message": "411122223333 ..."}) == {"message": "[redacted] ..."}


@pytest.mark.parametrize("fails", [False, True], ids=["result", "error"])
@pytest.mark.parametrize("secret", [re.compile(r"\b\d{16}\b"), "7777777777777777"], ids=str)
def test_no_cap_leaves_a_piece_of_a_card_number_in_a_sessions_log(tmp_path, secret, fails):
    async def look_up(arguments):
        text = "card 7777777777777777 " + "x" * 99
        if fails:
            raise OSError(text)
        return text

    seen_in_part = 0
    for cap in range(1, 72, 5):
        planner, log = ScriptedPlanner([Step([Call("t")])]), tmp_path / str(cap)
        policy = Policy(output_cap=cap, count_tokens=len)
        harness = Harness(planner, [Tool("t", look_up)], policy, log=log, redact=[secret])
        asyncio.run(harness.run("go"))
        (outcome,) = planner.requests[-1].history[0].outcomes
        seen_in_part += 0 < (outcome.value or outcome.message).count("7") < 16
        lines = map(json.loads, log.read_bytes().splitlines())
        assert "7" not in str([(line.get("value"), line.get("message")) for line in lines]), cap
    assert seen_in_part >= 3
