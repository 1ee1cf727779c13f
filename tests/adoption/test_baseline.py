import json
import shutil
from pathlib import Path

import pytest

from tests.adoption.support import ROOT, TARGETS

pytestmark = pytest.mark.usefixtures("only_fixed_cases")
FILE = Path("baseline.json")
SAMPLE = ROOT / "tests/formats/baseline-1.json"  # written for `faulty`


@pytest.fixture
def verify(cli):
    shutil.copy(SAMPLE, FILE)
    return lambda name, *flags: cli("verify", f"{TARGETS}:{name}", "--baseline", FILE, *flags)


def edit(change):
    body = json.loads(FILE.read_text())
    change(body)
    FILE.write_text(json.dumps(body))


def reasons():
    return {entry["rule"]: entry["reason"] for entry in json.loads(FILE.read_text())["known"]}


def test_a_known_violation_passes_and_shows_even_if_the_search_would_miss_it(verify, monkeypatch):
    monkeypatch.setattr("harnesscheck._verify.part_search.waves", lambda *arguments: [])
    ran = verify("faulty", "--rule", "dispatch.error-codes", "--strict")
    assert ran.status == 0
    assert "violated dispatch.error-codes (MUST) known: Old clients rely on code 1." in ran.words
    assert "not conformant" in ran.words and "passed, with 1 known violation" in ran.words


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("worse", "failed: 1 new violation, 1 known violation"),
        ("sound", "dispatch.error-codes is stale: its scenario no longer breaks the rule"),
        ("without_cancel", "no longer declares the dispatch feature 'cancel'"),
        pytest.param("without_codes", "stale: the target does not declare", marks=pytest.mark.slow),
        pytest.param("without_dispatch", "no longer has a dispatch part", marks=pytest.mark.slow),
    ],
)
def test_a_change_that_the_baseline_does_not_cover_fails(verify, name, complaint):
    ran = verify(name)
    assert ran.status == 1 and complaint in ran.words


@pytest.mark.slow
def test_a_new_violation_of_a_should_fails_only_under_a_baseline(verify):
    edit(lambda body: body["known"].clear())
    assert verify("never_expires").status == 1
    assert verify("never_expires", "--no-baseline").status == 0


def test_an_entry_that_names_no_rule_fails(verify):
    edit(lambda body: body["known"].append({"rule": "dispatch.key-colapses", "reason": "x"}))
    ran = verify("faulty")
    assert ran.status == 1
    assert "names no rule (did you mean 'dispatch.key-collapses'?)" in ran.words


@pytest.mark.slow
def test_an_entry_does_not_cover_its_rule_once_its_own_scenario_passes(verify):
    edit(lambda body: body["known"][0]["steps"].clear())
    assert "failed: 1 new violation, 1 baseline fault" in verify("faulty").words


@pytest.mark.slow
def test_writing_adds_and_drops_entries_and_keeps_reasons(verify):
    assert verify("worse", "--write-baseline").status == 0
    assert reasons()["dispatch.error-codes"] == "Old clients rely on code 1."
    assert reasons()["dispatch.key-expires"].startswith("not yet looked into: ")
    assert verify("worse").status == 0
    verify("faulty", "--write-baseline")
    assert json.loads(FILE.read_text()) == {**json.loads(SAMPLE.read_text()), "spec": "1.1"}


@pytest.mark.slow
def test_entries_outside_the_run_are_neither_stale_nor_dropped(verify):
    assert verify("sound", "--rule", "dispatch.backs-off").status == 0
    verify("sound", "--rule", "dispatch.backs-off", "--write-baseline")
    assert list(reasons()) == ["dispatch.error-codes"]


def test_a_missing_baseline_is_an_error_until_it_is_written(verify):
    FILE.unlink()
    ran = verify("faulty")
    assert ran.status == 2 and "--write-baseline" in ran.err
    assert verify("faulty", "--write-baseline").status == 0
    assert list(reasons()) == ["dispatch.error-codes"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda body: body["known"][0].update(reason=" "), 'needs a "reason"'),
        (lambda body: body["known"][0].pop("steps"), "steps: expected an array"),
        (lambda body: body["known"].append(body["known"][0]), "has two entries"),
        (lambda body: body["known"].append("x"), "entry 2 must be an object"),
        (lambda body: body.pop("known"), '"known" must be an array'),
        (lambda body: body.update(features={"gates": []}), "did you mean 'gate'"),
        (lambda body: body.update(format=2), "upgrade harnesscheck"),
    ],
)
def test_a_damaged_baseline_is_refused_and_not_written_over(verify, change, complaint):
    edit(change)
    before = FILE.read_text()
    ran = verify("faulty", "--write-baseline")
    assert ran.status == 2 and complaint in ran.err and FILE.read_text() == before


def test_a_report_is_not_written_over_the_baseline(verify):
    ran = verify("faulty", "--json", f"./{FILE}")
    assert ran.status == 2 and "named twice" in ran.err
