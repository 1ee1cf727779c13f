"""harnesscheck verify examples/frameworks/my_pydantic_ai_agent.py:target"""

from pydantic_ai import Agent, DeferredToolRequests, Tool, UsageLimits
from pydantic_ai.models import Model

from harnesscheck.frameworks.pydantic_ai import target_for

LIMITS = UsageLimits(tool_calls_limit=2)


# Your own function, as it runs in production.
def build_agent(model: Model, tools: list[Tool]) -> Agent:
    return Agent(model, tools=tools, output_type=[str, DeferredToolRequests])


target = target_for(lambda model, tools, setup: build_agent(model, tools), usage_limits=LIMITS)
