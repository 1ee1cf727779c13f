"""An agent of the OpenAI Agents SDK is judged as its owner built and runs it."""

import pytest

pytest.importorskip("agents")

from agents import Agent, RunConfig, ToolExecutionConfig, function_tool, handoff
from pydantic import BaseModel
from tenacity import retry, stop_after_attempt

from harness_spec._internal.agent import trace
from harnesscheck.frameworks.openai_agents import target_for
from tests.frameworks.support import TIMES_OUT, Checked

pytestmark = pytest.mark.slow


def agent(**options):
    return lambda model, tools, setup: Agent("billing", model=model, tools=tools, **options)


def test_its_own_max_turns_is_kept():
    outcome = Checked(target_for(agent(), max_turns=3)).play("a turn over its own limit")
    assert sum(isinstance(fact, trace.ModelAsked) for fact in outcome.facts) == 3
    assert outcome.findings == []


def test_its_own_concurrency_is_kept():
    config = RunConfig(tool_execution=ToolExecutionConfig(max_function_tool_concurrency=2))
    outcome = Checked(target_for(agent(), run_config=config)).play("a batch of 40")
    kinds = [type(fact) for fact in outcome.facts]
    assert kinds[: kinds.index(trace.AttemptEnded)].count(trace.AttemptStarted) == 2
    assert outcome.exercised["agent.concurrency-bounded"] and outcome.findings == []


def test_a_streamed_run_leaves_the_parser_to_a_program():
    class Summary(BaseModel):
        paid: int

    checked = Checked(target_for(agent(output_type=Summary), stream=True))
    assert "--run" in dict(checked.offer.unsupported)["agent.bad-call-never-runs"]
    facts = checked.play("a batch that finishes out of order").facts
    assert [fact.error for fact in facts if isinstance(fact, trace.RunEnded)] == [None]


def test_a_retry_decorator_on_the_users_own_tool_is_judged():
    @function_tool
    @retry(stop=stop_after_attempt(3))
    def refund_order(order_id: str) -> str:
        pytest.fail("the real effect ran")

    entry = {"tool": refund_order, "idempotent": False, "examples": [{"order_id": "A-17"}]}
    found = Checked(target_for(agent(), tools={"refund_order": entry})).findings(TIMES_OUT)
    assert found["at-most-once"].startswith("refund_order #1 ran again")


@pytest.mark.parametrize("wrapped", [lambda agent: agent, handoff])
def test_a_handoff_is_followed_to_the_tools_and_its_turn_is_not_charged(wrapped):
    def build(model, tools, setup):
        others = [Agent("chat", model=model), wrapped(agent()(model, tools, setup))]
        return Agent("triage", model=model, handoffs=others)

    outcome = Checked(target_for(build, max_turns=4)).play("a turn over its own limit")
    assert sum(isinstance(fact, trace.AttemptStarted) for fact in outcome.facts) == 3
    assert outcome.findings == []
