"""Drives an agent of the OpenAI Agents SDK as it was built."""

from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterator,
    Mapping,
    Sequence,
)
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, cast

import agents
from agents import Runner
from agents.items import TResponseOutputItem, TResponseStreamEvent
from openai.types import responses

from harness_spec import Json
from harnesscheck._core.errors import AdapterError
from harnesscheck._sim.runtime import resolve
from harnesscheck._targets.as_built import AsBuilt, Trial
from harnesscheck._targets.program.answers import plain_answer
from harnesscheck._targets.target import Target
from harnesscheck.agent import Agent, Call, Limits, Result, Setup, Tool
from harnesscheck.frameworks import _shared as shared
from harnesscheck.frameworks._shared import ANSWER_ID, Functions, Script

# The user's agent has whatever context it likes.
_Built: TypeAlias = agents.Agent[Any] | Awaitable[agents.Agent[Any]]
Build: TypeAlias = Callable[[agents.Model, list[agents.FunctionTool], Setup], _Built]
_Source: TypeAlias = str | list[agents.TResponseInputItem] | agents.RunState[Any]

# With these the provider keeps the history, and the suite would not see it.
_RESERVED = ("previous_response_id", "auto_previous_response_id", "conversation_id")
_ONCE_ASSUMED = frozenset({"approval", "timeout", "request-limit", "concurrency"})
_NO_PARSER = "in a stream this is up to the provider's client: verify the program with --run"


@dataclass(frozen=True)
class _Habits:
    script: Script
    stream: bool
    config: agents.RunConfig
    context: object
    session: Callable[[Setup], agents.Session] | None
    settings: Mapping[str, Any]  # for `Runner.run`
    declared: frozenset[str] = frozenset()
    hops: list[str] = field(default_factory=list)  # the handoffs that lead to the tools

    @property
    def concurrency(self) -> int | None:
        execution = self.config.tool_execution
        return execution.max_function_tool_concurrency if execution else None


def target_for(
    build: Build,
    *,
    features: Collection[str] = (),
    run_config: agents.RunConfig | None = None,
    context: object = None,
    tools: shared.Tools | None = None,
    stream: bool = False,
    session: Callable[[Setup], agents.Session] | None = None,
    answer: Json = None,
    aside: Json = None,
    **settings: object,
) -> Target:
    """A target for the agent that `build(model, tools, setup)` returns, as it is built.

    `features` are what `build` takes from `setup`. `tools` lists your own, as `Target` does; an
    entry may hold your `FunctionTool` as "tool". `session(setup)` makes a conversation's session;
    without one, a later run goes on from `to_input_list()`. `answer` is the model's final answer,
    and `aside` its reply to a request that offers no tool. `run_config`, `context` and other
    settings, such as `max_turns`, go to every run.
    """
    shared.check_settings(settings, Runner.run, (*_RESERVED, "starting_agent", "input"))
    if session is not None and not callable(session):
        raise AdapterError(
            "session must make a new one each time: lambda setup: SQLiteSession(...)"
        )
    script, config = Script(tools, answer, aside), run_config or agents.RunConfig()
    habits = _Habits(script, stream, config, context, session, settings)
    adapter, examine = partial(_agent, build, habits), partial(_examine, build, habits)
    return shared.agent_target(adapter, examine, features, tools, _functions_of)


def _examine(build: Build, habits: _Habits, declared: frozenset[str], trial: Trial) -> AsBuilt:
    unseen = ("agent.bad-call-never-runs", "agent.stream-assembles") if habits.stream else ()
    habits = replace(habits, declared=declared, hops=[])
    trial(adapter := partial(_agent, build, habits))
    turns = habits.settings.get("max_turns")
    return AsBuilt(
        adapter=adapter,
        features=declared - {"streaming"} | {"cancel"},
        limits=shared.within_reach(None, turns and max(turns - len(habits.hops), 1)),
        concurrency=habits.concurrency,
        unsupported=dict.fromkeys(unseen, _NO_PARSER),
        gaps=[shared.NOT_STREAMED] * (not habits.stream),
        once_assumed=_ONCE_ASSUMED,
    )


