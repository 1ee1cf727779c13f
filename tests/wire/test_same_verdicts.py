"""The wire changes no verdict."""

from functools import partial

import pytest

from harness_spec import PARTS
from harnesscheck._isolation.pool import Here
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.reference import target as reference
from harnesscheck._targets.wire.remote import Remote
from harnesscheck._verify.settings import Settings
from harnesscheck._verify.verify import verify
from stateful_tests.suite import mutants_of, not_holding, violated
from tests.wire import targets
from tests.wire.support import ROOT, serving

remote = partial(Remote, timeout=120)


@pytest.fixture(scope="module")
def served_reference():
    with remote(serving("reference")) as subject:
        yield subject


def report_on(subject, part):
    """The fixed cases, and a quarter of the quick search."""
    return verify(Here(subject), "test", Settings((part,), effort="quick", shard=(0, 4))).parts[0]


def test_the_handshake_carries_every_part_and_feature(served_reference):
    assert served_reference.offers == InProcess(reference, served=True).offers


@pytest.mark.parametrize("part", PARTS)
def test_short_fixed_cases_give_the_same_facts(served_reference, part):
    here, there = (
        SystemUnderTest.of(InProcess(reference, served=True), part),
        SystemUnderTest.of(served_reference, part),
    )
    cases = [case for case in here.part.cases(here.offer).values() if here.suits(case)]
    for case in sorted(cases, key=lambda case: len(repr(case)))[:8]:
        assert list(play(there, case).facts) == list(play(here, case).facts)


@pytest.mark.slow
@pytest.mark.parametrize("part", PARTS)
def test_the_reference_gets_the_same_report(served_reference, part):
    report = report_on(served_reference, part)
    lacking = {r.rule.id for r in report.rules if not r.rule.applies_to(report.offer.features)}
    assert not_holding(report).keys() == lacking
    assert report == report_on(InProcess(reference, served=True), part)


@pytest.mark.slow
@pytest.mark.parametrize("part", PARTS)
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_mutant_gets_the_same_verdicts_and_counterexamples(part, share, monkeypatch):
    number = int(share * len(mutants_of(part)))
    mutant = mutants_of(part)[number]
    monkeypatch.chdir(ROOT)
    with remote(serving(f"tests.wire.targets:{part}__{number}")) as subject:
        report = report_on(subject, part)
    here = report_on(InProcess(mutant.target, served=True), part)
    assert mutant.rule in violated(report)
    assert [r.verdict for r in report.rules] == [r.verdict for r in here.rules]
    assert violated(report)[mutant.rule].scenario == violated(here)[mutant.rule].scenario


def test_a_target_on_the_real_clock_says_so_and_is_judged(monkeypatch):
    monkeypatch.chdir(ROOT)
    with remote(serving("tests.wire.targets:real_clock")) as subject:
        assert subject.offers == InProcess(targets.real_clock, served=True).offers
        sut = SystemUnderTest.of(subject, "task")
        outcome = play(sut, min(sut.part.cases(sut.offer).values(), key=lambda c: len(c.steps)))
    assert outcome.exercised
    assert not outcome.findings
