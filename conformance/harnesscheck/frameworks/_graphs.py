"""Drives a compiled LangGraph graph as it was built. LangChain's agents are such graphs too."""

import asyncio
import copy
import inspect
import json
import re
import uuid
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeAlias, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.tools import Tool as SimpleTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt
from langsmith import tracing_context
from pydantic import BaseModel

from harness_spec import Json, JsonObject
from harness_spec._internal.agent import Fact, trace
from harnesscheck._core.errors import AdapterError
from harnesscheck._sim.runtime import resolve
from harnesscheck._targets.as_built import AsBuilt, Trial
from harnesscheck._targets.target import Target
from harnesscheck.agent import Agent, Limits, Setup, Tool
from harnesscheck.frameworks import _shared as shared
from harnesscheck.frameworks._chat_model import Part, ScriptedModel
from harnesscheck.frameworks._shared import Functions, Script, Seen

# The user's graph has whatever state, context, input and output it likes.
Graph: TypeAlias = Pregel[Any, Any, Any, Any]
Build: TypeAlias = Callable[[BaseChatModel, list[BaseTool], Setup], Graph | Awaitable[Graph]]
Input: TypeAlias = Mapping[str, object] | Callable[[str], object] | None

_CONTENTS = ("storage", "writes", "blobs", "transcripts", "transcript_entries")
_NEED_A_CHECKPOINTER = frozenset({"recover", "restore", "resume"})
_ONCE_ASSUMED = frozenset({"cancel", "recover", "restore", "concurrency"})
_NO_DECISION = (
    "the graph asks {:.200}, and the suite cannot tell what to resume it with. Give target_for "
    "decision=, a function from whether the call is approved to that value"
)
_BREAKPOINT = (
    "the graph stops at interrupt_before or interrupt_after, and the suite cannot know how you go "
    "on from there. Ask with interrupt(), or verify the program with --run"
)
_schemas: dict[str, type[BaseModel]] = {}  # inferring one costs as much as a whole scenario


@dataclass(frozen=True)
class Habits:
    """How the user runs their graph."""

    script: Script
    input: Input
    stream: bool
    sync: bool
    decision: Callable[[bool], object] | None
    limits: Limits | None
    settings: Mapping[str, Any]  # for `astream`
    unbound: bool = False
    seen: Seen = field(default_factory=Seen)


def target_for(
    build: Build,
    *,
    features: Collection[str] = (),
    tools: shared.Tools | None = None,
    stream: bool = False,
    sync: bool = False,
    input: Input = None,
    decision: Callable[[bool], object] | None = None,
    limits: Limits | None = None,
    answer: Json = None,
    aside: Json = None,
    **settings: object,
) -> Target:
    """A target for the compiled graph that `build(model, tools, setup)` returns, as it is built.

    `features` are what `build` takes from `setup`. `tools` lists your own, as `Target` does; an
    entry may hold your tool object as "tool". `stream` streams the model's tokens, and `sync` runs
    the graph with `stream` in place of `astream`. `input` is the state's other keys, or a function
    from the prompt to the whole input. `decision` makes the value that resumes an `interrupt` of
    your own, from whether its call is approved. `limits` states those that the graph has built in.
    `answer` is the model's final answer, and `aside` its reply to a request that offers no tool,
    such as a router's. Other settings, such as `config` and `context`, go to every run.
    """
    habits = Habits(Script(tools, answer, aside), input, stream, sync, decision, limits, settings)
    shared.check_settings(habits.settings, Pregel.astream, ("version", "output_keys"))
    adapter, examine = partial(_agent, build, habits), partial(_examine, build, habits)
    return shared.agent_target(adapter, examine, features, habits.script.tools, _functions_of)


async def _agent(build: Build, habits: Habits, setup: Setup) -> Agent:
    return Thread(await _compile(build, habits, setup), build, habits, setup).agent()


async def _compile(build: Build, habits: Habits, setup: Setup) -> Graph:
    model = ScriptedModel(part=Part(setup, habits.script, habits.seen, habits.unbound))
    tools = habits.script.tools_for(setup, partial(_stand_in, setup, habits.seen))
    graph: object = await resolve(partial(build, model, cast(list[BaseTool], tools), setup))
    if not isinstance(graph, Pregel):
        raise AdapterError(f"build must return a compiled graph, not {graph!r:.80}")
    return graph


