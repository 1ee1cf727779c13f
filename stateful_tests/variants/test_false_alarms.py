"""Scenarios on which a judge could easily demand more than a rule's sentence."""

from dataclasses import replace

import pytest

from harness_spec.dispatch._trace import Advance, Cancel, Ending, Finish, Manner, Submit
from harness_spec.loop import Budget, Topic
from harness_spec.loop._trace import Act, Arm, Setup
from harnesscheck._core.part import Scenario
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess
from harnesscheck.dispatch._setups import plain_setup
from stateful_tests.suite import check, violated
from stateful_tests.variants.catalogue import load, part_of

CHARGE = Submit(1, "charge", {"amount": 1}, "k")


def sut_of(name):
    return SystemUnderTest.of(InProcess(load(name).target), part_of(name))


def without_hooks(*topics):
    """A correct loop, except that it never fires these."""
    target = load("loop_snapshots").target

    def adapter(setup):
        return target.loop(replace(setup, hooks=[h for h in setup.hooks if h[0] not in topics]))

    return replace(target, loop=adapter)


@pytest.mark.parametrize(
    ("manner", "steps"),
    [
        (Manner.COOPERATIVE, (CHARGE, Submit(2, "charge", {"amount": 2}, "k"))),
        (Manner.COOPERATIVE, (CHARGE, Cancel(1), Submit(2, "refund", {}))),
        (Manner.STUBBORN, (CHARGE, Advance(1020))),
    ],
    ids=["a reused key", "a cancel", "a stubborn handler"],
)
def test_no_situation_is_blamed_for_a_code_that_was_never_promised(manner, steps):
    sut = sut_of("dispatch_pool")
    assert play(sut, Scenario(plain_setup(sut.offer, manner), steps)).findings == []


@pytest.mark.parametrize("burst", [(), (Advance(60_000), Submit(2, "read", {"amount": 2}))])
def test_a_slot_that_is_held_through_an_abandoned_back_off_is_not_lost(burst):
    sut = sut_of("dispatch_pool")
    steps = (CHARGE, Finish(1, Ending.TRANSIENT), Cancel(1), *burst, Advance(500))
    outcome = play(sut, Scenario(replace(plain_setup(sut.offer), concurrency=1), steps))
    assert outcome.findings == []
    assert outcome.exercised["dispatch.slots-return"] == 1


def test_a_repeat_that_shares_after_its_key_was_contested_is_not_charged_to_the_budget():
    sut, first = sut_of("dispatch_callbacks"), Submit(1, "read", {"amount": 1}, "k")
    steps = (first, Submit(2, "read", {"amount": 2}, "k"), replace(first, call=3), Advance(1020))
    setup = replace(plain_setup(sut.offer), call_budget=1)
    assert play(sut, Scenario(setup, steps)).findings == []


def test_later_subscribers_may_fire_after_a_review():
    review = Arm(Topic.BEFORE_TOOL_CALL, Act.REVIEW)
    scenario = Scenario(Setup(((1,),), Budget(), subscribers=2), (review,))
    assert play(sut_of("loop_generator"), scenario).findings == []


def test_a_log_needs_no_step_start_and_may_repeat_a_tool_call():
    outcome = play(sut_of("loop_generator"), Scenario(Setup(((1, 1),), Budget()), ()))
    assert outcome.findings == []
    assert outcome.exercised["loop.events-paired"]


def test_a_loop_with_no_step_hooks_breaks_no_must():
    target = without_hooks("before_step", "after_step")
    assert set(violated(check(target, "loop"))) == {"loop.hook-order"}


def test_after_step_alone_shows_that_a_step_with_no_call_has_run():
    target = without_hooks("before_step")
    scenario = Scenario(Setup(((0, 1),), Budget(turns=1)), ())
    findings = play(SystemUnderTest.of(InProcess(target), "loop"), scenario).findings
    assert [finding.rule for finding in findings] == ["loop.hook-order"]