def _functions_of(tool: object) -> Functions:
    function = getattr(tool, "__wrapped__", None)
    return [function] if isinstance(tool, agents.FunctionTool) and function else []


async def _agent(build: Build, habits: _Habits, setup: Setup) -> Agent:
    def stand_in(tool: Tool) -> agents.FunctionTool:
        """Whether one of the user's own tools waits for approval is for their code to say."""
        ours = habits.script.tools is None
        return agents.function_tool(
            tool.function,
            needs_approval=ours and tool.needs_approval,
            timeout=setup.timeout,
            strict_mode=ours,  # which a schema drawn from examples may not satisfy
        )

    model = _ScriptedModel(setup, habits)
    tools = cast(list[agents.FunctionTool], habits.script.tools_for(setup, stand_in))
    built: agents.Agent[Any] = await resolve(partial(build, model, tools, setup))
    habits.hops[:] = _way_to_tools(built, {tool.name for tool in setup.tools}) or ()
    return _Conversation(built, model, habits, setup).agent()


def _way_to_tools(
    agent: agents.Agent[Any], names: set[str], visited: Sequence[str] = ()
) -> list[str] | None:
    """The agents to hand off to, up to the first that holds one of these tools."""
    if any(tool.name in names for tool in agent.tools):
        return []
    for handoff in agent.handoffs:
        held = getattr(handoff, "_agent_ref", None)  # all that a `handoff()` keeps of its agent
        other = held() if held else handoff
        if isinstance(other, agents.Agent) and other.name not in visited:
            rest = _way_to_tools(other, names, (*visited, agent.name))
            if rest is not None:
                return [other.name, *rest]
    return None


class _Conversation:
    def __init__(
        self, agent: agents.Agent[Any], model: agents.Model, habits: _Habits, setup: Setup
    ) -> None:
        self._agent, self._habits, self._setup = agent, habits, setup
        self._session = habits.session(setup) if habits.session else None
        self._items: list[agents.TResponseInputItem] = []  # the history, if there is no session
        # With `restore`: the state as the last approval left it, which is all that the SDK saves.
        self._approved = setup.checkpoint if isinstance(setup.checkpoint, str) else None
        # Neither a model in the configuration nor the exporter of traces may be a real one.
        config = habits.config
        config = replace(config, model=model if config.model else None, tracing_disabled=True)
        if setup.concurrency is not None and habits.concurrency is None:
            execution = config.tool_execution or agents.ToolExecutionConfig()
            limited = replace(execution, max_function_tool_concurrency=setup.concurrency)
            config = replace(config, tool_execution=limited)
        self._settings = {**habits.settings, "run_config": config, "session": self._session}
        if habits.declared & {"limits", "request-limit"}:
            turns = setup.limits.model_requests  # the suite does not see a handoff's request
            self._settings.setdefault("max_turns", turns and turns + len(habits.hops))

    def agent(self) -> Agent:
        return Agent(
            run=self._run,
            resume=self._resume,
            checkpoint=lambda: self._approved,
            close=self._session.close if isinstance(self._session, agents.SQLiteSession) else None,
        )

    async def _run(self, prompt: str) -> None:
        await self._go_on(
            [*self._items, {"role": "user", "content": prompt}] if self._items else prompt
        )

    async def _resume(self, limits: Limits) -> None:
        if self._approved is not None:
            await self._go_on(await agents.RunState.from_string(self._agent, self._approved))
        else:
            await self._go_on(self._items)

    async def _go_on(self, source: _Source) -> None:
        while (result := await self._until_it_stops(source)).interruptions:
            source = result.to_state()
            for item in result.interruptions:
                arguments = shared.as_object(item.arguments) or {}
                review = await self._setup.review(item.name or "", arguments)
                (source.approve if review.approved else source.reject)(item)
            if "restore" in self._habits.declared:
                self._approved = source.to_string()
        if self._session is None:
            self._items = result.to_input_list()

    async def _until_it_stops(
        self, source: _Source
    ) -> agents.RunResult | agents.RunResultStreaming:
        context = None if isinstance(source, agents.RunState) else self._habits.context
        result: agents.RunResult | agents.RunResultStreaming
        if self._habits.stream:
            result = Runner.run_streamed(self._agent, source, context=context, **self._settings)
            async for _ in result.stream_events():
                pass
        else:
            result = await Runner.run(self._agent, source, context=context, **self._settings)
        self._approved = None
        return result


