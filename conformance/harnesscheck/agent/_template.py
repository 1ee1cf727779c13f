"""A harnesscheck adapter for a whole agent.

As it stands it adapts the reference harness, so it passes. Put yours in at each YOUR CODE.
Only translate: an adapter that validates or retries for your agent hides its faults.

(how to run it)
"""

import json
from collections.abc import Iterator

import harness_impl as mine  # YOUR CODE: import your agent instead
from harness_spec import Json
from harnesscheck import Target
from harnesscheck.agent import Agent, Call, Result, Setup


def adapter(setup: Setup) -> Agent:
    """Called afresh for every scenario, so keep no state outside it. It may be async."""

    async def model(request: mine.PlanRequest) -> list[mine.Step]:
        # YOUR CODE: ask `setup.model` where you would ask an LLM. No calls is a final answer.
        reply = await setup.model(list(history(request)))
        calls = [mine.Call(call.tool, parsed(call.arguments), ref=call.id) for call in reply]
        return [mine.Step(calls)] if calls else []

    # YOUR CODE: register the suite's tools. If you read signatures, take `tool.function`.
    tools = [
        mine.Tool(tool.name, tool.handler, tool.schema, idempotent=tool.idempotent)
        for tool in setup.tools
    ]
    # YOUR CODE: pass on the setting of each feature that you declare. None is "not set".
    usual = mine.Policy()
    policy = mine.Policy(
        limits=mine.Limits(
            tool_calls=setup.limits.tool_calls, model_requests=setup.limits.model_requests
        ),
        timeout=setup.timeout or usual.timeout,
        max_attempts=setup.max_attempts or usual.max_attempts,
        concurrency=setup.concurrency or usual.concurrency,
    )

    async def run(prompt: str) -> None:
        # YOUR CODE: send one user message, and return when the agent is done.
        await mine.Harness(model, tools, policy).run(prompt)

    return Agent(run=run)


def history(request: mine.PlanRequest) -> Iterator[Call | Result]:
    # YOUR CODE: the calls and results in the messages that your agent sends to the model.
    for past in request.history:
        for step in past.plan.steps:
            yield from (Call(c.ref, c.tool, json.dumps(c.arguments)) for c in step.calls)
        for outcome in past.outcomes:
            yield Result(outcome.call.ref, outcome.message or str(outcome.value))


def parsed(arguments: str) -> Json:
    """A model's arguments may be broken. Pass them on as they are, for the agent to refuse."""
    try:
        value: Json = json.loads(arguments)
    except ValueError:
        return arguments
    return value


# YOUR CODE: declare only what you have. Rules that need anything else are `unsupported`.
#   (the features)
target = Target(
    agent=adapter,
    features={"timeout", "retry", "limits", "concurrency", "cancel"},
    transient=mine.TransientError,  # YOUR CODE: what a handler raises to ask for a retry
)
