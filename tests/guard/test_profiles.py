"""Each framework's `:guarded` profile pays at most once, and it is the guard that sees to it."""

import importlib
from dataclasses import replace

import pytest

from harness_impl.guard import Guard
from harness_impl.guard._once import Once
from harness_spec._internal.agent import Decide, Rebuild, Restart, trace
from harnesscheck._reporting.violations import fix_of
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess
from harnesscheck._verify.report import Verdict
from harnesscheck.agent._kit import PLAIN, call, case, reply
from stateful_tests.suite import check
from tests.agent.test_frameworks import built_in, require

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
        replace(one, steps=(*one.steps[: at + 1], Restart()))
        for one in cases
        for at, step in enumerate(one.steps)
        if isinstance(step, Decide) and step.approved
    ]
    restarts += [c for c in cases if any(isinstance(s, Restart | Rebuild) for s in c.steps)]
    found = next(f for one in restarts for f in play(sut, one).findings if f.rule == RULE)
    assert "harness_impl.guard.Guard" in fix_of(found)


def guarded_target(framework, tools):
    """The user's own synchronous tool behind the guard, in an agent that is restarted."""
    module = importlib.import_module(f"harnesscheck.frameworks.{framework}")

    def refund_order(order_id: str) -> str:
        """Refund an order."""
        pytest.fail("the real effect ran")

    def guard(setup):
        return Guard(f"sqlite:///{setup.folder()}/keys.db")

    def on_langchain(model, tools, setup):
        from langchain.agents import create_agent
        from langgraph.checkpoint.memory import InMemorySaver

        return create_agent(model, guard(setup).langchain(tools), checkpointer=InMemorySaver())

    def on_pydantic_ai(model, tools, setup):
        from pydantic_ai import Agent

        return Agent(model, tools=tools, capabilities=[guard(setup).pydantic_ai()])

    def on_openai_agents(model, tools, setup):
        return agents.Agent("billing", model=model, tools=guard(setup).openai_agents(tools))

    if framework == "openai_agents":
        import agents

        refund_order = agents.function_tool(refund_order, needs_approval=True)
    build = {"langchain": on_langchain, "pydantic_ai": on_pydantic_ai}.get(
        framework, on_openai_agents
    )
    listed = {"refund_order": {**tools, "tool": refund_order}}
    return module.target_for(build, tools=listed, features={"restore"})


@pytest.mark.parametrize("guarded", [True, False])
@pytest.mark.parametrize("name", ["langchain", "pydantic-ai", "openai-agents"])
def test_a_synchronous_tool_behind_the_guard_survives_a_restart(name, guarded, monkeypatch):
    require(name)
    if not guarded:
        monkeypatch.setattr(Once, "run", lambda self, tool, arguments, key, work: work())
    key = "needs-approval" if name == "openai-agents" else "examples"  # it saves only at a review
    tools = {"idempotent": False, key: [{"order_id": "A-17"}]}
    target = guarded_target(name.replace("-", "_"), tools)
    sut = SystemUnderTest.of(InProcess(target), "agent")
    (setup,) = sut.offer.variant.fits(PLAIN)
    outcome = play(sut, case(setup, reply(call("pay", 1)), Decide(1, True), Restart()))
    attempts = sum(isinstance(fact, trace.AttemptStarted) for fact in outcome.facts)
    assert (attempts, any(f.rule == RULE for f in outcome.findings)) == (2 - guarded, not guarded)
