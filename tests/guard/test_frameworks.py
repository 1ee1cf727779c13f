"""Each wrapper in its real framework. tests/agent verifies the `:guarded` profiles as well."""

import asyncio

import pytest

pytestmark = pytest.mark.slow

CALL = {"type": "tool_call", "id": "call_0", "name": "refund", "args": {"order": "A"}}


@pytest.mark.parametrize("how", ["invoke", "ainvoke"])
def test_a_langgraph_tool_keeps_its_injected_state_and_may_interrupt(guard, how):
    pytest.importorskip("langgraph")
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, ToolRuntime
    from langgraph.types import Command, interrupt

    runs = []

    def refund(order: str, runtime: ToolRuntime) -> str:
        """Refund an order."""
        interrupt("sure?")
        runs.append(runtime.config["configurable"]["thread_id"])
        return f"refunded {order}"

    def ask(thread):
        graph = StateGraph(MessagesState).add_node("tools", ToolNode(guard.langgraph([refund])))
        graph = graph.add_edge(START, "tools").compile(InMemorySaver())
        config = {"configurable": {"thread_id": thread}}
        for given in ({"messages": [AIMessage("", tool_calls=[CALL])]}, Command(resume=True)):
            state = getattr(graph, how)(given, config)
            state = asyncio.run(state) if how == "ainvoke" else state
        return state["messages"][-1].content

    assert [ask("one"), ask("one"), ask("two")] == ["refunded A"] * 3
    assert runs == ["one", "two"]


def test_langchain_is_told_of_an_unknown_outcome_and_the_users_tool_is_left_alone(guard):
    tools = pytest.importorskip("langchain_core.tools")
    runs = []

    @tools.tool
    async def refund(order: str) -> str:
        """Refund an order."""
        runs.append(order)
        raise TimeoutError

    (guarded,) = guard.langchain([refund])
    with pytest.raises(TimeoutError):
        asyncio.run(guarded.ainvoke(CALL))
    again = asyncio.run(guarded.ainvoke(CALL))
    assert (again.status, runs) == ("error", ["A"]) and "may have taken effect" in again.content
    assert (
        guarded.tool_call_schema.model_json_schema() == refund.tool_call_schema.model_json_schema()
    )
    assert guard.langchain([refund], idempotent={"refund"})[0] is refund
    with pytest.raises(TimeoutError):
        asyncio.run(refund.ainvoke(CALL))


def test_a_pydantic_ai_model_that_asks_again_pays_once_under_a_derived_key(guard, monkeypatch):
    monkeypatch.setenv("PYDANTIC_AI_NO_BANNER", "1")
    monkeypatch.setenv("PYDANTIC_AI_NO_VERSION_CHECK", "1")
    pydantic_ai = pytest.importorskip("pydantic_ai")
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    runs = []

    def model(messages, info):
        call = ToolCallPart("refund", {"order": "A"}, f"call_{len(messages)}")
        return ModelResponse(
            [call if len(messages) < 5 else TextPart(messages[-1].parts[0].content)]
        )

    agent = pydantic_ai.Agent(FunctionModel(model), capabilities=[guard.pydantic_ai()])

    @agent.tool
    @guard.once(key=lambda order: order)
    def refund(ctx: pydantic_ai.RunContext[None], order: str) -> str:
        runs.append(order)
        raise TimeoutError

    with pytest.raises(TimeoutError):
        agent.run_sync("refund A")
    assert "may have taken effect" in agent.run_sync("refund A").output and runs == ["A"]


def test_an_openai_function_tool_runs_once_for_one_call(guard, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    agents = pytest.importorskip("agents")
    from agents.tool_context import ToolContext

    runs = []

    @agents.function_tool
    def refund(order: str) -> str:
        runs.append(order)
        return f"refunded {order}"

    search = agents.WebSearchTool()
    guarded, hosted = guard.openai_agents([refund, search])

    def invoke(id, text='{"order": "A"}'):
        context = ToolContext(None, tool_name="refund", tool_call_id=id, tool_arguments=text)
        return asyncio.run(guarded.on_invoke_tool(context, text))

    assert [invoke("one"), invoke("one"), invoke("two")] == ["refunded A"] * 3
    assert invoke("one", '{"order": "B"}') == "refunded B"
    assert runs == ["A", "A", "B"] and hosted is search
