"""harnesscheck verify examples/frameworks/my_openai_agent.py:target"""

from agents import Agent, FunctionTool, Model, RunConfig

from harnesscheck.frameworks.openai_agents import target_for

RUN_CONFIG = RunConfig(tool_not_found_behavior="return_error_to_model")


# Your own function, as it runs in production.
def build_agent(model: Model, tools: list[FunctionTool]) -> Agent:
    return Agent("billing", instructions="You settle invoices.", model=model, tools=[*tools])


target = target_for(lambda model, tools, setup: build_agent(model, tools), run_config=RUN_CONFIG)
