"""harnesscheck verify examples/frameworks/my_langgraph_agent.py:target"""

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import RetryPolicy

from harnesscheck.frameworks.langgraph import target_for


# Your own function, as it runs in production.
def build_graph(model: BaseChatModel, tools: list[BaseTool]) -> CompiledStateGraph:
    def ask(state: MessagesState) -> MessagesState:
        return {"messages": [model.bind_tools(tools).invoke(state["messages"])]}

    graph = StateGraph(MessagesState).add_node("model", ask)
    graph.add_node("tools", ToolNode(tools), retry_policy=RetryPolicy())
    graph.add_edge(START, "model").add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition).compile()


target = target_for(lambda model, tools, setup: build_graph(model, tools))
