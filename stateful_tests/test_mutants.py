"""Every rule can fail, and a defect is blamed only under the rules that it breaks."""

from contextlib import contextmanager
from itertools import chain, takewhile
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_spec import PARTS, RULES, VERSION
from harnesscheck._cli.replay import sorted_out
from harnesscheck._isolation.pool import Here
from harnesscheck._search.replay import Replay
from harnesscheck._search.run import Run, SystemUnderTest
from harnesscheck._search.units import Enumeration, Fixed, Walks
from harnesscheck._targets.in_process import InProcess
from harnesscheck._verify import part_search
from harnesscheck._verify.report import Report, Verdict, exit_status
from harnesscheck._verify.settings import Settings
from stateful_tests.suite import check, mutants_of, violated

MUTANTS = [
    pytest.param(part, mutant, id=f"{part}-{mutant.name}")
    for part in PARTS
    for mutant in mutants_of(part)
]
WITH_MONITORS = [
    case.values
    for case in MUTANTS
    if any(RULES[rule].invariant for rule in (case.values[1].rule, *case.values[1].also))
]


def test_every_rule_has_a_mutant():
    assert {mutant.rule for part in PARTS for mutant in mutants_of(part)} == set(RULES)


@pytest.mark.slow
@pytest.mark.parametrize(("part", "mutant"), MUTANTS)
def test_a_mutant_is_caught_under_its_rule_and_no_unlisted_one(part, mutant):
    with recorded_failures() as failed:
        report = check_until_caught(mutant, part)
    blamed = set(violated(report))
    assert mutant.rule in blamed
    assert blamed <= {mutant.rule, *mutant.also}
    assert_nothing_is_excused(mutant, report, failed)


@settings(derandomize=True, database=None, deadline=None, max_examples=15)
@given(st.sampled_from(WITH_MONITORS), st.integers(0, 2**20))
def test_whenever_a_monitor_fires_the_run_exits_1(case, seed):
    part, mutant = case

    def a_few_walks(part, offer, plan, seed, fixed):
        return [[Walks(part.name, seed, range(25), plan.moves)]]

    with recorded_failures() as failed, mock.patch.object(part_search, "waves", a_few_walks):
        report = check(mutant.target, part, seed=seed)
    assert_nothing_is_excused(mutant, report, failed)


def test_harm_that_only_a_control_meets_is_a_violation():
    (mutant,) = (m for m in mutants_of("agent") if m.name == "hook_error_retries_the_call")
    with mock.patch.object(part_search, "waves", lambda *_: [[]]):
        assert "agent.at-most-once" in violated(check(mutant.target, "agent"))


@pytest.mark.slow
def test_a_stack_overflow_is_not_shrunk_so_far_that_a_shallower_caller_misses_it():
    (mutant,) = (m for m in mutants_of("loop") if m.name == "recurses")

    def from_deep_down(frames):
        if frames:
            return from_deep_down(frames - 1)
        with mock.patch.object(part_search, "waves", only_the_long_plan):
            return violated(check(mutant.target, "loop"))["loop.long-plans"]

    def only_the_long_plan(part, offer, *_):
        return [[Fixed(part.name, (part.cases(offer)["long plan"],))]]

    replay = Replay("loop", from_deep_down(100).scenario)
    assert (
        "loop.long-plans" in replay(SystemUnderTest.of(InProcess(mutant.target), "loop")).failures
    )


def check_until_caught(mutant, part):
    """The cases, schedules and walks of `quick`, and then its dearer units for as long as needed.

    `make mutants` runs the whole search on every mutant.
    """
    search = part_search.PartSearch(Here(InProcess(mutant.target)), part, Settings(effort="quick"))
    units = [unit for wave in search.waves for unit in wave]
    always = [unit for unit in units if type(unit) in (Fixed, Enumeration, Walks)]
    rest = ([unit] for unit in units if type(unit) not in (Fixed, Enumeration, Walks))
    search.waves = chain(
        [always], takewhile(lambda wave: not search.evidence.counterexample(mutant.rule), rest)
    )
    search.control()
    search.run(str)
    return search.report()


@contextmanager
def recorded_failures():
    """Every rule that fails in any run, before any tallying, and whether a monitor saw it."""
    failed, finish = {}, Run.finish

    def recording(run):
        outcome = finish(run)
        failed.update(
            {finding.rule: False for finding in outcome.findings if finding.rule not in failed}
        )
        failed.update(dict.fromkeys(run.breaches, True))
        return outcome

    with mock.patch.object(Run, "finish", recording):
        yield failed


def assert_nothing_is_excused(mutant, report, failed):
    verdicts = {result.rule.id: result.verdict for result in report.rules}
    assert [rule for rule in failed if verdicts[rule] is Verdict.HOLDS] == []
    if fired := [rule for rule in failed if failed[rule]]:
        assert {verdicts[rule] for rule in fired} == {Verdict.VIOLATED}
        assert exit_status(Report("test", VERSION, 0, "quick", (report,)), strict=False) == 1
    sut = SystemUnderTest.of(InProcess(mutant.target), report.name)
    for rule, found in violated(report).items():
        in_replay, _ = sorted_out(Replay(report.name, found.scenario)(sut), RULES, rule)
        assert rule in in_replay and in_replay.keys() <= violated(report).keys()
