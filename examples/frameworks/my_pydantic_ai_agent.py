"""harnesscheck verify examples/frameworks/my_pydantic_ai_agent.py:target"""

from pydantic_ai import Agent, Tool
from pydantic_ai.models import Model

from harnesscheck.frameworks.pydantic_ai import target_for


# Your own function, as it runs in production.
def build_agent(model: Model, tools: list[Tool]) -> Agent:
    return Agent(model, tools=tools, instructions="You settle invoices.", retries=3)


target = target_for(lambda model, tools, setup: build_agent(model, tools))
