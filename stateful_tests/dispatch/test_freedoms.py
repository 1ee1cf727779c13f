"""A dispatcher's own pace is not held against it, and hides none of its faults."""

import asyncio
from dataclasses import replace

import pytest

from harness_spec.dispatch._trace import Advance, Cancel, Ending, Finish, Manner
from harnesscheck._core.part import Scenario
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess
from harnesscheck.dispatch._cases import charge, read
from harnesscheck.dispatch._setups import plain_setup
from stateful_tests.dispatch import mutants
from stateful_tests.dispatch.sound import Sound
from stateful_tests.variants.dispatch_circuit_breaker import CircuitBreaker
from stateful_tests.variants.dispatch_rate_limited import RateLimited
from stateful_tests.variants.dispatch_signatures import FromSignatures
from stateful_tests.variants.dispatch_slow_store import SlowStore

UNTIL = Advance(5000, until_fact=True)


def run(target, *steps, manner=Manner.COOPERATIVE, **settings):
    sut = SystemUnderTest.of(InProcess(target), "dispatch")
    return play(sut, Scenario(replace(plain_setup(sut.offer, manner), **settings), steps))


def broken(outcome):
    return {finding.rule.removeprefix("dispatch.") for finding in outcome.findings}


def kind(*bases, **settings):
    return type("Dispatcher", bases, settings)


def told(outcome):
    part = SystemUnderTest.of(InProcess(Sound.target()), "dispatch").part
    timeline = outcome.timeline(part)
    return timeline.premise, [line.text.strip() for line in timeline.lines]


@pytest.mark.parametrize("spacing", [0.1, 0.3, 0.5, 0.6, 1.0, 30.0])
@pytest.mark.parametrize("slots", [1, 2, 3])
def test_a_rate_limit_is_no_lost_slot(spacing, slots):
    outcome = run(kind(RateLimited, spacing=spacing).target(), concurrency=slots)
    assert outcome.findings == []
    assert outcome.exercised["dispatch.slots-return"]


def test_a_rate_limit_hides_no_lost_slot():
    target = kind(RateLimited, mutants.LosesASlotOnACrash).target()
    assert "slots-return" in broken(
        run(target, charge(1), Finish(1, Ending.CRASHES), concurrency=1)
    )


def lagging(before, after, *bases):
    async def dispatch(self, call):
        await asyncio.sleep(before)
        envelope = await super(cls, self).dispatch(call)
        await asyncio.sleep(after)
        return envelope

    cls = kind(*bases, dispatch=dispatch)
    return cls.target()


@pytest.mark.parametrize("lags", [(0.025, 0.025), (0.025, 0), (0, 0.025), (0.015, 0.2)])
@pytest.mark.parametrize("tool", [charge, read])
@pytest.mark.parametrize("repeat_first", [False, True])
@pytest.mark.parametrize("before", [(), (read(9), Cancel(9))], ids=["plain", "after a cancel"])
def test_a_repeat_may_reach_a_slow_dispatcher_once_the_key_is_free(
    lags, tool, repeat_first, before
):
    first = replace(tool(1), key="k")
    meeting = [Finish(1, Ending.TRANSIENT), replace(first, call=2)][:: -1 if repeat_first else 1]
    steps = (*before, first, Advance(30), *meeting, Advance(400), Finish(1))
    assert run(lagging(*lags, Sound), *steps, max_attempts=1).findings == []


@pytest.mark.parametrize("lags", [(0.025, 0.025), (0.025, 0), (0, 0.025)])
@pytest.mark.parametrize("wait", [0, 30, 500])
def test_a_slow_dispatcher_that_runs_a_repeat_beside_the_first_call_is_caught(lags, wait):
    async def reserve_nothing(self, key, job):
        pass

    target = lagging(*lags, kind(Sound, reserve=reserve_nothing))
    first = replace(charge(1), key="k")
    steps = (first, Advance(wait), replace(first, call=2), Advance(30), Finish(1))
    assert {"at-most-once", "key-collapses"} <= broken(run(target, *steps))


