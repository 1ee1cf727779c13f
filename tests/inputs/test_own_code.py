"""The search reads a Python target's source, is steered by it, and reports on it."""

import io
import json
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import islice
from pathlib import Path

import httpx
import pytest

from harnesscheck._cli import main
from harnesscheck._inputs import every
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._search.units import SteeredWalks
from harnesscheck._targets.in_process import InProcess
from stateful_tests.dispatch.sound import Sound
from tests.inputs import shop

RETRIED = "dispatch.other-errors-never-retry"


def sut_of(target):
    return SystemUnderTest.of(InProcess(target), "dispatch")


def test_the_dictionary_holds_what_the_source_goes_by_and_no_prose():
    dictionary = sut_of(shop.target).offer.dictionary
    assert 420 in dictionary.numbers
    assert {"E_AGAIN", "E_BUSY"} <= set(dictionary.words)
    assert {"never reached", "there is no "}.isdisjoint(dictionary.words)
    assert {"tests.inputs.shop.GatewayError", "httpx.ReadTimeout"} <= set(dictionary.errors)
    assert not [e for e in dictionary.errors if e.endswith(("Signal", "ConnectError"))]


def test_a_library_that_only_others_have_imported_adds_nothing():
    assert not [e for e in sut_of(Sound.target()).offer.dictionary.errors if "httpx" in e]


def retries_a_crash(target):
    """Of the shop, whose own timeouts and schemas are not right either."""
    sut = sut_of(target)
    by_class = islice(sut.part.sweep(sut.offer), len(every.classes(sut.offer)))
    return any(f.rule == RETRIED for scenario in by_class for f in play(sut, scenario).findings)


def test_a_retry_of_an_error_from_the_source_is_found_unless_it_is_declared_transient():
    assert retries_a_crash(shop.target)
    both = (shop.TryAgain, shop.GatewayError)
    assert not retries_a_crash(shop.retrying(shop.GatewayError, transient=both))


def test_a_retry_of_a_transport_error_is_found_and_that_of_a_failed_connect_is_not():
    assert retries_a_crash(shop.retrying(httpx.TransportError))
    assert not retries_a_crash(shop.retrying(httpx.ConnectError, ConnectionRefusedError))


class Elsewhere(Exception):
    pass


def test_an_error_that_the_source_never_names_is_raised_if_it_is_declared():
    assert retries_a_crash(shop.retrying(Elsewhere, may_have_committed=[Elsewhere]))


def test_a_unit_searches_alike_in_a_cold_process_and_a_warm_one():
    warm = []

    class Lazy(Sound):
        def is_valid(self, tool, arguments):
            if "note" in arguments and not warm:
                warm.append(True)
            return super().is_valid(tool, arguments)

    sut, unit = sut_of(Lazy.target()), SteeredWalks("dispatch", 0, range(30), 8)
    first, second = unit(sut), unit(sut)
    assert first.reached > second.reached
    assert replace(first, reached=set()) == replace(second, reached=set())


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(Path(__file__).parents[2])
        flags = ["--effort", "quick", "--rule", RETRIED, "--out", str(folder / "saved")]
        files = ["--json", str(folder / "r.json"), "--html", str(folder / "r.html")]
        with redirect_stdout(io.StringIO()) as text:
            assert main(["verify", "tests.inputs.shop:target", *flags, *files]) == 1
    data = json.loads((folder / "r.json").read_bytes())
    return " ".join(text.getvalue().split()), data, (folder / "r.html").read_text("utf-8")


def place_of(text):
    lines = Path(shop.__file__).read_text("utf-8").splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_every_report_lists_what_never_ran_in_the_functions_that_did(reports):
    text, data, page = reports
    line, statement = place_of("raise Signal"), 'raise Signal("never reached")'
    place = {"file": "tests/inputs/shop.py", "line": line, "function": "Shop.dispatch"}
    assert data["parts"][0]["unreached"] == [{**place, "text": statement}]
    assert f"tests/inputs/shop.py:{line} in Shop.dispatch: {statement}" in text
    assert f"tests/inputs/shop.py:{line}" in page and "never_entered" not in page


def test_every_report_points_at_the_line_that_started_the_second_attempt(reports):
    text, data, page = reports
    origin = next(rule["origin"] for rule in data["rules"] if rule["id"] == RETRIED)
    lines = [place_of("create_task"), place_of("await self.attempt")]
    assert [place["line"] for place in origin] == lines
    assert all(f"shop.py:{line} in" in report for line in lines for report in (text, page))
