"""Each framework's `:guarded` profile pays at most once, and it is the guard that sees to it."""

from dataclasses import replace

import pytest

from harness_impl.guard._once import Once
from harness_spec._internal.agent import Decide, Rebuild, Restart
from harnesscheck._reporting.violations import fix_of
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess
from harnesscheck._verify.report import Verdict
from stateful_tests.suite import check
from tests.agent.test_frameworks import built_in

pytestmark = pytest.mark.slow

RULE = "agent.at-most-once"
PROFILES = [
    f"{name}:guarded" for name in ("langchain", "langgraph", "pydantic-ai", "openai-agents")
]


@pytest.mark.parametrize("name", PROFILES)
def test_a_guarded_profile_pays_at_most_once(name):
    report = check(built_in(name), "agent", rules=(RULE,))
    assert "restore" in report.offer.features and not report.lost
    assert report.rules[0].verdict is Verdict.HOLDS


@pytest.mark.parametrize("name", PROFILES)
def test_without_its_guard_it_pays_twice_after_a_restart_and_the_fix_names_the_guard(
    name, monkeypatch
):
    monkeypatch.setattr(Once, "run", lambda self, tool, arguments, key, work: work())
    sut = SystemUnderTest.of(InProcess(built_in(name)), "agent")
    cases = list(filter(sut.suits, sut.part.cases(sut.offer).values()))
    restarts = [  # right after an approval, which is the only moment that one SDK saves
        replace(case, steps=(*case.steps[: at + 1], Restart()))
        for case in cases
        for at, step in enumerate(case.steps)
        if isinstance(step, Decide) and step.approved
    ]
    restarts += [c for c in cases if any(isinstance(s, Restart | Rebuild) for s in c.steps)]
    found = next(f for case in restarts for f in play(sut, case).findings if f.rule == RULE)
    assert "harness_impl.guard.Guard" in fix_of(found)
