"""The wider port over the wire: the same verdicts, and nothing new for a program of spec 1.0."""

import json
import random
import shlex
import sys
from dataclasses import replace

import pytest

from harness_spec._codec import encode
from harnesscheck._core.part import Offer
from harnesscheck._search.run import SystemUnderTest, drive, play
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.wire.remote import Remote
from harnesscheck.agent._part import PART
from stateful_tests.agent import eager, wide
from tests.wire.support import ROOT

served = replace(wide.hasty, features={*wide.hasty.features, "extended-steps"})

OLD_STEPS = {
    "prompt": set(),
    "reply": {"calls"},
    "finish": {"ref", "outcome"},
    "decide": {"ref", "approved", "amount"},
    "advance": {"ms"},
    "cancel": set(),
    "resume": {"extra"},
    "restart": set(),
}


@pytest.mark.slow
def test_the_sweep_gives_the_same_facts_over_the_wire(monkeypatch):
    monkeypatch.chdir(ROOT)
    command = shlex.join([sys.executable, "-m", "harnesscheck.serve", f"{__name__}:served"])
    here = SystemUnderTest.of(InProcess(served), "agent")
    with Remote(command, timeout=60) as remote:
        there = SystemUnderTest.of(remote, "agent")
        for scenario in PART.sweep(there.offer):
            assert encode(play(there, scenario).facts) == encode(play(here, scenario).facts)


class Listening:
    def __init__(self):
        self.setups, self.steps = [], []

    def begin(self, setup):
        self.setups.append(encode(setup))

    def step(self, step):
        self.steps.append(encode(step))

    def end(self):
        pass


def test_a_program_of_the_first_release_is_sent_nothing_that_it_does_not_know():
    offer, heard = Offer(frozenset(eager.Eager.features)), Listening()
    sut = SystemUnderTest(InProcess(eager.target), PART, offer, heard)
    for scenario in (*PART.cases(offer).values(), *PART.sweep(offer), *PART.at_scale(offer, 6)):
        play(sut, scenario)
    for seed in range(60):
        rng = random.Random(seed)

        def walk(run, rng=rng):
            for move in rng.sample(sorted(run.generator.moves()), 6):
                run.move(move, rng.choice)

        drive(sut, PART.pick_setup(offer, rng.choice), walk)
    assert {step["type"] for step in heard.steps} == set(OLD_STEPS)
    assert all(set(step) - {"type"} == OLD_STEPS[step["type"]] for step in heard.steps)
    outcomes = {step.get("outcome", "ok") for step in heard.steps}
    assert outcomes == {"ok", "long", "transient", "timeout", "crash"}
    assert not any(word in json.dumps(heard.setups) for word in ("delegate", "slow", "denied"))
