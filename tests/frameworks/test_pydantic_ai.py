"""A Pydantic AI agent is judged as its owner built and runs it."""

import pytest

pytest.importorskip("pydantic_ai")

from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, RunContext, Tool, UsageLimits

from harness_spec._internal.agent import trace
from harnesscheck.frameworks.pydantic_ai import target_for
from tests.frameworks.support import TIMES_OUT, Checked

pytestmark = pytest.mark.slow

APPROVALS = [str, DeferredToolRequests]


def agent(**options):
    return lambda model, tools, setup: Agent(model, tools=tools, **options)


def test_an_agent_that_sets_nothing_is_held_to_nothing():
    features = Checked(target_for(agent())).features
    assert features.isdisjoint({"limits", "call-limit", "request-limit", "timeout", "approval"})


@pytest.mark.parametrize("conversation", [False, True])
def test_only_a_conversation_keeps_the_count_across_approvals(conversation):
    limits = UsageLimits(tool_calls_limit=2)
    build = agent(output_type=APPROVALS)
    checked = Checked(target_for(build, usage_limits=limits, conversation=conversation))
    assert ("limits-hold" in checked.findings("approvals within its own limit")) != conversation
    assert checked.findings("a turn over its own limit") == {}


@pytest.mark.parametrize("stream", [False, True])
def test_its_output_type_validator_and_dependencies_are_kept(stream):
    class Summary(BaseModel):
        paid: int

    def build(model, tools, setup):
        built = Agent(model, tools=tools, output_type=Summary, deps_type=int)

        @built.output_validator
        def enough(context: RunContext[int], summary: Summary) -> Summary:
            if summary.paid != context.deps:
                raise ModelRetry("wrong sum")
            return summary

        return built

    checked = Checked(target_for(build, deps=7, answer={"paid": 7}, stream=stream))
    outcome = checked.play("a batch that finishes out of order")
    assert [f.error for f in outcome.facts if isinstance(f, trace.RunEnded)] == [None]
    assert ("streaming" in checked.features) == stream
    assert checked.findings("an amount cut short") == {}


@pytest.mark.parametrize("asks", [False, True])
def test_the_users_own_tool_keeps_its_settings(asks):
    async def refund_order(context: RunContext, order_id: str) -> str:
        pytest.fail("the real effect ran")

    entry = {
        "tool": Tool(refund_order, requires_approval=asks),
        "idempotent": False,
        "needs_approval": [{"order_id": "A-17"}],
    }
    checked = Checked(target_for(agent(output_type=APPROVALS), tools={"refund_order": entry}))
    assert ("refusal-never-runs" in checked.findings("a call is rejected", TIMES_OUT)) != asks
