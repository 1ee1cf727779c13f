"""The world, the fixed cases against literal values, and the adapter's own faults."""

import asyncio
import json
import re
import time
from dataclasses import replace
from pathlib import Path

import pytest

from harness_spec._codec import decode, encode
from harness_spec.agent import _trace as t
from harnesscheck import Target
from harnesscheck._core.errors import AdapterError
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess
from harnesscheck.agent import Agent, Limits, Result
from harnesscheck.agent._kit import PLAIN, call, case, reply
from harnesscheck.agent._part import PART
from stateful_tests.agent.eager import Eager
from stateful_tests.agent.eager import target as eager
from stateful_tests.suite import check, not_holding, violated

SUT = SystemUnderTest.of(InProcess(eager), "agent")
CASES = PART.cases(SUT.offer)


@pytest.mark.parametrize(
    ("name", "refs_run", "requests"),
    [
        ("a payment beside an approval", [1, 2], 2),
        ("a call is rejected", [], 2),
        ("a hook edits past the guard", [], 2),
        ("a batch of 3 under a limit of 2", [1, 2], 1),
        ("a bare resume", [1], 2),
        ("one model request, whose reply calls a tool", [1], 1),
        ("cut-off arguments", [], 2),
        ("two turns use one id", [1, 2], 3),
        ("a payment beside a read that fails twice", [1, 2, 2, 2], 2),
        ("a restart mid-batch", [1, 2], 2),
    ],
)
def test_a_fixed_case_gives_its_right_value(name, refs_run, requests):
    facts = play(SUT, CASES[name]).facts
    assert [f.arguments["ref"] for f in facts if isinstance(f, t.AttemptStarted)] == refs_run
    assert sum(isinstance(f, t.ModelAsked) for f in facts) == requests


def test_set_ups_steps_and_facts_survive_json():
    def round_trip(shape, value):
        return encode(decode(shape, json.loads(json.dumps(encode(value))))) == encode(value)

    for scenario in CASES.values():
        assert round_trip(t.Setup, scenario.setup)
        assert all(round_trip(t.Step, step) for step in scenario.steps)
        assert all(round_trip(t.Fact, fact) for fact in play(SUT, scenario).facts)


def test_time_goes_on_across_a_restart():
    scenario = replace(CASES["a restart mid-batch"], steps=(t.Prompt(), t.Advance(50), t.Restart()))
    starts = [f.at_ms for f in play(SUT, scenario).facts if isinstance(f, t.RunStarted)]
    assert starts == [0, 50]


def test_every_agent_that_was_built_is_closed_once():
    closed = []
    target = replace(eager, agent=lambda s: replace(eager.agent(s), close=lambda: closed.append(1)))
    play(SystemUnderTest.of(InProcess(target), "agent"), CASES["a restart mid-batch"])
    assert closed == [1, 1]


def dropping(**dropped):
    return replace(eager, agent=lambda setup: eager.agent(replace(setup, **dropped)))


@pytest.mark.parametrize(
    ("feature", "dropped", "rule"),
    [
        ("deny", {"guard": None}, "runs-only-if-allowed"),
        ("call-limit", {"limits": Limits()}, "limits-hold"),
        ("concurrency", {"concurrency": None}, "concurrency-bounded"),
        ("output-cap", {"output_cap": None}, "output-capped"),
        ("restore", {"checkpoint": None}, "effects-stay-visible"),
    ],
)
@pytest.mark.slow
def test_a_dropped_setting_that_does_harm_is_a_violation_with_a_hint(feature, dropped, rule):
    target = replace(dropping(**dropped), features={f"agent.{feature}"})
    found = violated(check(target, "agent", rules=(f"agent.{rule}",)))[f"agent.{rule}"].finding
    assert f"{feature!r} has no effect" in found.fix
    assert "the adapter dropped would look the same" in found.fix


@pytest.mark.parametrize(
    ("feature", "dropped", "rule"),
    [
        ("hook-edit", {"before_call": None}, "edited-call-rechecked"),
        ("after-hook", {"after_call": None}, "finished-work-never-reruns"),
        ("timeout", {"timeout": None}, "unsafe-timeout-never-retries"),
        ("retry", {"max_attempts": 1}, "only-safe-errors-retry"),
    ],
)
@pytest.mark.slow
def test_a_rule_that_rests_on_a_dropped_setting_is_not_said_to_hold(feature, dropped, rule):
    target = replace(dropping(**dropped), features={f"agent.{feature}"})
    ((verdict, reason),) = not_holding(check(target, "agent", rules=(f"agent.{rule}",))).values()
    assert verdict.value == "inconclusive"
    assert f"{feature!r} has no effect" in reason


