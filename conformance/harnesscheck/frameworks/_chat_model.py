"""The suite's model as a LangChain chat model. It leaves all parsing to LangChain."""

import json
import threading
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, ToolMessage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.output_parsers.openai_tools import make_invalid_tool_call, parse_tool_call
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.tools import BaseTool, StructuredTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from harness_spec import Json
from harnesscheck._dialects.history import member
from harnesscheck.agent import Call, Fragment, Result, Setup, Stop
from harnesscheck.frameworks._shared import ANSWER_ID, Script, Seen, fragments

_FINISH_REASONS = {Stop.DONE: "stop", Stop.TOKEN_LIMIT: "length"}
_Options = Mapping[str, Any]  # whatever was bound to the model


@dataclass
class Part:
    """The model's part in one conversation."""

    setup: Setup
    script: Script
    seen: Seen
    unbound: bool  # the graph binds no tools, and expects calls all the same
    loops_thread: threading.Thread = field(default_factory=threading.current_thread)

    def is_for_tools(self, options: _Options) -> bool:
        offered = dict(map(_name_and_description, options.get("tools", ())))
        return self.script.is_for_tools(self.setup, offered) or (self.unbound and not offered)

    def words(self, options: _Options, *, aside: bool) -> tuple[str, list[Call]]:
        """Text, or a call to the schema that was asked for. Never to a tool that could run."""
        tools = options.get("tools", ())
        asked = tools if options.get("structured") else filter(_is_schema, tools)
        if schemas := [convert_to_openai_tool(tool)["function"] for tool in asked]:
            arguments = self.script.words(schemas[0].get("parameters", {}), aside=aside)
            return "", [Call(ANSWER_ID, schemas[0]["name"], arguments)]
        schema: Json = member(options.get("response_format"), "json_schema", "schema")
        return self.script.words(schema, aside=aside), []


class ScriptedModel(BaseChatModel):
    part: Any  # a Part, which Pydantic is not to copy or check
    require_finish_signal: bool | None = True  # as the client of OpenAI's own API does

    @property
    def _llm_type(self) -> str:
        return "harnesscheck"

    def bind_tools(
        self, tools: Sequence[object], **options: object
    ) -> Runnable[LanguageModelInput, AIMessage]:
        self.part.seen.more.add("binds")
        return self.bind(
            tools=tools, structured="ls_structured_output_format" in options, **options
        )

    def _get_invocation_params(self, *given: object, **options: object) -> dict[str, object]:
        return {"_type": self._llm_type}  # describing the tools costs more than a whole request

    async def _agenerate(
        self, messages: list[BaseMessage], *more: object, **options: object
    ) -> ChatResult:
        part: Part = self.part
        aside = not part.is_for_tools(options)
        calls = [] if aside else await part.setup.model(list(shown(messages)))
        text, calls = ("", [*calls]) if calls else part.words(options, aside=aside)
        parsed, invalid = [], []
        for call in calls:  # as the providers' integrations sort them
            raw = {"id": call.id, "function": {"name": call.tool, "arguments": call.arguments}}
            try:
                parsed.append(parse_tool_call(raw))
            except ValueError as error:
                invalid.append(make_invalid_tool_call(raw, str(error)))
        message = AIMessage(text, tool_calls=parsed, invalid_tool_calls=invalid)
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _astream(
        self, messages: list[BaseMessage], *more: object, **options: object
    ) -> AsyncIterator[ChatGenerationChunk]:
        part: Part = self.part
        aside, silent = not part.is_for_tools(options), True
        stop = Stop.DONE if aside else None
        if not aside:
            part.seen.streams = True
            async for piece in fragments(part.setup, list(shown(messages))):
                if isinstance(piece, Stop):
                    stop = piece
                else:
                    silent = False
                    yield _chunk("", [piece])
        if silent:
            text, calls = part.words(options, aside=aside)
            yield _chunk(text, [Fragment(0, c.arguments, c.id, c.tool) for c in calls])
        if stop is not None:
            finish = {"finish_reason": _FINISH_REASONS[stop]}
            yield ChatGenerationChunk(message=AIMessageChunk(content=""), generation_info=finish)

    def _generate(
        self, messages: list[BaseMessage], *more: object, **options: object
    ) -> ChatResult:
        """For a node that is a plain function, which the graph runs in an executor's thread."""
        part = self._off_the_loop()
        return part.setup.blocking(self._agenerate)(messages, **options)

    def _stream(
        self, messages: list[BaseMessage], *more: object, **options: object
    ) -> Iterator[ChatGenerationChunk]:
        chunks = self._astream(messages, **options)

        async def following() -> ChatGenerationChunk | None:
            return await anext(chunks, None)

        return iter(self._off_the_loop().setup.blocking(following), None)

    def _off_the_loop(self) -> Part:
        part: Part = self.part
        if threading.current_thread() is part.loops_thread:
            raise RuntimeError("`model.invoke` would block the event loop: await `model.ainvoke`")
        return part


def shown(messages: Sequence[BaseMessage]) -> Iterator[Call | Result]:
    return (item for item in _items(messages) if item.id != ANSWER_ID)


def _items(messages: Sequence[BaseMessage]) -> Iterator[Call | Result]:
    for message in messages:
        if isinstance(message, ToolMessage):
            yield Result(message.tool_call_id, str(message.text))
        elif isinstance(message, AIMessage):
            for call in message.tool_calls:
                yield Call(call["id"] or "", call["name"], json.dumps(call["args"]))
            for broken in message.invalid_tool_calls:  # the integrations send these back too
                yield Call(broken["id"] or "", broken["name"] or "", broken["args"] or "")


def _chunk(text: str, pieces: Sequence[Fragment]) -> ChatGenerationChunk:
    calls = [
        tool_call_chunk(name=p.tool or None, args=p.text, id=p.id or None, index=p.index)
        for p in pieces
    ]
    return ChatGenerationChunk(message=AIMessageChunk(content=text, tool_call_chunks=calls))


def _is_schema(tool: object) -> bool:
    """`create_agent` offers a `response_format` as a tool with no function."""
    return type(tool) is StructuredTool and tool.func is None and tool.coroutine is None


def _name_and_description(tool: Any) -> tuple[str, str]:
    if isinstance(tool, BaseTool):
        return tool.name, tool.description
    function = convert_to_openai_tool(tool).get("function", {})  # a provider's own tool has none
    return function.get("name", ""), function.get("description", "")