def _stand_in(setup: Setup, seen: Seen, tool: Tool) -> BaseTool:
    def blocking(**arguments: object) -> str:
        seen.blocks = True
        return setup.blocking(tool.function)(**arguments)

    key = tool.name + json.dumps(tool.schema)
    made = StructuredTool.from_function(coroutine=tool.function, args_schema=_schemas.get(key))
    if isinstance(made.args_schema, type) and issubclass(made.args_schema, BaseModel):
        _schemas[key] = made.args_schema
    made.func = blocking
    return made


def _examine(build: Build, habits: Habits, declared: frozenset[str], trial: Trial) -> AsBuilt:
    def tried(*then: trace.Step) -> Sequence[Fact]:
        return trial(partial(_agent, build, habits), *then, real_clock=habits.sync)

    habits = replace(habits, seen=(seen := Seen()))
    facts = tried()
    if "binds" not in seen.more and not any(isinstance(f, trace.ModelAsked) for f in facts):
        habits = replace(habits, unbound=True)
        facts = tried()
    if any(isinstance(f, trace.RunEnded) and "NotImplementedError" in str(f.error) for f in facts):
        habits = replace(habits, sync=True)  # some middleware or checkpointer has no async form
        tried()
    if "durable" in seen.more:
        tried(trace.Restart())
    features = {*declared, *seen.more & {"recover", "restore"}, *["streaming"] * seen.streams}
    features |= set() if habits.sync or seen.blocks else {"cancel"}
    gaps, unsupported = [shared.NOT_STREAMED] * (not seen.streams), {}
    if "recover" not in seen.more:
        features -= _NEED_A_CHECKPOINTER
        unsupported["agent.restart-never-reruns"] = "the graph has no checkpointer"
    elif "restore" not in features:
        gaps.append(
            "a restart, which its checkpointer would not survive; if yours in production would, "
            "pass features={'restore'}"
        )
    limits = habits.limits or Limits()
    return AsBuilt(
        adapter=partial(_agent, build, habits),
        features=frozenset(features),
        real_clock=habits.sync,  # a synchronous graph starts threads of its own
        limits=shared.within_reach(limits.tool_calls, limits.model_requests),
        concurrency=(habits.settings.get("config") or {}).get("max_concurrency"),
        unsupported=unsupported,
        gaps=gaps,
        once_assumed=_ONCE_ASSUMED,
    )


def _functions_of(tool: object) -> Functions:
    if isinstance(tool, StructuredTool | SimpleTool):
        return [function for function in (tool.func, tool.coroutine) if function]
    if isinstance(tool, BaseTool):
        own = (name for name in ("_run", "_arun") if _overrides(type(tool), name))
        return [getattr(tool, name) for name in own]
    return [tool] if inspect.isroutine(tool) else []


def _overrides(kind: type[BaseTool], method: str) -> bool:
    return getattr(kind, method) is not getattr(BaseTool, method)


@dataclass(frozen=True)
class _Saved:
    thread_id: str
    memory: Mapping[str, object]  # of a checkpointer in memory that stands for a durable one