def test_tools_registered_without_their_approval_run_without_consent():
    def adapter(setup):
        tools = [replace(tool, needs_approval=False) for tool in setup.tools]
        return eager.agent(replace(setup, tools=tools))

    rule = "agent.runs-only-if-allowed"
    assert rule in violated(
        check(Target(agent=adapter, features={"approval"}), "agent", rules=(rule,))
    )


@pytest.mark.slow
def test_an_agent_rebuilt_from_nothing_on_resume_hides_its_payment():
    def adapter(setup):
        return Agent(run=Eager(setup).run, resume=Eager(setup).resume)

    target, rule = (
        Target(agent=adapter, features={"limits", "resume"}),
        "agent.effects-stay-visible",
    )
    assert rule in violated(check(target, "agent", rules=(rule,)))


def test_a_low_limit_of_the_agents_own_is_named_and_not_called_a_violation():
    target = Target(agent=lambda setup: eager.agent(replace(setup, limits=Limits(None, 4))))
    with pytest.raises(AdapterError, match=r"take it from setup\.limits"):
        check(target, "agent")


async def _fails(prompt):
    raise ImportError("no module named billing")


@pytest.mark.parametrize(
    ("adapter", "features", "complaint"),
    [
        (lambda setup: _fails, (), "must return harnesscheck.agent.Agent"),
        (lambda setup: Agent(run=str), (), "must be async; for a synchronous agent"),
        (
            lambda setup: Agent(run=lambda _: setup.blocking(setup.model)([])),
            (),
            "run the agent with asyncio.to_thread",
        ),
        (
            lambda setup: Agent(run=_fails),
            (),
            "raises ImportError: no module named billing, in _fails (test_port.py, line",
        ),
        (lambda setup: Agent(run=lambda _: asyncio.Event().wait()), (), "nothing more happens"),
        (lambda setup: Agent(run=lambda _: setup.model([{}])), (), "takes Calls and Results"),
        (lambda setup: Agent(run=Eager(setup).run), ("restore",), "needs Agent(checkpoint=...)"),
        (eager.agent, ("edit",), "'edit' needs approval too"),
    ],
)
def test_a_broken_adapter_is_told_what_is_wrong(adapter, features, complaint):
    with pytest.raises(AdapterError, match=re.escape(complaint)):
        check(Target(agent=adapter, features=features), "agent")


def test_the_manuals_adapter_runs_and_is_found_wanting_as_the_manual_says():
    manual = (Path(__file__).parents[2] / "docs/adapters/agent.md").read_text(encoding="utf-8")
    (sample,) = [s for s in re.findall(r"```python\n(.*?)```", manual, re.S) if "def adapter" in s]
    names = {}
    exec(sample, names)
    verdicts = not_holding(check(names["target"], "agent"))
    assert {rule for rule, (verdict, _) in verdicts.items() if verdict.value != "unsupported"} == {
        "agent.at-most-once",
        "agent.bad-call-never-runs",
        "agent.duplicate-id-runs-once",
    }


def test_the_manuals_synchronous_adapter_runs_on_virtual_time():
    class MyAgent:
        def __init__(self, ask, tools):
            self.ask, self.tools = ask, tools

        def run(self, prompt):
            (call,) = self.ask([])
            time.sleep(60)
            self.ask([call, Result(call.id, self.tools[call.tool](json.loads(call.arguments)))])

    manual = (Path(__file__).parents[2] / "docs/adapters/agent.md").read_text(encoding="utf-8")
    (sample,) = [s for s in re.findall(r"```python\n(.*?)```", manual, re.S) if "MyAgent" in s]
    names = {"MyAgent": MyAgent}
    exec(sample, names)
    sut = SystemUnderTest.of(InProcess(Target(agent=names["synchronous_adapter"])), "agent")
    outcome = play(sut, case(PLAIN, reply(call("pay", 1))))
    assert [f.at_ms for f in outcome.facts if isinstance(f, t.AttemptStarted)] == [60_000]
    assert not outcome.findings
