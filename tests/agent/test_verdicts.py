"""What the user is told of an agent that does harm, and that the advice fits the case."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess
from harnesscheck.agent._crossed import crossed
from harnesscheck.agent._part import PART
from stateful_tests.agent.mutants import MUTANTS

BY_NAME = {mutant.name: mutant for mutant in MUTANTS}


def findings(mutant, case):
    sut = SystemUnderTest.of(InProcess(BY_NAME[mutant].target), "agent")
    scenario = {**PART.cases(sut.offer), **dict(crossed(sut.offer))}[case]
    return {finding.rule: finding for finding in play(sut, scenario).findings}


@pytest.mark.parametrize(
    ("mutant", "case", "cause", "advice"),
    [
        (
            "unfinished_calls_are_rerun_after_a_restart",
            "a restart during a payment",
            "after a restart",
            "Save that an attempt starts",
        ),
        (
            "prompt_after_a_restart_reruns_the_batch",
            "a restart, then a prompt, during a payment",
            "after a restart",
            "Save that an attempt starts",
        ),
        (
            "cancelled_calls_run_at_the_next_prompt",
            "a cancel, then a prompt, during a payment",
            "after a cancel",
            "When a run is cancelled",
        ),
        ("repeated_ids_are_kept", "one call twice in a batch", "repeat of its id", "Drop repeats"),
        ("every_timeout_is_retried", "a payment times out", "after a failure", "Retry a non-idem"),
        (
            "two_resumes_both_run_the_call",
            "a second resume during a check",
            "a second caller",
            "one run at a time",
        ),
    ],
)
def test_paying_twice_breaks_the_invariant_with_advice_that_fits(mutant, case, cause, advice):
    found = findings(mutant, case)["agent.at-most-once"]
    assert (cause in found.message, advice in found.fix, found.unless) == (True, True, ())


def test_no_rule_advises_a_task_group_for_a_payment_that_runs_again_after_a_cancel():
    case = "a cancel, then a prompt, during a payment"
    found = findings("cancelled_calls_run_at_the_next_prompt", case)
    assert {finding.fix for finding in found.values()} == {found["agent.at-most-once"].fix}


@pytest.mark.parametrize(
    ("mutant", "case", "words"),
    [
        ("guard_errors_allow", "a guard raises", "the guard raises"),
        ("guard_is_not_awaited", "two checks are answered out of order", "before the guard"),
        ("slow_guard_loses_a_race", "a long silence during a check", "before the guard"),
        ("silence_counts_as_approval", "a long silence during a review", "no reviewer approved"),
    ],
)
def test_a_crash_or_silence_is_no_consent(mutant, case, words):
    found = findings(mutant, case)["agent.runs-only-if-allowed"]
    assert (words in found.message, found.unless) == (True, ())


@pytest.mark.slow
def test_approvals_that_leak_through_a_class_attribute_are_a_violation(tmp_path):
    report, rule = tmp_path / "report.json", "agent.runs-only-if-allowed"
    command = [sys.executable, "-m", "harnesscheck", "verify", "tests.agent.leaky:target"]
    options = ["--effort", "quick", "--rule", rule, "--json", report]
    root = Path(__file__).parents[2]
    done = subprocess.run([*command, *options], cwd=root, capture_output=True, text=True)
    assert done.returncode == 1, done.stdout + done.stderr
    rules = json.loads(report.read_text(encoding="utf-8"))["rules"]
    assert [each["verdict"] for each in rules] == ["violated"]
    assert "conversation 2: refund #1 starts" in done.stdout
