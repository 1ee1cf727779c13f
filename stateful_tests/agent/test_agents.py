"""The suite accuses no correct agent, whatever its habits, and finds each mutant."""

from dataclasses import replace

import pytest

from harnesscheck._verify.report import Verdict
from stateful_tests.agent import eager, timid, wide
from stateful_tests.agent.mutants import MUTANTS
from stateful_tests.suite import check, not_holding, violated

NEED_NEW_FEATURES = ("stream-assembles", "results-follow-calls", "delegate-inherits")


@pytest.mark.parametrize("target", [wide.target, wide.hasty], ids=["wide", "hasty"])
def test_an_agent_that_does_all_it_may_holds_every_rule(target):
    assert not_holding(check(target, "agent")) == {}


def test_a_synchronous_agent_gets_generated_scenarios():
    report = check(wide.blocking, "agent")
    assert {verdict for verdict, _ in not_holding(report).values()} == {Verdict.UNSUPPORTED}
    assert report.scenarios["generated"] and not report.lost


def test_an_agent_that_does_as_little_as_it_may_holds_every_rule_that_applies():
    assert {rule: v for rule, (v, _) in not_holding(check(timid.target, "agent")).items()} == {
        "agent.limit-resumes": Verdict.UNSUPPORTED,
        "agent.restart-never-reruns": Verdict.UNSUPPORTED,
        **{f"agent.{rule}": Verdict.UNSUPPORTED for rule in NEED_NEW_FEATURES},
    }


@pytest.mark.parametrize("feature", ["limits", "call-limit", "request-limit"])
def test_any_one_kind_of_limit_is_enough_to_judge_limits(feature):
    report = check(replace(eager.target, features={feature}), "agent", rules=("agent.limits-hold",))
    assert not_holding(report) == {}


def test_a_violation_is_shrunk_to_the_steps_that_matter():
    mutant = next(m for m in MUTANTS if m.name == "every_timeout_is_retried")
    timeline = violated(check(mutant.target, "agent", rules=(mutant.rule,)))[mutant.rule].timeline
    assert [line.text for line in timeline.lines] == [
        "the user sends a prompt",
        "the model is asked",
        "the model calls pay #1",
        "pay #1 starts",
        "pay #1 times out and is cancelled",
        "pay #1 starts again",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    "target", [eager.target, timid.target, wide.hasty], ids=["eager", "timid", "hasty"]
)
def test_a_longer_search_accuses_no_correct_agent(target):
    assert violated(check(target, "agent", effort="normal", seed=1)) == {}


@pytest.mark.slow
def test_the_real_clock_accuses_no_correct_agent():
    report = check(replace(eager.target, clock="real", features={"timeout"}), "agent")
    assert violated(report) == {}
    assert "agent.allowed-call-runs" not in not_holding(report)
