import os
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from unicodedata import east_asian_width
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harnesscheck._reporting.as_html import as_html
from harnesscheck._reporting.as_junit import as_junit
from harnesscheck._reporting.as_text import as_text, wrap
from harnesscheck._reporting.saved import Files, save_scenarios
from harnesscheck._search.tally import Lost
from harnesscheck._verify.report import Verdict, exit_status
from tests.adoption.support import COMMAND, NAIVE, TARGETS, hostile_report, report_of
from tests.adoption.targets import HOSTILE

NO_FILES = Files({}, [])


def columns(line):
    return sum(2 if east_asian_width(c) in "WF" else 1 for c in line)


def with_verdict(report, rule, **changes):
    part = report.parts[0]
    rules = tuple(replace(r, **changes) if r.rule.id == rule else r for r in part.rules)
    return replace(report, parts=(replace(part, rules=rules), *report.parts[1:]))


def test_junit_has_a_case_for_each_rule_with_the_counterexample():
    report = report_of(NAIVE)
    root = ElementTree.fromstring(as_junit(report, NO_FILES, strict=False))
    cases = {case.get("name"): case for case in root.iter("testcase")}
    assert list(cases) == [result.rule.id for result in report.parts[0].rules]
    assert "call #3 asks for charge" in cases["dispatch.key-collapses"].find("failure").text
    assert "'codes'" in cases["dispatch.error-codes"].find("skipped").get("message")
    assert "violated SHOULD" in cases["dispatch.key-expires"].find("skipped").get("message")
    assert list(cases["dispatch.backs-off"]) == []
    assert (root.get("tests"), root.get("failures")) == (str(len(cases)), "3")


@pytest.mark.parametrize(
    ("change", "strict", "status"),
    [
        (lambda r: r, True, 0),
        (lambda r: replace(r, interrupted=True), False, 130),
        (lambda r: replace(r, baseline_faults=("stale",)), False, 1),
        (lambda r: replace(r, parts=r.parts[1:]), False, 3),
        (
            lambda r: with_verdict(r, "dispatch.unknown-tool", verdict=Verdict.INCONCLUSIVE),
            False,
            3,
        ),
        (lambda r: with_verdict(r, "dispatch.backs-off", verdict=Verdict.INCONCLUSIVE), True, 0),
        (lambda r: with_verdict(r, "dispatch.error-codes", verdict=Verdict.UNSUPPORTED), False, 0),
        (lambda r: with_verdict(r, "dispatch.error-codes", verdict=Verdict.UNSUPPORTED), True, 1),
        (lambda r: with_verdict(r, "dispatch.at-most-once", verdict=Verdict.UNSUPPORTED), True, 0),
        (lambda r: with_verdict(r, "dispatch.backs-off", verdict=Verdict.VIOLATED), False, 0),
        (lambda r: with_verdict(r, "dispatch.backs-off", verdict=Verdict.VIOLATED), True, 1),
    ],
)
def test_junit_and_the_last_line_agree_with_the_exit_status(change, strict, status):
    report = change(report_of(f"{TARGETS}:sound"))
    root = ElementTree.fromstring(as_junit(report, NO_FILES, strict))
    *_, last = as_text(report, NO_FILES, False, strict)
    assert exit_status(report, strict) == status
    assert (root.get("failures") == root.get("errors") == "0") == (status == 0)
    assert last.startswith({0: "passed", 1: "failed", 3: "undecided", 130: "INTERRUPTED"}[status])


def test_a_targets_text_stays_text_in_every_report():
    report = hostile_report()
    files = save_scenarios(report, Path("out"), [HOSTILE])
    text = "\n".join(as_text(report, files, colour=False))
    xml, page = as_junit(report, files, False), as_html(report, files, False)
    for output in (text, xml, page):
        assert output.replace("\n", "").isprintable() and r"\x1b[2J" in output
    assert "<img" in "".join(ElementTree.fromstring(xml).itertext())
    assert "<img" not in page and "&lt;img" in page


def test_the_terminal_report_names_what_was_verified():
    report = replace(report_of(NAIVE), target="a.py")
    assert "target: a.py (spec 1.1, effort normal, seed 0)" in as_text(report, NO_FILES, False)


def test_the_terminal_report_fits_80_columns():
    report = hostile_report()
    lost = replace(report.parts[0], lost=(Lost(None, "x" * 300),))
    for each in (report_of(NAIVE), replace(report, parts=(lost,))):
        files = save_scenarios(each, Path(".harnesscheck"), ["adapter.py:target"])
        assert max(map(columns, as_text(each, files, colour=False))) <= 80


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(["a", " ", "漢", "漢" * 37, "\x1b", "b" * 75])).map("".join))
def test_wrapping_counts_columns_and_loses_nothing(text):
    lines = wrap(text, "    ")
    assert all(columns(line) <= 80 for line in lines)
    assert "".join(lines).replace(" ", "") == text.replace(" ", "").replace("\x1b", r"\x1b")


@pytest.mark.parametrize(
    ("terminal", "environment", "coloured"),
    [
        (True, {}, True),
        (True, {"NO_COLOR": "1"}, False),
        (True, {"NO_COLOR": ""}, True),
        (True, {"TERM": "dumb"}, False),
        (False, {}, False),
    ],
)
def test_colour_is_for_terminals_that_want_it(cli, monkeypatch, terminal, environment, coloured):
    monkeypatch.setattr("harnesscheck._cli.verify.check", lambda *_, **__: report_of(NAIVE))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in {"TERM": "xterm", **environment}.items():
        monkeypatch.setenv(name, value)
    ran = cli("verify")
    assert ("\x1b[" in ran.out) == coloured and ran.err == ""


def test_the_printed_replay_command_can_be_pasted(cli, only_fixed_cases):
    ran = cli("verify", f"{TARGETS}:faulty", "--out", "my scenarios")
    command = ran.out.split("replay  ")[1].split("\n\n")[0].replace("\\\n", "")
    assert cli(*shlex.split(command)[1:]).status == 1


def test_a_file_that_cannot_be_written_costs_no_other_report(cli, monkeypatch):
    monkeypatch.setattr("harnesscheck._cli.verify.check", lambda *_, **__: report_of(NAIVE))
    Path("file").touch()
    ran = cli("verify", "--out", "file/out", "--json", "file/r.json", "--html", "r.html")
    assert ran.status == 2 and "cannot write" in ran.err
    assert "dispatch.key-collapses" in ran.out and Path("r.html").exists()


@pytest.mark.slow
def test_a_closed_pipe_costs_no_file_and_prints_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    words = ["verify", "--part", "gate", "--effort", "quick", "--json", "r.json"]
    done = subprocess.run([*COMMAND, *words], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (141, b"") and Path("r.json").exists()
