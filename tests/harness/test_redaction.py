"""The forms in which a secret reaches a line of the log."""

import json
import re
from urllib.parse import quote, quote_plus

import pytest

from harness_impl._log import Redactor
from harness_impl.gate._tokens import MARK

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
