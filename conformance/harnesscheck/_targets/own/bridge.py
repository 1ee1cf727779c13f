"""Stands between the suite and an adapter, which sees only the user's own tools and examples."""

import inspect
import json
import re
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import FunctionType
from typing import TypeVar

from harness_spec import Json, JsonObject
from harness_spec._internal.agent import Call, Fragment, Message, Result, Stop, parse, trace
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.values import copy_object
from harnesscheck._sim.runtime import resolve
from harnesscheck._targets.own import effects
from harnesscheck._targets.own.casting import Cast, ref_in
from harnesscheck._targets.own.listing import Listed, Listing
from harnesscheck._targets.program.calls import CallKind, Example
from harnesscheck._targets.program.own_toolbox import echoes, leaves, schema_of, spelled
from harnesscheck._targets.program.toolbox import described
from harnesscheck.agent import Adapter, Agent, Review, Setup, Tool
from harnesscheck.agent._port import History

_T = TypeVar("_T")

_TYPES = {"boolean": bool, "integer": int, "number": float, "string": str, "array": list}
# What these hand to a tool holds the whole conversation, and so every call's arguments.
_FRAMEWORKS = ("agents.", "langchain.", "langchain_core.", "langgraph.", "pydantic_ai.")
_ON_THE_LOOP = (
    "{} is synchronous, and was called on the event loop, where its stand-in cannot wait. Call "
    "it through asyncio.to_thread, patch the async function around it, or verify with --run"
)


@dataclass(eq=False)
class _Sent:
    call: Call  # in the scenario's terms
    example: Example
    succeeded: bool = False

    @property
    def arguments(self) -> JsonObject | None:
        """None if they were cut off."""
        return value if isinstance(value := parse(self.call.arguments), Mapping) else None


class Bridge:
    """For one scenario. Like a real backend, it outlasts the agent's restarts."""

    def __init__(self, listing: Listing, tools: Sequence[trace.Tool]) -> None:
        self.listing, self.cast = listing, Cast(listing.examples, tools)
        self.misuse = ""  # which the agent must not be blamed for
        self.sent: list[_Sent] = []
        self.keys: dict[tuple[object, str], bool] = {}  # whether its request is still under way
        self.owners: dict[FunctionType, list[str]] = {}
        for name, listed in listing.tools.items():
            for function in map(effects.function_of, listed.effects):
                effects.stand_in_for(function)
                self.owners.setdefault(function, []).append(name)

    def around(self, adapter: Adapter) -> Adapter:
        async def bridged(setup: Setup) -> Agent:
            ends = _Ends(self, setup)
            effects.receive_with(ends)
            return ends.agent(await resolve(partial(adapter, ends.setup())))

        return bridged

    def outgoing(self, call: Call) -> Call:
        example = self.cast.named(call.tool, ref_in(call.arguments))
        if example is None:
            return call
        self.sent.append(sent := _Sent(call, example))
        whole, cut = spelled(example.arguments)
        return Call(call.id, example.tool.name, cut if sent.arguments is None else whole)

    def shown(self, history: History) -> list[Call | Result | Message]:
        """With each example back as its call, and a receipt in each result that says success."""
        items: list[Call | Result | Message] = []
        batch: list[tuple[str, _Sent]] = []  # the calls that have no result yet, with their ids
        for item in history:
            if isinstance(item, Call):
                ours = [sent for sent in self.sent if sent.example.tool.name == item.tool]
                same_id = [sent for sent in ours if sent.call.id == item.id]
                if sent := _likeliest(same_id or ours, item.arguments):
                    if items and not isinstance(items[-1], Call):  # a later turn may reuse an id
                        batch = [pair for pair in batch if pair[0] != item.id]
                    batch.append((item.id, sent))
                    item = replace(sent.call, id=item.id)
            elif isinstance(item, Result) and isinstance(item.text, str):
                answered = next((pair for pair in batch if pair[0] == item.id), None)
                if answered is not None:
                    batch.remove(answered)
                    if self._tells(sent := answered[1], item.text):
                        receipt = trace.receipt(ref_in(sent.call.arguments))
                        item = replace(item, text=f"{item.text} {receipt}")
            items.append(item)
        return items

    def recognise(self, names: Sequence[str], given: object) -> _Sent | None:
        """The call that these arguments repeat best. The first run checks that one does."""
        return _likeliest([s for s in self.sent if s.example.tool.name in names], _as_text(given))

    def check_distinct(self, sent: _Sent, names: Sequence[str], given: object) -> None:
        said, example = _as_text(given), sent.example
        for other in self.cast.examples:
            rival = other != example and other.tool.name in names
            if rival and _likeness(other, said) >= _likeness(example, said):
                self.misuse = (
                    f"the effects of {json.dumps(example.arguments)} and "
                    f"{json.dumps(other.arguments)} cannot be told apart. Choose examples that "
                    "differ in a value that the effect is given"
                )

    def check_named(self, question: object) -> None:
        """To answer for the wrong call would make the agent seem to run one that was rejected."""
        said, examples = _as_text(question), {sent.example for sent in self.sent}
        if len(examples) > 1 and not any(_likeness(example, said)[0] for example in examples):
            self.misuse = f"the agent asks {said:.200}, which holds no call's arguments"

    def _tells(self, sent: _Sent, text: str) -> bool:
        listed = self.listing.tools[sent.example.tool.name]
        if not (sent.succeeded and listed.replies):
            return False
        has_words = echoes(listed.tool, json.dumps(listed.tool.reply))
        return not (listed.whole and has_words) or echoes(listed.tool, text)


