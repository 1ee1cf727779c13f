"""Keys in a store: across a restart, and across two dispatchers."""

import asyncio
import json
import time

import pytest

from harnesscheck import Target
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._search.units import Fixed, Walks
from harnesscheck._targets.in_process import InProcess
from harnesscheck.dispatch import _reference
from harnesscheck.dispatch._durable import durable_cases
from stateful_tests.dispatch.sound import Sound
from tests.adoption.support import assert_the_wall_clock_runs
from tests.wire.support import serving
from tests.wire.test_same_verdicts import remote

RULE = "dispatch.at-most-once"
REFERENCE = Target(dispatch=_reference.adapter, features={*_reference.FEATURES, "durable-keys"})
FORGETFUL = Sound.target("durable-keys")


class FileKeys(Sound):
    """A charge's key is a file, made before the charge runs. A repeat is refused."""

    async def dispatch(self, call):
        if self.setup.store is None or call.key is None:
            return await super().dispatch(call)
        self.file = self.setup.store / json.dumps(call.key).encode().hex()
        return await self.once(call) if await self.claim() else self.error("internal")

    async def claim(self):
        free = self.is_free()
        self.write()
        return free

    def is_free(self):
        return not self.file.exists()

    def write(self):
        self.file.write_text(str(time.time()))

    async def once(self, call):
        return await super().dispatch(call)


class WritesTheKeyInAFinally(FileKeys):
    async def claim(self):
        return self.is_free()

    async def once(self, call):
        try:
            return await super().once(call)
        finally:
            self.write()


class ChecksAndThenSets(FileKeys):
    async def claim(self):
        free = self.is_free()
        await asyncio.sleep(0)
        self.write()
        return free


class TakesOverAfterALease(FileKeys):
    def is_free(self):
        return super().is_free() or time.time() - float(self.file.read_text()) > 10


def failing_cases(target):
    sut = SystemUnderTest.of(InProcess(target), "dispatch")
    outcomes = {name: play(sut, case) for name, case in durable_cases(sut.offer).items()}
    assert all(outcome.exercised[RULE] for name, outcome in outcomes.items() if "turns" not in name)
    return {name: outcome for name, outcome in outcomes.items() if outcome.findings}


@pytest.mark.parametrize(
    "target", [pytest.param(REFERENCE, marks=pytest.mark.slow), FileKeys.target("durable-keys")]
)
def test_a_sound_store_charges_once(target):
    assert failing_cases(target) == {}
    assert_the_wall_clock_runs()


@pytest.mark.parametrize(
    ("faulty", "case"),
    [
        (Sound, "a charge has returned, and is repeated after a restart"),
        (Sound, "a charge is running, and is repeated at another dispatcher"),
        (WritesTheKeyInAFinally, "a charge is running, and is repeated after a restart"),
        (ChecksAndThenSets, "one key reaches two dispatchers 0 turns apart"),
        (TakesOverAfterALease, "a charge is running, and is repeated long after a restart"),
    ],
)
def test_a_faulty_store_charges_twice(faulty, case):
    sut = SystemUnderTest.of(InProcess(faulty.target("durable-keys")), "dispatch")
    outcome = play(sut, durable_cases(sut.offer)[case])
    (finding,) = outcome.findings
    assert (finding.rule, "store" in finding.fix) == (RULE, True)
    told = " ".join(line.text for line in outcome.timeline(sut.part).lines)
    assert ("the process dies" if "restart" in case else "the second dispatcher") in told


def test_a_restart_gives_the_same_facts_over_the_wire():
    local = SystemUnderTest.of(InProcess(FORGETFUL), "dispatch")
    case = durable_cases(local.offer)[
        "a charge is running, and is repeated at both dispatchers after a restart"
    ]
    with remote(serving("stateful_tests.dispatch.test_durable_keys:FORGETFUL")) as served:
        outcome = play(SystemUnderTest.of(served, "dispatch"), case)
    assert outcome.facts == play(local, case).facts
    assert [finding.rule for finding in outcome.findings] == [RULE]


def test_a_target_without_the_feature_meets_no_such_scenario():
    sut = SystemUnderTest.of(InProcess(Sound.target()), "dispatch")
    assert not Fixed("dispatch", tuple(durable_cases(sut.offer).values()))(sut).scenarios


@pytest.mark.slow
def test_the_reference_holds_in_walks_with_restarts():
    sut = SystemUnderTest.of(InProcess(REFERENCE), "dispatch")
    tally = Walks("dispatch", 0, range(100), 14)(sut)
    assert (tally.failing, tally.lost) == ({}, [])