class _ScriptedModel(agents.Model):
    def __init__(self, setup: Setup, habits: _Habits) -> None:
        self._setup, self._script, self._hops, self._items = setup, habits.script, habits.hops, 0

    async def get_response(
        self,
        system_instructions: str | None,
        input: str | list[agents.TResponseInputItem],
        model_settings: object,
        tools: list[agents.Tool],
        output_schema: agents.AgentOutputSchemaBase | None,
        handoffs: list[agents.Handoff[Any, Any]],
        *more: object,
        **options: object,
    ) -> agents.ModelResponse:
        offered = {t.name: t.description for t in tools if isinstance(t, agents.FunctionTool)}
        aside, calls = not self._script.is_for_tools(self._setup, offered), list[Call]()
        if not aside:
            calls += await self._setup.model([] if isinstance(input, str) else list(_shown(input)))
        elif onward := [h for name in self._hops for h in handoffs if h.agent_name == name]:
            arguments = plain_answer(onward[-1].input_json_schema)
            calls.append(Call(f"{ANSWER_ID}_{self._items}", onward[-1].tool_name, arguments))
        schema = None
        if output_schema is not None and not output_schema.is_plain_text():
            schema = output_schema.json_schema()
        said: Sequence[Call | str] = calls if calls else [self._script.words(schema, aside=aside)]
        output = [self._item(each) for each in said]
        return agents.ModelResponse(output, agents.Usage(requests=1), response_id=None)

    async def stream_response(
        self, *given: Any, **options: Any
    ) -> AsyncIterator[TResponseStreamEvent]:
        """Calls come whole: the SDK leaves it to the provider to put their pieces together."""
        output = (await self.get_response(*given, **options)).output
        for index, item in enumerate(output):
            yield responses.ResponseOutputItemDoneEvent(
                type="response.output_item.done",
                item=item,
                output_index=index,
                sequence_number=index,
            )
        response = responses.Response(
            id=f"resp_{self._items}",
            created_at=0,
            model="harnesscheck",
            object="response",
            output=output,
            parallel_tool_calls=True,
            tool_choice="auto",
            tools=[],
        )
        yield responses.ResponseCompletedEvent(
            type="response.completed", response=response, sequence_number=len(output)
        )

    def _item(self, said: Call | str) -> TResponseOutputItem:
        self._items += 1
        if isinstance(said, Call):
            return responses.ResponseFunctionToolCall(
                type="function_call",
                id=f"fc_{self._items}",
                call_id=said.id,
                name=said.tool,
                arguments=said.arguments,
            )
        return responses.ResponseOutputMessage(
            type="message",
            id=f"msg_{self._items}",
            role="assistant",
            status="completed",
            content=[responses.ResponseOutputText(type="output_text", text=said, annotations=[])],
        )


def _shown(items: Sequence[Mapping[str, object]]) -> Iterator[Call | Result]:
    for item in items:
        if str(item.get("call_id")).startswith(ANSWER_ID):
            continue
        if item.get("type") == "function_call":
            yield Call(str(item["call_id"]), str(item["name"]), str(item["arguments"]))
        elif item.get("type") == "function_call_output":
            yield Result(str(item["call_id"]), str(item["output"]))
