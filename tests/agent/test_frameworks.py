"""The built-in targets, on the pinned versions, against their expected verdicts."""

import importlib.util
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from harness_spec.agent._trace import AttemptStarted
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.loader import load_target
from harnesscheck._verify.report import Verdict
from harnesscheck.agent._part import PART
from scripts.scoreboard import findings
from stateful_tests.suite import check, violated

ROOT = Path(__file__).parents[2]

LANGGRAPH = {
    "at-most-once",
    "bad-call-survived",
    "duplicate-id-runs-once",
    "finished-work-never-reruns",
    "one-result-per-call",
    "restart-never-reruns",
}
RETRIES = {"unsafe-timeout-never-retries", "only-safe-errors-retry"}
OPENAI = {"bad-call-survived", "reused-id-still-runs"}
LIMITS = {"limits-hold", "spent-limit-ends"}
INTERRUPTED = {"at-most-once", "restart-never-reruns", "results-survive"}
VIOLATED = {
    "langchain": {*LANGGRAPH, *LIMITS},
    "langchain:retry": {*LANGGRAPH, *RETRIES, *LIMITS},
    "langchain:hardened": {*INTERRUPTED, "spent-limit-ends", "bad-call-survived"},
    "langgraph": LANGGRAPH,
    "langgraph:retry": {*LANGGRAPH, *RETRIES, "cancel-stops-tools"},
    "langgraph:hardened": {*INTERRUPTED, "bad-call-survived"},
    "pydantic-ai": {"limits-hold"},
    "pydantic-ai:hardened": set(),
    "openai-agents": OPENAI,
    "openai-agents:retry": {*OPENAI, "unsafe-timeout-never-retries", "at-most-once"},
    "openai-agents:hardened": {"reused-id-still-runs"},
}
EXAMPLES = {
    "my_langchain_agent.py": ("langchain", "unsafe-timeout-never-retries"),
    "my_langgraph_agent.py": ("langgraph", "finished-work-never-reruns"),
    "my_pydantic_ai_agent.py": ("pydantic-ai", "limits-hold"),
    "my_openai_agent.py": ("openai-agents", "reused-id-still-runs"),
}


def require(name):
    framework = name.partition(":")[0]
    module = {"openai-agents": "agents"}.get(framework, framework.replace("-", "_"))
    if importlib.util.find_spec(module) is None:
        pytest.skip(f"the extra {framework} is not installed")


def built_in(name):
    require(name)
    return load_target(name)


def names(report):
    return {rule.removeprefix("agent.") for rule in violated(report)}


@pytest.mark.slow
@pytest.mark.parametrize("name", VIOLATED)
def test_a_built_in_target_gets_its_expected_verdicts(name):
    report = check(built_in(name), "agent")
    assert names(report) == VIOLATED[name]
    assert not report.lost
    assert all(rule.behind for rule in report.rules if rule.verdict is Verdict.INCONCLUSIVE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "case", "payments"),
    [
        ("langgraph:retry", "a payment beside a read that fails twice", 3),
        ("langgraph:hardened", "a payment beside a read that fails twice", 1),
        ("langchain", "a call limit across approvals", 3),
        ("langchain:hardened", "a call limit across approvals", 1),
        ("langchain", "one call twice in a batch", 2),
        ("pydantic-ai", "a call limit across approvals", 3),
        ("pydantic-ai:hardened", "a call limit across approvals", 1),
        ("pydantic-ai", "a timed-out call counts", 2),
    ],
)
def test_a_known_fault_makes_its_known_number_of_payments(name, case, payments):
    sut = SystemUnderTest.of(InProcess(built_in(name)), "agent")
    facts = play(sut, PART.cases(sut.offer)[case]).facts
    assert sum(isinstance(f, AttemptStarted) and f.tool != "read" for f in facts) == payments


@pytest.mark.slow
def test_the_search_alone_finds_that_a_node_retry_repeats_a_finished_payment():
    retry_alone = replace(built_in("langgraph:retry"), features={"retry"})
    rule = "agent.finished-work-never-reruns"
    report = check(retry_alone, "agent", effort="normal", fixed_cases=False, rules=(rule,))
    assert any("transient" in line.text for line in violated(report)[rule].timeline.lines)


@pytest.mark.slow
@pytest.mark.parametrize("file", EXAMPLES)
def test_an_example_verifies_its_users_own_configuration(file):
    framework, rule = EXAMPLES[file]
    require(framework)
    target = load_target(f"{ROOT / 'examples/frameworks' / file}:target")
    assert names(check(target, "agent", rules=(f"agent.{rule}",))) == {rule}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["langchain", "langgraph", "pydantic-ai", "openai-agents"])
def test_plain_scripts_confirm_the_findings_on_the_real_clock(name):
    require(name)
    script = ROOT / f"scripts/confirm/on_{name.replace('-', '_')}.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_scoreboards_findings_explain_exactly_the_expected_violations():
    assert findings.mismatches(VIOLATED, findings.about_profiles()) == []


def test_the_manual_shows_the_langchain_example_as_it_is():
    example = (ROOT / "examples/frameworks/my_langchain_agent.py").read_text(encoding="utf-8")
    manual = (ROOT / "docs/frameworks.md").read_text(encoding="utf-8")
    assert example.partition("\n\n")[2] in manual
