"""A store that forgets is found, and its size with it."""

import pytest

from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._search.shrink import Shrink
from harnesscheck._search.tally import Charge
from harnesscheck._targets.in_process import InProcess
from stateful_tests.suite import mutants_of


def shrunk(part, name, size):
    mutant = next(mutant for mutant in mutants_of(part) if mutant.name == name)
    sut = SystemUnderTest.of(InProcess(mutant.target), part)
    for scenario in sut.part.at_scale(sut.offer, size):
        for finding in play(sut, scenario).findings:
            if finding.rule == mutant.rule:
                found = Shrink(part, Charge.of(finding), (scenario,))(sut).counterexample
                assert len(found.timeline.lines) <= 60
                return sut.part.size(found.scenario)
    return None


def test_a_cache_of_128_keys_forgets_the_first_after_128_more():
    assert shrunk("dispatch", "keeps_only_the_newest_keys", 150) == 128


def test_the_default_thread_pool_holds_up_the_33rd_blocking_handler():
    assert shrunk("dispatch", "blocks_in_the_default_pool", 8) == 33


@pytest.mark.slow
@pytest.mark.parametrize(
    ("part", "name"), [("gate", "keeps_a_thousand_rows"), ("task", "forgets_ids_between_chunks")]
)
def test_a_store_of_a_thousand_fails_at_a_thousand_and_one(part, name):
    assert shrunk(part, name, 1100) == 1001