class _Ends:
    """The callbacks for one call of the adapter."""

    def __init__(self, bridge: Bridge, suite: Setup) -> None:
        self._bridge, self._suite = bridge, suite
        self._handlers = {tool.name: tool.handler for tool in suite.tools}
        self._loops_thread = threading.current_thread()

    def setup(self) -> Setup:
        suite = self._suite
        return replace(
            suite,
            model=self._model,
            stream=suite.stream and self._stream,
            tools=[self._tool(listed) for listed in self._bridge.listing.tools.values()],
            review=self._review,
            guard=suite.guard and self._translated(suite.guard),
            async_guard=suite.async_guard and self._translated(suite.async_guard),
            after_call=suite.after_call and self._translated(suite.after_call),
        )

    def agent(self, agent: Agent) -> Agent:
        if not isinstance(agent, Agent):
            return agent  # the world says what is wrong with it

        def received(start: Callable[[_T], Awaitable[object]]) -> Callable[[_T], Awaitable[object]]:
            def started(argument: _T) -> Awaitable[object]:
                effects.receive_with(self)
                return start(argument)

            return started

        return replace(
            agent, run=received(agent.run), resume=agent.resume and received(agent.resume)
        )

    def wait(self, function: FunctionType, given: Mapping[str, object]) -> Awaitable[object]:
        return self._effect(self._bridge.owners[function], given)

    def block(self, function: FunctionType, given: Mapping[str, object]) -> object:
        if threading.current_thread() is self._loops_thread:
            self._bridge.misuse = _ON_THE_LOOP.format(function.__qualname__)
            raise AdapterError(self._bridge.misuse)
        return self._suite.blocking(self.wait)(function, given)

    async def _model(self, history: History) -> Sequence[Call]:
        calls = await self._suite.model(self._bridge.shown(history))
        return [self._bridge.outgoing(call) for call in calls]

    async def _stream(self, history: History) -> AsyncIterator[Fragment | Stop]:
        """An example goes out in up to three pieces: its head, its cut-off form, and the rest."""
        bridge, stream = self._bridge, self._suite.stream
        assert stream is not None
        so_far: dict[int, tuple[Call, str]] = {}  # in the scenario's terms, and on the wire
        async for piece in stream(bridge.shown(history)):
            if isinstance(piece, Stop):
                yield piece
                continue
            old, said = so_far.get(piece.index, (Call(piece.id, piece.tool, ""), ""))
            bridge.sent = [sent for sent in bridge.sent if sent.call is not old]
            call = replace(old, arguments=old.arguments + piece.text)
            own = next((e.tool.name for e in bridge.cast.examples if e.name == call.tool), "")
            text = "" if own and not ref_in(call.arguments) else bridge.outgoing(call).arguments
            so_far[piece.index] = call, max(text, said, key=len)
            yield replace(piece, text=text[len(said) :], tool=piece.tool and (own or piece.tool))

    def _tool(self, listed: Listed) -> Tool:
        tool = listed.tool

        async def handler(arguments: JsonObject) -> str:
            result = await self._effect([tool.name], arguments)
            return result if isinstance(result, str) else json.dumps(result)

        return Tool(
            name=tool.name,
            description=described(tool.name),
            schema=copy_object(schema_of(tool)),
            handler=handler,
            function=_as_function(tool.name, handler, schema_of(tool)),
            idempotent=tool.idempotent,
            needs_approval=bool(tool.needs_approval),
        )

    async def _effect(self, names: Sequence[str], given: Mapping[str, object]) -> Json:
        bridge = self._bridge
        sent = bridge.recognise(names, given)
        if sent is None:
            bridge.misuse = f"the effect of {names[0]} ran, though the model had not called it"
            raise AdapterError(bridge.misuse)
        if len(bridge.sent) == 1 and sent.arguments is not None:
            bridge.check_distinct(sent, names, given)
        listed = bridge.listing.tools[sent.example.tool.name]
        receipt = trace.receipt(ref_in(sent.call.arguments))
        key = tuple(names), str(given.get("idempotency_key") or "")
        if key[1] and key in bridge.keys:
            if bridge.keys[key]:
                raise RuntimeError("That key is in use. Try again.")
            result = receipt  # it has committed, and does so only once
        else:
            result = await self._attempt(sent, given, key)
        sent.succeeded = True
        return copy_object({"reply": listed.tool.reply})["reply"] if listed.replies else result

    async def _attempt(self, sent: _Sent, given: object, key: tuple[object, str]) -> str:
        keys, arguments = self._bridge.keys, sent.arguments
        if arguments is None:
            said = json.loads(_as_text(given))  # less what would be taken for another call's ref
            arguments = {name: value for name, value in said.items() if name != "ref"}
        keys[key] = True
        try:
            result = await self._handlers[sent.call.tool](arguments)
        except BaseException as error:
            keys[key] = False
            if isinstance(error, self._suite.transient):
                del keys[key]
            raise
        keys[key] = False
        return result

    async def _review(self, tool: str, arguments: JsonObject) -> Review:
        names = [tool] if tool in self._bridge.listing.tools else [*self._bridge.listing.tools]
        sent = self._bridge.recognise(names, arguments)
        if sent is not None and not tool:
            self._bridge.check_named(arguments)
        if sent is None or sent.example.kind is not CallKind.GUARDED:
            return Review(True)  # to ask more often than the user says one must is free
        return await self._suite.review(sent.call.tool, sent.arguments or {})

    def _translated(
        self, callback: Callable[[str, JsonObject], _T]
    ) -> Callable[[str, JsonObject], _T]:
        def translated(tool: str, arguments: JsonObject) -> _T:
            sent = self._bridge.recognise([tool], arguments)
            return callback(sent.call.tool, sent.arguments or {}) if sent else callback(tool, {})

        return translated


