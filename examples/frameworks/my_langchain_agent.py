"""harnesscheck verify examples/frameworks/my_langchain_agent.py:target"""

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware

from harnesscheck.frameworks.langchain import target_for


def build_agent(model, tools):  # your own function, as it runs in production
    return create_agent(model, tools, middleware=[ToolRetryMiddleware(max_retries=2)])


target = target_for(lambda model, tools, setup: build_agent(model, tools))
