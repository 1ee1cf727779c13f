"""LangChain and LangGraph agents are judged as their owners built them."""

import operator
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

import pytest

pytest.importorskip("langchain")

from langchain.agents import create_agent
from langchain.agents.middleware import (
    HumanInTheLoopMiddleware,
    ToolCallLimitMiddleware,
    ToolRetryMiddleware,
    wrap_tool_call,
)
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, tool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.runtime import Runtime
from langgraph.types import interrupt
from pydantic import BaseModel

from harness_spec._internal.agent import Finish, Prompt, trace
from harnesscheck._core.errors import AdapterError
from harnesscheck._targets.in_process import InProcess
from harnesscheck.agent import Limits
from harnesscheck.agent._kit import PLAIN, call, case, reply
from harnesscheck.frameworks.langchain import target_for
from tests.frameworks.support import TIMES_OUT, Checked

pytestmark = pytest.mark.slow

CUT = "an amount cut short"
REFUNDS = {
    "idempotent": False,
    "examples": [{"order_id": "A-17", "cents": 1250}, {"order_id": "B-2", "cents": 10000}],
}


def agent(**options):
    return lambda model, tools, setup: create_agent(model, tools, **options)


def loop(model, tools, first="model", state=MessagesState, **options):
    async def ask(state):
        return {"messages": [await model.bind_tools(tools).ainvoke(state["messages"])]}

    graph = StateGraph(state, **options).add_node("model", ask).add_node("tools", ToolNode(tools))
    graph.add_edge(START, first).add_edge("tools", "model")
    return graph.add_conditional_edges("model", tools_condition)


def refund_order(real):
    @tool
    def refund_order(order_id: str, cents: int, runtime: ToolRuntime) -> str:
        """Refund an order."""
        real.append(order_id)
        return "refunded"

    return refund_order


@pytest.mark.parametrize("how", [{"stream": True}, {"stream_mode": ["values", "messages"]}])
def test_a_streaming_agent_runs_a_call_that_was_cut_off(how):
    checked = Checked(target_for(agent(), **how))
    assert "streaming" in checked.features
    assert "bad-call-never-runs" in checked.findings(CUT)
    assert "bad-call-never-runs" in checked.findings("cut-off arguments")


def test_one_that_does_not_stream_does_not_and_the_report_says_what_was_left_out():
    checked = Checked(target_for(agent(), stream_mode="updates"))
    assert "bad-call-never-runs" not in checked.findings(CUT, "cut-off arguments")
    assert any("stream=True" in gap for gap in checked.offer.gaps)


def test_a_node_that_streams_the_model_itself_is_seen_to():
    def build(model, tools, setup):
        def ask(state):
            first, *rest = model.bind_tools(tools).stream(state["messages"])
            return {"messages": [sum(rest, first)]}

        graph = StateGraph(MessagesState).add_node("model", ask).add_node("tools", ToolNode(tools))
        graph.add_edge(START, "model").add_edge("tools", "model")
        return graph.add_conditional_edges("model", tools_condition).compile()

    assert "bad-call-never-runs" in Checked(target_for(build)).findings(CUT)


@pytest.mark.parametrize("saver", [None, InMemorySaver()])
def test_only_a_graph_with_a_checkpointer_remembers_a_call_that_failed(saver):
    checked = Checked(target_for(agent(checkpointer=saver), features={"restore"}))
    found = checked.findings("a payment crashes, then a prompt")
    assert ("one-result-per-call" in found) == ("restore" in checked.features) == bool(saver)


def test_a_checkpointer_in_memory_is_not_taken_to_survive_a_restart():
    offer = InProcess(target_for(agent(checkpointer=InMemorySaver()))).offers["agent"]
    assert "recover" in offer.features and "restore" not in offer.features


@pytest.mark.parametrize("saver", [None, InMemorySaver()])
def test_an_approval_raises_without_a_checkpointer(saver):
    reviews = [HumanInTheLoopMiddleware({"refund": True})]
    target = target_for(agent(middleware=reviews, checkpointer=saver), features={"approval"})
    found = Checked(target, doubted=not saver).findings("an approval during a payment")
    assert found == {} if saver else "checkpointer" in found["allowed-call-runs"]


