"""What a reader gets in the first five seconds."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from harness_spec import RULES
from harnesscheck._reporting import wording
from harnesscheck._reporting.as_junit import as_junit
from harnesscheck._reporting.as_text import as_text, violation
from harnesscheck._reporting.saved import Files
from harnesscheck._verify.report import Verdict
from tests.adoption.support import NAIVE, TARGETS, report_of

NO_FILES = Files({}, [])
TWICE = RULES["dispatch.at-most-once"].harm


def text_of(target, **options):
    return list(as_text(report_of(target), NO_FILES, False, **options))


def test_the_report_ends_with_the_harm_worst_first():
    lines = text_of(NAIVE)
    verdict = next(at for at, line in enumerate(lines) if line.startswith("failed: "))
    worst, *others = lines[verdict + 1 :]
    ways = sum(v.rules[0].harm is TWICE for v in wording.violations(report_of(NAIVE)))
    assert ways > 1 and worst == f"  - {TWICE}, in {ways} ways"
    assert others and all(line.startswith("  - ") for line in others)


def test_rules_that_one_scenario_breaks_are_shown_once_together():
    blocks = "\n".join(text_of(NAIVE)).split("\n\n")
    (block,) = (b for b in blocks if "violated      dispatch.unsafe-timeout-never-retries" in b)
    assert "violated      dispatch.at-most-once" in block
    assert block.count("call #1 asks for") == 1
    for result in report_of(NAIVE).rules:
        assert sum(f"  {result.rule.id} (" in b for b in blocks) == (result.rule.part == "dispatch")


def test_a_counterexample_goes_on_to_the_harm():
    found = next(r.counterexample for r in report_of(NAIVE).rules if r.counterexample)
    *_, last = found.timeline.lines
    early = replace(found.finding, fact=found.timeline.lines[0].fact, message="the cause")
    harm = replace(found.finding, fact=last.fact, message="the harm")
    lines = [line.strip() for line in violation(replace(found, finding=early, harm=harm), False)]
    shown = [at for at, line in enumerate(lines) if line.endswith(last.text.strip())]
    assert lines.index("^ the cause") < shown[-1] == lines.index("^ the harm") - 1


@pytest.mark.parametrize(
    ("terminal", "flags", "listed"),
    [(True, (), False), (True, ("--verbose",), True), (False, (), True)],
)
def test_on_a_terminal_the_rules_that_hold_fold_into_a_count(
    cli, monkeypatch, terminal, flags, listed
):
    report = report_of(NAIVE)
    monkeypatch.setattr("harnesscheck._cli.verify.check", lambda *_, **__: report)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    out = cli("verify", *flags).out
    assert ("dispatch.backs-off" in out) == listed
    assert (f"{report.parts[0].counts[Verdict.HOLDS]} hold" in out.split("\n")[0]) != listed


def test_a_pass_says_what_was_not_judged_and_which_feature_would_add_the_most():
    lines = text_of(f"{TARGETS}:featureless")
    missing = report_of(f"{TARGETS}:featureless").parts[0].counts[Verdict.UNSUPPORTED]
    assert lines[-1] == f"passed, with {missing} rules not judged"
    text = " ".join(" ".join(lines).split())
    assert "the dispatch feature 'keys' would add the most" in text
    assert "the parts that the target lacks: gate, loop, task, agent" in text


@pytest.mark.parametrize(
    ("name", "flags", "status"),
    [
        ("never_expires", (), 0),
        ("never_expires", ("--fail-on", "should"), 1),
        ("without_codes_but_sound", ("--fail-on", "should"), 0),
        ("without_codes_but_sound", ("--strict",), 1),
    ],
)
def test_fail_on_should_does_not_ask_for_features(cli, only_fixed_cases, name, flags, status):
    assert cli("verify", f"{TARGETS}:{name}", *flags).status == status


def test_junit_lists_only_the_parts_that_the_target_has():
    root = ElementTree.fromstring(as_junit(report_of(NAIVE), NO_FILES, False))
    assert [suite.get("name") for suite in root] == ["harnesscheck.dispatch"]


def test_a_baseline_entry_is_warned_of_until_it_has_a_reason(cli, only_fixed_cases):
    words = ("verify", f"{TARGETS}:faulty", "--baseline", "b.json")
    cli(*words, "--write-baseline")
    ran = cli(*words)
    assert ran.status == 0 and "warning: the baseline lets dispatch.error-codes pass" in ran.words
    assert "warning: " in cli(*words, "--json", "-").err
    baseline = json.loads(Path("b.json").read_text())
    baseline["known"][0]["reason"] = "our clients do not read the code"
    Path("b.json").write_text(json.dumps(baseline))
    assert "warning" not in cli(*words).words
