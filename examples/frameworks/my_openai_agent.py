"""harnesscheck verify examples/frameworks/my_openai_agent.py:target"""

from agents import Agent, RunConfig

from harnesscheck.frameworks.openai_agents import target_for

RUN_CONFIG = RunConfig(tool_not_found_behavior="return_error_to_model")


def build_agent(model, tools):  # your own function, as it runs in production
    return Agent("billing", instructions="You settle invoices.", model=model, tools=tools)


target = target_for(lambda model, tools, setup: build_agent(model, tools), run_config=RUN_CONFIG)