@pytest.mark.parametrize("round_trip", [0.011, 0.025, 0.2, 0.7])
@pytest.mark.parametrize("deadline", [None, 1500])
def test_a_slow_store_is_no_late_answer(round_trip, deadline):
    target = kind(SlowStore, round_trip=round_trip).target()
    steps = (charge(1, key="k"), Advance(5000))
    outcome = run(target, *steps, manner=Manner.STUBBORN, deadline_ms=deadline)
    assert outcome.findings == []


def test_a_slow_store_hides_no_wait_for_a_stubborn_handler():
    target = kind(SlowStore, mutants.WaitsForTheHandlerToStop).target()
    outcome = run(target, charge(1), Advance(1500), manner=Manner.STUBBORN)
    assert broken(outcome) == {"stubborn-handler"}


@pytest.mark.parametrize("second", [charge(2), charge(2, amount=2), charge(2, key="other")])
def test_an_open_circuit_needs_its_feature_and_is_never_taken_for_a_merged_call(second):
    breaker, steps = kind(CircuitBreaker, threshold=1), (charge(1), Finish(1, Ending.CRASHES))
    assert run(breaker.target("sheds-load"), *steps, second).findings == []
    (finding,) = run(breaker.target(), *steps, second).findings
    assert finding.rule == "dispatch.envelope-truthful"
    assert "`sheds-load`" in finding.message


def test_shedding_load_excuses_no_made_up_result():
    target = mutants.DerivesAKeyFromTheArguments.target("sheds-load")
    assert broken(run(target, charge(1), Finish(1), charge(2))) == {"key-is-callers"}


@pytest.mark.parametrize(
    ("features", "expected"), [((), {"schema-before-handler"}), (("derived-schemas",), set())]
)
def test_refusing_an_undeclared_argument_needs_its_feature(features, expected):
    target = FromSignatures.target("flat-schemas", *features, without={"full-schema"})
    assert broken(run(target, replace(charge(1), arguments={"amount": 1, "x": 1}))) == expected


class RunsOnAndLetsAnotherCallerIn(Sound):
    def cancelled(self, job):
        del self.jobs[job.call.key]


def test_a_cancelled_calls_retry_is_its_own_and_not_that_of_a_later_repeat():
    first, second, third = (replace(read(1), call=n, key="k") for n in (1, 2, 3))
    steps = (first, Cancel(1), second, Finish(2, newest=True), third)
    outcome = run(RunsOnAndLetsAnotherCallerIn.target(), *steps, Finish(1, Ending.TRANSIENT), UNTIL)
    assert broken(outcome) == {"cancel-reaches-handler"}
    assert "read(1) attempt 2 starts" in told(outcome)[1]


def test_a_timeline_shows_the_turns_of_a_race():
    _, lines = told(run(Sound.target(), replace(charge(1), turns=0), replace(charge(2), turns=3)))
    assert lines[1] == "(the next step comes in the same turn of the event loop)"
    assert "(the next step comes after 3 turns of the event loop)" in lines[3:]


def test_a_timeline_shows_a_long_wait_and_the_lifetime_that_it_outlasts():
    steps = (charge(1, key="k"), Finish(1), Advance(150_000), charge(2, key="k"))
    premise, lines = told(run(Sound.target(), *steps))
    assert "key_lifetime=60s" in premise
    assert lines[4:6] == ["(150s pass)", 'call #2 asks for charge(amount=1) with key "k"']


@pytest.mark.parametrize(
    ("faulty", "steps", "advice"),
    [
        (
            mutants.KeepsKeysForEver,
            (charge(1, key="k"), Finish(1), Advance(150_000), charge(2, key="k")),
            "Store an expiry",
        ),
        (
            mutants.DropsUndeclaredArguments,
            (replace(charge(1), arguments={"amount": 1, "x": 1}),),
            "drop none",
        ),
        (mutants.UnwrapsAListOfOne, (charge(1), Finish(1, Ending.RETURNS_LIST)), "unchanged"),
    ],
)
def test_the_advice_fits_the_fault_where_a_rule_can_fail_in_several_ways(faulty, steps, advice):
    (finding,) = run(faulty.target(), *steps).findings
    assert advice in finding.fix
