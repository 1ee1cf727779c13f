"""harnesscheck verify examples/frameworks/my_langchain_agent.py:target"""

from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.tools import tool

from harnesscheck.frameworks.langchain import target_for


@tool
def refund_order(order_id: str, cents: int) -> str:
    """Refund an order."""
    raise NotImplementedError("your payment code, which the suite never runs")


def build_agent(model, tools):  # as in production
    return create_agent(model, tools, middleware=[ToolRetryMiddleware(tools=["refund_order"])])


examples = [{"order_id": "A-17", "cents": 1250}, {"order_id": "B-2", "cents": 990}]
target = target_for(
    lambda model, tools, setup: build_agent(model, tools),
    tools={"refund_order": {"tool": refund_order, "idempotent": False, "examples": examples}},
)
