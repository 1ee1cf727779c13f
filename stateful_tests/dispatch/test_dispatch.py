"""The search against the reference, a sound dispatcher and the examples."""

from dataclasses import replace

import pytest

from examples import naive_dispatcher, threaded_dispatcher
from harness_spec.dispatch._trace import Advance, Cancel, Ending, Finish, Manner, Submit
from harnesscheck import Target
from harnesscheck._core.part import Scenario
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._search.units import MachineRuns
from harnesscheck._targets.in_process import InProcess
from harnesscheck._verify.report import Verdict
from harnesscheck.dispatch import _reference as reference
from harnesscheck.dispatch._cases import charge, read
from harnesscheck.dispatch._setups import plain_setup
from stateful_tests.dispatch.mutants import MUTANTS
from stateful_tests.dispatch.sound import Sound
from stateful_tests.suite import check, not_holding, violated

REFERENCE = Target(dispatch=reference.adapter, features=reference.FEATURES)
RACE, DOUBLE_RUN = "dispatch.key-collapses", "dispatch.unsafe-timeout-never-retries"


@pytest.mark.parametrize("target", [REFERENCE, Sound.target()], ids=["reference", "sound"])
def test_every_rule_holds(target):
    assert not_holding(check(target, "dispatch")) == {}


def test_a_repeat_that_shares_an_attempt_within_one_moment_is_no_fault():
    sut = SystemUnderTest.of(InProcess(REFERENCE), "dispatch")
    first = Submit(1, "charge", {"amount": 1}, "k", turns=0)
    steps = (first, replace(first, call=2, turns=3), Finish(1))
    assert play(sut, Scenario(sut.part.setups(sut.offer)[0], steps)).findings == []


def findings_of(mutant, *steps, manner=Manner.COOPERATIVE, **settings):
    target = next(each.target for each in MUTANTS if each.name == mutant)
    sut = SystemUnderTest.of(InProcess(target), "dispatch")
    setup = replace(plain_setup(sut.offer, manner), **settings)
    return play(sut, Scenario(setup, steps)).findings


PAST_TIMEOUT = Advance(1020, until_fact=True)


@pytest.mark.parametrize(
    ("mutant", "steps", "settings", "cause"),
    [
        (
            "reserves_the_key_after_queueing",
            (
                *(charge(1), charge(2, 4, "k"), charge(3, 4, "k")),
                *(Finish(1), PAST_TIMEOUT, Finish(2, Ending.TRANSIENT)),
            ),
            {"manner": Manner.BLOCKING, "concurrency": 1},
            RACE,
        ),
        (
            "derives_a_key_from_the_arguments",
            (read(1), read(2), replace(read(2), call=3), PAST_TIMEOUT),
            {"call_budget": 2},
            "dispatch.key-is-callers",
        ),
        (
            "ignores_the_arguments_of_a_repeat",
            (read(1), charge(2, 2, "k"), charge(3, 3, "k"), Cancel(2)),
            {"concurrency": 1},
            "dispatch.key-binds-call",
        ),
    ],
)
def test_a_fault_in_the_keys_is_not_charged_to_another_rule(mutant, steps, settings, cause):
    findings = findings_of(mutant, *steps, **settings)
    others = [finding for finding in findings if finding.rule != cause]
    assert others and all(cause in finding.unless for finding in others)


def test_a_queued_charge_that_starts_after_its_deadline_is_a_violation():
    steps = (read(1), charge(2), Advance(600), Finish(1))
    findings = findings_of("goes_on_after_the_deadline", *steps, concurrency=1, deadline_ms=500)
    assert [(finding.rule, finding.message) for finding in findings] == [
        ("dispatch.deadline-enforced", "charge starts 100 ms after the deadline")
    ]


def test_the_naive_dispatchers_faults_are_found_unaided_and_shrunk():
    found = violated(check(naive_dispatcher.target, "dispatch", fixed_cases=False))
    assert {rule: len(example.scenario.steps) for rule, example in found.items()} == {
        "dispatch.at-most-once": 2,
        DOUBLE_RUN: 2,
        RACE: 3,
        "dispatch.key-remembers-unknown": 3,
        "dispatch.key-expires": 4,
        "dispatch.key-binds-call": 2,
        "dispatch.stubborn-handler": 3,
    }


def test_the_hypothesis_machine_finds_both_double_charges_by_itself():
    sut = SystemUnderTest.of(InProcess(naive_dispatcher.target), "dispatch")
    tally = MachineRuns("dispatch", seed=0, examples=200, moves=20)(sut)
    assert {RACE, DOUBLE_RUN} <= {charge.rule for charge in tally.standing()}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_the_key_race_is_found_in_every_seed_without_fixed_cases(seed):
    report = check(naive_dispatcher.target, "dispatch", seed=seed, fixed_cases=False, rules=(RACE,))
    assert len(violated(report)[RACE].scenario.steps) == 3


@pytest.mark.slow
def test_a_threaded_dispatcher_is_not_accused_on_the_real_clock():
    report = check(threaded_dispatcher.target, "dispatch")
    assert violated(report) == {}
    if not report.lost:  # a busy machine may cost scenarios, but never a false accusation
        assert {verdict for verdict, _ in not_holding(report).values()} == {Verdict.UNSUPPORTED}


@pytest.mark.slow
def test_a_threaded_dispatcher_that_retries_a_timeout_breaks_the_must(monkeypatch):
    def always(self, tool, envelope):
        return getattr(envelope, "kind", None) in ("timeout", "transient")

    monkeypatch.setattr(threaded_dispatcher.ThreadedDispatcher, "may_retry", always)
    report = check(threaded_dispatcher.target, "dispatch", rules=(DOUBLE_RUN,))
    assert report.rules[0].verdict is Verdict.VIOLATED or report.lost
