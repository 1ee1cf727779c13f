"""One session in four harnesses: the same tool, the same scripted model, no log and no tracing.

Each builder takes a Script, and returns an async function that runs a fresh session of it.
"""

import asyncio
import gc
import json
import os
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial
from typing import Any, NoReturn, Self, TypeAlias

from benchmarks.dispatch import SCHEMA
from benchmarks.measure import Figures, cpu, medians

os.environ.update(PYDANTIC_AI_NO_BANNER="1", PYDANTIC_AI_NO_VERSION_CHECK="1")

Session: TypeAlias = Callable[[], Coroutine[object, None, object]]


class Script:
    """The model's replies, as a provider sends them: each call an id, and arguments as text."""

    def start(self, turns: int, calls: int) -> None:
        self.ran, self.owed = 0, turns * calls
        self._replies = (
            [(f"call_{turn}_{n}", f'{{"order": "A-{n}", "cents": 1250}}') for n in range(calls)]
            for turn in range(turns)
        )

    def reply(self) -> list[tuple[str, str]]:
        return next(self._replies, [])

    def tool(self) -> Callable[[str, int], Awaitable[str]]:
        async def refund(order: str, cents: int) -> str:
            """Refund an order."""
            self.ran += 1
            return "refunded"

        return refund


def reference(script: Script) -> Session:
    from harness_impl import Call, Harness, Plan, PlanRequest, Policy, Step, Tool
    from harness_impl.gate import Budget, Recency, Regex, Whitelist

    refund = script.tool()

    async def handler(arguments: Mapping[str, Any]) -> str:
        return await refund(**arguments)

    async def planner(request: PlanRequest) -> list[Step] | Plan:
        calls = [Call("refund", json.loads(text), ref=ref) for ref, text in script.reply()]
        return [Step(calls)] if calls else Plan(answer="done")

    tools = [Tool("refund", handler, SCHEMA)]
    policy = Policy(gates=[Whitelist(["refund"]), Regex([r"\.env$"]), Recency(3), Budget(10**6)])
    return lambda: Harness(planner, tools, policy).run("Refund the orders.")


def pydantic_ai(script: Script) -> Session:
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import AgentInfo, FunctionModel

    async def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        calls = [ToolCallPart("refund", text, ref) for ref, text in script.reply()]
        return ModelResponse(calls or [TextPart("done")])

    agent = Agent(FunctionModel(respond), tools=[script.tool()])
    return partial(agent.run, "Refund the orders.", infer_name=False)


def openai_agents(script: Script) -> Session:
    from agents import Agent, Model, ModelResponse, RunConfig, Runner, Usage, function_tool
    from openai.types import responses

    done = responses.ResponseOutputMessage(
        type="message",
        id="message",
        role="assistant",
        status="completed",
        content=[responses.ResponseOutputText(type="output_text", text="done", annotations=[])],
    )
    call = partial(responses.ResponseFunctionToolCall, type="function_call", name="refund")

    class Scripted(Model):
        async def get_response(self, *given: object, **options: object) -> ModelResponse:
            calls = [call(call_id=ref, arguments=text) for ref, text in script.reply()]
            return ModelResponse(calls or [done], Usage(requests=1), response_id=None)

        def stream_response(self, *given: object, **options: object) -> NoReturn:
            raise NotImplementedError

    agent = Agent("refunds", model=Scripted(), tools=[function_tool(script.tool())])
    config = RunConfig(tracing_disabled=True)
    return partial(Runner.run, agent, "Refund the orders.", max_turns=50, run_config=config)


def langchain(script: Script) -> Session:
    from langchain.agents import create_agent
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langsmith import tracing_context

    class Scripted(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, tools: object, **options: object) -> Self:
            return self

        def _generate(self, *given: object, **options: object) -> ChatResult:
            reply = script.reply()
            calls = [{"name": "refund", "args": json.loads(text), "id": ref} for ref, text in reply]
            message = AIMessage("" if calls else "done", tool_calls=calls)
            return ChatResult(generations=[ChatGeneration(message=message)])

        async def _agenerate(self, *given: object, **options: object) -> ChatResult:
            return self._generate()

    agent = create_agent(Scripted(), [script.tool()])

    async def run() -> None:
        with tracing_context(enabled=False):
            await agent.ainvoke({"messages": [("user", "Refund the orders.")]})

    return run


PEERS = {"Pydantic AI": pydantic_ai, "OpenAI Agents": openai_agents, "LangChain": langchain}


def harness(repeats: int = 21) -> Figures:
    """Further calls in one batch, where they cost the peers least."""
    return _further_call((1, 10), (1, 110), repeats)


def harness_turn(repeats: int = 7) -> Figures:
    """Further calls that each take a model request of their own."""
    return _further_call((2, 1), (22, 1), repeats)


def _further_call(short: tuple[int, int], long: tuple[int, int], repeats: int) -> Figures:
    """What a long session costs over a short one, for each call. Each is (turns, calls a turn)."""
    further = long[0] * long[1] - short[0] * short[1]

    def side(build: Callable[[Script], Session]) -> Callable[[int], float]:
        script = Script()
        run = build(script)

        def session(size: tuple[int, int]) -> None:
            script.start(*size)
            runner.run(run())
            assert script.ran == script.owed, f"{build.__name__} ran {script.ran} calls"

        def figure(_: int) -> float:
            session(short)  # to warm the caches, which would otherwise count for one of the two
            return (cpu(session, long) - cpu(session, short)) / further

        return figure

    sides = [side(build) for build in (reference, *PEERS.values())]
    gc.freeze()  # or each harness's collections would walk the modules of all four
    with asyncio.Runner() as runner:
        ours, *theirs = medians(repeats, *sides)
    peers = sorted(zip(theirs, PEERS, strict=True))
    return Figures(ours, peers[0][0], ", ".join(f"{n} {s * 1e6:,.0f} µs" for s, n in peers))