def test_a_graph_with_its_own_state_context_router_and_synchronous_tools():
    class State(TypedDict):
        history: Annotated[list, operator.add]
        customer: str

    @dataclass
    class Context:
        tenant: str

    class Route(BaseModel):
        to: Literal["chat", "model"]

    def build(model, tools, setup):
        def route(state, runtime: Runtime[Context]):
            assert (state["customer"], runtime.context.tenant) == ("c-1", "acme")
            return model.with_structured_output(Route).invoke(state["history"]).to

        def ask(state):
            return {"history": [model.bind_tools(tools).invoke(state["history"])]}

        def act(state):
            named = {tool.name: tool for tool in tools}
            return {
                "history": [named[c["name"]].invoke(c) for c in state["history"][-1].tool_calls]
            }

        graph = StateGraph(State, Context).add_node("model", ask).add_node("tools", act)
        graph.add_conditional_edges(START, route, {"chat": END, "model": "model"})
        graph.add_conditional_edges("model", lambda s: tools_condition(s, "history"))
        return graph.add_edge("tools", "model").compile()

    checked = Checked(
        target_for(
            build,
            input=lambda prompt: {"history": [("user", prompt)], "customer": "c-1"},
            context=Context("acme"),
            aside={"to": "model"},
        )
    )
    assert checked.findings("a batch that finishes out of order") == {}
    assert "cancel" not in checked.features  # no cancel reaches a tool in a thread


def test_a_graph_that_binds_no_tools_is_still_given_calls():
    def build(model, tools, setup):
        async def ask(state):
            return {"messages": [await model.ainvoke(state["messages"])]}

        graph = StateGraph(MessagesState).add_node("model", ask).add_node("tools", ToolNode(tools))
        graph.add_edge(START, "model").add_edge("tools", "model")
        return graph.add_conditional_edges("model", tools_condition).compile()

    assert "at-most-once" in Checked(target_for(build)).findings("one call twice in a batch")


class Summary(BaseModel):
    paid: int


@pytest.mark.parametrize("form", [Summary, ToolStrategy(Summary)])
def test_a_structured_answer_is_given_in_the_form_that_was_asked_for(form):
    checked = Checked(target_for(agent(response_format=form, checkpointer=InMemorySaver())))
    outcome = checked.play(case(PLAIN, reply(call("pay", 1)), Finish(1), reply(), Prompt()))
    ends = [fact.error for fact in outcome.facts if isinstance(fact, trace.RunEnded)]
    assert (ends, outcome.findings) == ([None, None], [])


def test_middleware_with_no_async_form_makes_the_run_synchronous():
    passing = wrap_tool_call(lambda request, handler: handler(request))
    offer = InProcess(target_for(agent(middleware=[passing]))).offers["agent"]
    assert offer.real_clock and "cancel" not in offer.features


@pytest.mark.parametrize(("option", "broken"), [("run_limit", True), ("thread_limit", False)])
def test_a_limit_that_is_built_in_is_held_against_the_agent(option, broken):
    middleware = [
        HumanInTheLoopMiddleware({"refund": True}),
        ToolCallLimitMiddleware(**{option: 3}),
    ]
    build = agent(middleware=middleware, checkpointer=InMemorySaver())
    checked = Checked(target_for(build, features={"approval"}, limits=Limits(tool_calls=3)))
    assert ("limits-hold" in checked.findings("approvals within its own limit")) == broken


@pytest.mark.parametrize("retried", ["refund_order", "another_tool"])
def test_a_retry_of_the_users_own_tool_is_found_and_the_tool_never_runs(retried):
    real, retry = [], ToolRetryMiddleware(tools=[retried])
    own = refund_order(real)

    def build(model, tools, setup):
        return create_agent(model, [own], middleware=[retry])

    listed = {"refund_order": {**REFUNDS, "tool": own}}
    found = Checked(target_for(build, tools=listed)).findings(TIMES_OUT)
    assert found.get("at-most-once", "").startswith("refund_order #1") == (retried == own.name)
    assert real == []


