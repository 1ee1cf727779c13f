"""harnesscheck verify examples/frameworks/my_pydantic_ai_agent.py:target"""

from pydantic_ai import Agent

from harnesscheck.frameworks.pydantic_ai import target_for


def build_agent(model, tools):  # your own function, as it runs in production
    return Agent(model, tools=tools, instructions="You settle invoices.", retries=3)


target = target_for(lambda model, tools, setup: build_agent(model, tools))