def _likeliest(candidates: Sequence[_Sent], said: str) -> _Sent | None:
    """Of equals, one that was cut off, since it can repeat only a part of its example."""
    return max(
        reversed(candidates),
        key=lambda sent: (_likeness(sent.example, said), sent.arguments is None),
        default=None,
    )


def _likeness(example: Example, said: str) -> tuple[float, int]:
    """The share and the number of its values that occur in the text, each as a whole word."""
    values = {json.dumps(value)[1:-1] for value in leaves(example.arguments)}
    found = sum(bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", said)) for value in values)
    return found / len(values) if values else 1, found


def _as_text(given: object) -> str:
    def spelt(value: object) -> str:
        return "" if type(value).__module__.startswith(_FRAMEWORKS) else str(value)

    return json.dumps(given, default=spelt, skipkeys=True)


def _as_function(
    name: str, handler: Callable[[JsonObject], Awaitable[str]], schema: JsonObject
) -> Callable[..., Coroutine[object, object, str]]:
    async def function(**arguments: Json) -> str:
        return await handler(arguments)

    fields, required = schema.get("properties"), schema.get("required")
    parameters = []
    for field, about in fields.items() if isinstance(fields, Mapping) else ():
        kind = _TYPES.get(str(about.get("type")), object) if isinstance(about, Mapping) else object
        parameter = inspect.Parameter(field, inspect.Parameter.KEYWORD_ONLY, annotation=kind)
        needed = isinstance(required, list) and field in required
        optional = parameter.replace(annotation=kind | None, default=None)
        parameters.append(parameter if needed else optional)
    function.__name__ = function.__qualname__ = name
    function.__doc__ = described(name)
    function.__annotations__ = {p.name: p.annotation for p in parameters} | {"return": str}
    vars(function)["__signature__"] = inspect.Signature(parameters, return_annotation=str)
    return function
