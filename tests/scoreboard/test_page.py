"""The scoreboard says what the runs saw, and never shows what was not judged as a pass."""

import re
import tomllib
from dataclasses import replace

import pytest

from harness_spec import RULES
from scripts.confirm.programs import faults
from scripts.scoreboard import environments, findings, page, results, tables
from scripts.scoreboard.environments import PROGRAMS, ROOT
from scripts.scoreboard.profiles import FRAMEWORKS
from scripts.scoreboard.results import Result
from scripts.scoreboard.rows import ROWS, as_toml, settings

CLEAN = Result({}, "quick", ["restore", "streaming"], ["at-most-once", "bad-call-never-runs"], [])
STRANDS = [row for row in ROWS if row.program == "strands"]


def cell(harm, result=CLEAN, found=()):
    return tables.program_cell(harm, STRANDS, {"strands": result, "strands:stream": result}, found)


def test_the_pages_are_what_the_results_give():
    assert page.problems(results.load()) == []
    for path, text in page.files(results.load()).items():
        assert path.read_text(encoding="utf-8") == text, "run make scoreboard ARGS=--page"


def test_no_page_is_made_with_an_unexplained_or_unconfirmed_violation():
    saved = results.load()
    codex = replace(saved["codex"], violated=["at-most-once", "limits-hold"], confirmed=[])
    assert page.problems({**saved, "codex": codex}) == [
        "no finding explains codex's violation of limits-hold",
        "codex does not violate duplicate-id-runs-once, as a finding says",
        "a_repeated_call_runs_twice has not seen its fault in codex",
    ]


def test_a_cell_says_no_only_of_what_was_tried():
    assert cell(tables.PAYS_TWICE) == cell(tables.BROKEN_CALL) == "no"
    assert cell(tables.HANGS) == "not judged"
    assert cell(tables.BROKEN_CALL, replace(CLEAN, features=["restore"])) == "not judged"
    assert cell(tables.PAYS_TWICE, replace(CLEAN, features=[])) == "no; a kill not judged"
    for saved, expected in ({}, "not judged"), ({"strands": CLEAN}, "no (unstreamed only)"):
        assert tables.program_cell(tables.PAYS_TWICE, STRANDS, saved, ()) == expected


def test_nothing_holds_in_a_run_that_lost_a_scenario():
    rules = [{"id": "agent.a", "verdict": "holds"}, {"id": "agent.b", "verdict": "violated"}]
    part = {"name": "agent", "features": [], "lost": ["it did nothing for 20 s"]}
    report = {"rules": rules, "parts": [part], "effort": "quick", "interrupted": False}
    result = results.of_report(report, {})
    assert (result.holds, result.violated) == ([], ["b"])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "**yes**: it"),
        ({"rows": ["strands:stream"]}, "**if streamed**: it"),
        ({"option": "retries", "documented": {"strands": "here"}}, "with retries: it (documented)"),
        ({"documented": {"codex": "there"}}, "**yes**: it"),
    ],
)
def test_a_cell_tells_a_default_from_an_option(changes, expected):
    finding = findings.ProgramFinding("it", "", "", ["at-most-once"], ["strands", "strands:stream"])
    assert cell(tables.PAYS_TWICE, found=[replace(finding, **changes)]) == expected


def test_every_column_names_rules_that_exist():
    harms = (*tables.PROGRAM_HARMS, *tables.PROFILE_HARMS)
    assert {f"agent.{rule}" for harm in harms for rule in harm.rules} <= RULES.keys()


def test_every_finding_names_a_confirmation_that_exists():
    assert all(hasattr(faults, finding.confirmed_by) for finding in findings.about_programs())
    for finding in findings.about_profiles():
        _, script = FRAMEWORKS[finding.framework]
        source = (ROOT / "scripts" / script).read_text(encoding="utf-8")
        name = finding.confirmed_by
        assert re.search(rf"\b{name}\(", source) or hasattr(faults, name)


def test_each_row_has_settings_and_was_judged_at_its_pinned_versions():
    saved = results.load()
    for row in ROWS:
        assert tomllib.loads(as_toml(settings(row))) == settings(row)
        pinned = environments.versions(row.program, row.packages)
        assert row.name not in saved or saved[row.name].versions == pinned


def test_no_lock_file_names_a_registry():
    locks = list(PROGRAMS.glob("*/package-lock.json"))
    assert locks and not any('"resolved"' in lock.read_text(encoding="utf-8") for lock in locks)