class Thread:
    """One conversation. It has a thread of its own in the graph's checkpointer, if there is one."""

    def __init__(self, graph: Graph, build: Build, habits: Habits, setup: Setup) -> None:
        self._graph, self._build, self._habits, self._setup = graph, build, habits, setup
        saved = setup.checkpoint if isinstance(setup.checkpoint, _Saved) else None
        self._id = saved.thread_id if saved else f"harnesscheck-{uuid.uuid4()}"
        given = habits.settings.get("config") or {}
        config = {**given, "configurable": {**given.get("configurable", {}), "thread_id": self._id}}
        if setup.concurrency is not None:
            config.setdefault("max_concurrency", setup.concurrency)
        self._config = cast(RunnableConfig, config)
        self._saver = saver = self._graph.checkpointer
        if isinstance(saver, BaseCheckpointSaver):
            habits.seen.more |= {"recover", *["durable"] * (not isinstance(saver, InMemorySaver))}
            vars(saver).update(saved.memory if saved else {})

    def agent(self) -> Agent:
        return Agent(
            run=self._run, resume=self._resume, checkpoint=self._checkpoint, close=self._close
        )

    def _checkpoint(self) -> _Saved:
        held = vars(self._saver) if isinstance(self._saver, InMemorySaver) else {}
        return _Saved(self._id, copy.deepcopy({k: v for k, v in held.items() if k in _CONTENTS}))

    def _close(self) -> None:
        if isinstance(self._saver, InMemorySaver):  # which may be shared by every scenario
            self._saver.delete_thread(self._id)

    async def _run(self, prompt: str) -> None:
        given = self._habits.input
        state = given(prompt) if callable(given) else _with_messages(given, HumanMessage(prompt))
        await self._invoke(state)

    async def _resume(self, limits: Limits) -> None:
        if limits != self._setup.limits:  # limits are fixed when a graph is built
            self._setup = replace(self._setup, limits=limits)
            graph = await _compile(self._build, self._habits, self._setup)
            self._graph = graph.copy({"checkpointer": self._saver})
        if self._habits.sync:
            state = await asyncio.to_thread(self._graph.get_state, self._config)
        else:
            state = await self._graph.aget_state(self._config)
        self._habits.seen.more |= {"restore"} if state.values else set()
        given = self._habits.input
        await self._invoke(None if state.tasks or callable(given) else _with_messages(given))

    async def _invoke(self, first: object) -> None:
        with tracing_context(enabled=False):
            interrupts = await self._until_it_stops(first)
            while interrupts:
                answers = {id: await self._answer(value) for id, value in interrupts.items()}
                interrupts = await self._until_it_stops(Command(resume=answers))

    async def _until_it_stops(self, given: object) -> Mapping[str, object]:
        """What `invoke` does too, with the user's stream modes. Gives each interrupt's value."""
        habits = self._habits
        mode = habits.settings.get("stream_mode") or []
        modes = {"updates", *([mode] if isinstance(mode, str) else mode)}
        modes |= {"messages"} if habits.stream else set()
        settings = {**habits.settings, "config": self._config, "stream_mode": sorted(modes)}
        if habits.sync:
            chunks = await asyncio.to_thread(lambda: list(self._graph.stream(given, **settings)))
        else:
            chunks = [chunk async for chunk in self._graph.astream(given, **settings)]
        updates = (chunk[-1] for chunk in chunks if chunk[-2] == "updates")
        raised = [
            u["__interrupt__"] for u in updates if isinstance(u, dict) and "__interrupt__" in u
        ]
        if raised and not any(raised):
            raise AdapterError(_BREAKPOINT)
        return {each.id: each.value for some in raised for each in some if type(each) is Interrupt}

    async def _answer(self, request: object) -> object:
        """Without `decision`, in the shapes of `HumanInTheLoopMiddleware`."""
        decision, call = self._habits.decision, next(_calls_in(request), None)
        if isinstance(request, Mapping) and "action_requests" in request:
            return {"decisions": [await self._stock(r) for r in request["action_requests"]]}
        if decision is not None:
            return decision((await self._setup.review(*call or self._unnamed(request))).approved)
        if isinstance(request, Mapping) and {"name", "args"} <= request.keys():
            return await self._stock(request)
        raise AdapterError(_NO_DECISION.format(repr(request)))

    def _unnamed(self, request: object) -> tuple[str, JsonObject]:
        """The call that a question in words is about. The user's own are known by their values."""
        question: Json = json.loads(json.dumps(request, default=str))
        if self._habits.script.tools is not None:
            return "", {"question": question}
        if found := re.search(r"\bref\W+(\d+)", str(question)):
            return "", {"ref": int(found[1])}
        raise AdapterError(f"the graph asks {question!r:.200}, which holds no call's arguments")

    async def _stock(self, request: Mapping[str, Any]) -> object:
        review = await self._setup.review(request["name"], request["args"])
        if review.arguments is not None:
            edited = {"name": request["name"], "args": review.arguments}
            return {"type": "edit", "edited_action": edited}
        return {"type": "approve" if review.approved else "reject"}


def _with_messages(state: Mapping[str, object] | None, *messages: HumanMessage) -> object:
    earlier = (state or {}).get("messages", []) if messages else []
    return {**(state or {}), "messages": [*cast(list[object], earlier), *messages]}


def _calls_in(value: object) -> Iterator[tuple[str, JsonObject]]:
    """Whatever in an interrupt's value looks like a call, or like the suite's arguments."""
    if isinstance(value, Mapping):
        if isinstance(value.get("args"), Mapping):
            yield str(value.get("name", "")), value["args"]
        elif {"ref", "amount"} <= value.keys():
            yield "", value
        value = list(value.values())
    for item in value if isinstance(value, list | tuple) else ():
        yield from _calls_in(item)