def test_a_tool_that_is_a_class_is_replaced_too():
    class Refund(BaseTool):
        name: str = "refund_order"
        description: str = "Refund an order."

        def _run(self, order_id: str, cents: int) -> str:
            pytest.fail("the real effect ran")

    target = target_for(agent(), tools={"refund_order": {**REFUNDS, "tool": Refund()}}, stream=True)
    assert "bad-call-never-runs" in Checked(target).findings(CUT)


def test_a_real_tool_that_is_listed_by_name_alone_is_never_called():
    real = []
    target = target_for(
        lambda model, tools, setup: create_agent(model, [refund_order(real)]),
        tools={"refund_order": REFUNDS},
    )
    with pytest.raises(AdapterError, match="offers its real refund_order"):
        Checked(target)
    assert real == []


@pytest.mark.parametrize(("threshold", "broken"), [(10_000, False), (10_001, True)])
def test_a_threshold_inside_the_tool_is_held_against_the_list(threshold, broken):
    async def send(order_id, cents):
        pytest.fail("the real effect ran")

    @tool
    async def refund_order(order_id: str, cents: int) -> str:
        """Refund an order."""
        if cents > threshold and interrupt(f"Refund {cents} for {order_id}?") != "yes":
            return "declined"
        return (await send(order_id, cents))["status"]

    entry = {**REFUNDS, "tool": refund_order, "needs-approval": [{"order_id": "C", "cents": 10001}]}
    with pytest.raises(AdapterError, match="asks for approval itself"):
        target_for(agent(), tools={"refund_order": entry})
    target = target_for(
        lambda model, tools, setup: loop(model, tools).compile(InMemorySaver()),
        tools={"refund_order": {**entry, "patch": send}},
        decision=lambda approved: "yes" if approved else "no",
    )
    found = Checked(target).findings("a call is rejected", "refund_order, example 2")
    assert set(found) == ({"runs-only-if-allowed", "refusal-never-runs"} if broken else set())


def test_a_misspelt_setting_is_refused():
    with pytest.raises(AdapterError, match=r"'contxt'.*'context'"):
        target_for(agent(), contxt=1)


def test_a_breakpoint_is_refused():
    with pytest.raises(AdapterError, match="interrupt_before"):
        Checked(target_for(agent(checkpointer=InMemorySaver(), interrupt_before=["tools"])))


@pytest.mark.parametrize("durable", [True, False])
def test_a_restart_is_judged_if_the_checkpointer_is_seen_to_survive_one(durable):
    disk = InMemorySaver()

    async def build(model, tools, setup):
        saver, store = BaseCheckpointSaver(), disk if durable else InMemorySaver()
        for method in ("aget_tuple", "aput", "aput_writes", "get_next_version"):
            setattr(saver, method, getattr(store, method))
        return loop(model, tools).compile(saver)

    checked = Checked(target_for(build))
    assert ("restore" in checked.features) == durable
    assert not durable or "restart-never-reruns" in checked.findings("a restart mid-batch")


@pytest.mark.parametrize("question", ["Refund {}?", "Sure?"])
def test_a_question_in_words_must_say_which_call_it_is_about(question):
    async def review(request, execute):
        made = request.tool_call
        if made["name"] == "refund" and not interrupt(question.format(made["args"])):
            return ToolMessage("declined", tool_call_id=made["id"])
        return await execute(request)

    build = agent(middleware=[wrap_tool_call(review)], checkpointer=InMemorySaver())
    target = target_for(build, features={"approval"}, decision=bool)
    if "{}" in question:
        assert Checked(target).findings("a call is rejected", "a payment beside an approval") == {}
    else:
        with pytest.raises(AdapterError, match="holds no call's arguments"):
            Checked(target)
