"""The pipeline's own logic, apart from any judge."""

from dataclasses import replace
from itertools import product, takewhile

import pytest

from harness_spec import RULES
from harness_spec._judges.blame import Finding, Judgement
from harness_spec.loop import _trace as loop_trace
from harnesscheck._core.part import Scenario
from harnesscheck._search.run import SystemUnderTest, Watch, play
from harnesscheck._search.shrink import Shrink
from harnesscheck._search.tally import Charge, Tally
from harnesscheck._search.units import Enumeration, Walks, waves
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.loader import load_target
from stateful_tests.dispatch.sound import Sound

MUST, SHOULD = RULES["dispatch.always-answers"], RULES["dispatch.cancel-isolated"]


class Echo:
    """A world whose facts are its steps, and a generator that offers a, b and c."""

    def __init__(self, *_):
        pass

    def step(self, step):
        return [step]

    def options(self):
        return "abc"

    def expand(self, step):
        return [step]

    def drain(self):
        return iter(())

    see = close = __init__


def sut_with(judge):
    sut = SystemUnderTest.of(InProcess(Sound.target()), "dispatch")
    timeline = sut.part.narrate(sut.part.setups(sut.offer)[0], [])
    toy = {"world": Echo, "generator": Echo, "judge": judge, "narrate": lambda *_: timeline}
    toy |= {"invariants": lambda _: (), "compare_with_fresh": None}
    toy |= {"environment_rule": lambda _: None, "size": lambda _: 0}
    part = replace(sut.part, **toy, needs=lambda _: frozenset(), simpler=lambda _: ())
    return replace(sut, part=part)


@pytest.mark.parametrize("shards", [1, 2])
def test_enumeration_runs_every_schedule_exactly_once(shards):
    seen = []
    sut = sut_with(lambda setup, features, facts: seen.append(tuple(facts)) or Judgement())
    for shard in range(shards):
        Enumeration("dispatch", None, 3, shard, shards)(sut)
    assert sorted(seen) == list(product("abc", repeat=3))


def b_after_a_fails(setup, features, facts):
    judgement, text = Judgement(), "".join(facts)
    holds = "b" not in text.partition("a")[2]
    judgement.check(MUST, holds, 0, "", within=[SHOULD] if "c" in text else [])
    return judgement


def test_shrinking_keeps_only_the_steps_that_matter():
    job = Shrink("dispatch", Charge(MUST.id, ()), (Scenario(None, tuple("bbaaxxabx")),))
    assert job(sut_with(b_after_a_fails)).counterexample.scenario.steps == ("a", "b")


def test_a_fault_that_needs_no_special_situation_goes_to_the_plain_rule():
    charge, scenario = Charge(SHOULD.id, (MUST.id,)), Scenario(None, tuple("cab"))
    tally = Tally(failing={charge: [scenario]})
    tally.add(Shrink("dispatch", charge, (scenario,))(sut_with(b_after_a_fails)).seen)
    assert tally.standing() == [Charge(MUST.id, ())]


def test_a_failure_that_does_not_recur_gives_no_counterexample():
    findings = iter([[Finding(MUST.id, 0, "")]])
    sut = sut_with(lambda *_: Judgement(next(findings, [])))
    job = Shrink("dispatch", Charge(MUST.id, ()), (Scenario(None, ("a",)),))
    assert job(sut).counterexample is None


def test_charges_that_explain_each_other_do_not_both_vanish():
    tally = Tally(failing={Charge("x", ("y",)): [], Charge("y", ("x",)): []})
    assert tally.standing() == [Charge("x", ("y",))]


@pytest.mark.parametrize("effort", ["normal", "deep"])
def test_early_walks_change_the_order_of_the_search_and_none_of_its_scenarios(effort):
    sut = SystemUnderTest.of(InProcess(Sound.target()), "dispatch")
    plan = sut.part.plan(effort, sut.offer)

    def work(plan):
        units = [unit for wave in waves(sut.part, sut.offer, plan, 0, True) for unit in wave]
        for unit in units:
            yield from (
                unit.numbers if type(unit) is Walks else [(unit.method, getattr(unit, "depth", 0))]
            )

    early, plain = list(work(plan)), list(work(replace(plan, early_walks=0)))
    assert sorted(early, key=str) == sorted(plain, key=str)
    before = takewhile(lambda item: item != ("enumerated", 3), early)
    assert plan.early_walks <= sum(type(item) is int for item in before) < 2 * plan.early_walks


def test_a_scenario_that_is_run_again_gives_a_sign_of_life_at_every_step():
    heard = []

    class Listening(Watch):
        def step(self, step):
            heard.append("step")

        def beat(self):
            heard.append("beat")

    sut = SystemUnderTest.of(InProcess(load_target("reference")), "loop", Listening())
    outcome = play(sut, Scenario(loop_trace.Setup(((1, 1, 1),)), ()))
    assert heard == ["step"] * outcome.steps_run + ["beat"] * outcome.steps_run
