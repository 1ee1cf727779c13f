"""harnesscheck verify examples/frameworks/my_langchain_agent.py:target"""

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.graph.state import CompiledStateGraph

from harnesscheck.frameworks.langchain import target_for


# Your own function, as it runs in production.
def build_agent(model: BaseChatModel, tools: list[BaseTool]) -> CompiledStateGraph:
    return create_agent(model, tools, middleware=[ToolRetryMiddleware(max_retries=2)])


target = target_for(lambda model, tools, setup: build_agent(model, tools))
