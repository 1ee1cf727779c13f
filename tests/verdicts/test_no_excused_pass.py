"""A rule that failed never holds, and a failure that is not the rule's accuses nobody."""

import json
import sys
from pathlib import Path

import pytest

from harness_spec import RULES
from harness_spec._judges.blame import EXEMPT
from harnesscheck._core.part import Scenario
from harnesscheck._search.replay import Replay
from harnesscheck._search.run import SystemUnderTest
from harnesscheck._targets.in_process import InProcess
from harnesscheck.dispatch._cases import charge
from harnesscheck.dispatch._setups import plain_setup
from harnesscheck.stateful.dispatch import Advance
from tests.adoption.support import NAIVE
from tests.verdicts import targets

TARGETS = targets.__file__


def verify(cli, name, *flags):
    target = name if ":" in name else f"{TARGETS}:{name}"
    return cli("verify", target, "--effort", "quick", "--json", "-", *flags)


def rule_of(ran, rule):
    return next(result for result in ran.report["rules"] if result["id"] == rule)


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("retries_timeouts_after_a_cancel", "dispatch.unsafe-timeout-never-retries"),
        pytest.param(
            "retries_crashes_after_a_cancel",
            "dispatch.other-errors-never-retry",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_cancel_is_the_context_of_a_double_charge_and_no_excuse(cli, name, rule):
    ran = verify(cli, name, "--rule", rule, "--spec", "1.0")
    result = rule_of(ran, rule)
    assert (ran.status, result["verdict"]) == (1, "violated")
    assert cli("replay", result["counterexample"], f"{TARGETS}:{name}").status == 1
    assert "cancel" in json.dumps(json.loads(Path(result["counterexample"]).read_text())["steps"])
    assert any("dispatch.at-most-once" in warning for warning in ran.report["warnings"])


@pytest.mark.parametrize(
    "flags",
    [pytest.param((), marks=pytest.mark.slow), ("--rule", "gate.crash-refuses", "--strict")],
)
def test_a_second_fault_does_not_excuse_a_chain_that_lets_a_gates_crash_out(cli, flags):
    ran = verify(cli, "loses_its_report", *flags)
    assert (ran.status, ran.verdicts["gate.crash-refuses"]) == (1, "violated")


def test_a_loop_that_overspends_an_extension_is_violated_in_verify_and_in_replay(cli):
    rule = "loop.budget-never-overspent"
    ran = verify(cli, "overspends_an_extension", "--rule", rule)
    assert (ran.status, ran.verdicts[rule]) == (1, "violated")
    file = rule_of(ran, rule)["counterexample"]
    again = cli("replay", file, f"{TARGETS}:overspends_an_extension")
    assert again.status == 1 and f"violated {rule}" in again.words


def test_a_failure_that_another_fault_would_explain_says_which_to_fix_first(cli, only_fixed_cases):
    rules = ("--rule", "dispatch.key-collapses", "--rule", "dispatch.success-is-final")
    ran = verify(cli, NAIVE, *rules, "--baseline", "b.json", "--write-baseline")
    hidden = [result for result in ran.report["rules"] if result["fix_first"]]
    assert hidden
    for result in hidden:
        assert result["verdict"] == "inconclusive"
        assert {ran.verdicts[rule] for rule in result["fix_first"]} == {"violated"}
        assert f"fix {' and '.join(result['fix_first'])} first" in result["reason"]
    assert ran.status == 0  # what hides behind known violations does not leave a run undecided


@pytest.mark.parametrize(
    "name",
    [
        "caches_in_the_module",
        "locks_in_the_module",
        pytest.param("counts_in_the_module", marks=pytest.mark.slow),
    ],
)
def test_state_that_outlives_a_scenario_is_named_and_no_rule_is_blamed_for_it(cli, name):
    ran = verify(cli, name)
    (lost,) = ran.report["parts"][0]["lost"]
    assert "state leaks between scenarios" in lost["reason"]
    assert ran.status == 3 and set(ran.verdicts.values()) == {"inconclusive", "unsupported"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.parametrize(
    ("name", "what"),
    [
        ("connects", "waited on a socket or a pipe, in connect (targets.py"),
        ("receives", "waited on a socket or a pipe, in receive (targets.py"),
        ("spawns", "started a subprocess, in spawn (targets.py"),
        ("forks", "forked, in fork (targets.py"),
    ],
)
def test_what_virtual_time_cannot_follow_costs_its_scenario(cli, only_fixed_cases, name, what):
    ran = verify(cli, name)
    reasons = [lost["reason"] for lost in ran.report["parts"][0]["lost"]]
    assert reasons and all(what in reason and 'clock="real"' in reason for reason in reasons)
    assert ran.status == 3 and "violated" not in ran.verdicts.values()


def test_a_part_that_cannot_run_a_plain_call_stops_the_run_before_any_search(cli):
    ran = verify(cli, "gate_is_unwired")
    assert ran.status == 2 and "KeyError: 'chain'" in ran.err
    assert f'File "{TARGETS}", line' in ran.err
    assert len(Path("built").read_text()) < 5


def test_no_invariant_is_ever_exempt_and_only_a_should_exempts():
    assert {RULES[situation].level for situation in EXEMPT} == {"SHOULD"}
    exempt = [RULES[rule] for rules in EXEMPT.values() for rule in rules]
    assert not any(rule.invariant for rule in exempt)


def test_harm_counts_even_if_its_scenario_cannot_be_finished():
    sut = SystemUnderTest.of(InProcess(targets.pays_twice_and_exits), "dispatch")
    scenario = Scenario(plain_setup(sut.offer), (charge(1), Advance(1500), Advance(1500)))
    assert "dispatch.at-most-once" in Replay("dispatch", scenario)(sut).failures
