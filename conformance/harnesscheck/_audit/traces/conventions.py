"""What a span says of a tool's run or a model's request, under GenAI's names or OpenInference's."""

import json
import marshal
import re
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

from harness_spec import Json
from harness_spec._internal import canonical
from harnesscheck._audit import histories
from harnesscheck._audit.histories import HistoryFault, Kind, in_doubt
from harnesscheck._audit.traces.formats import (
    MISSHAPEN,
    Exported,
    Unchecked,
    failure,
    may_lack_attributes,
    times,
)
from harnesscheck._dialects.history import Item, Message, ToolCall, ToolResult

# Plain values throughout, so that `marshal` can put a span on disk.
TOOL, MODEL, AGENT, OTHER = range(4)
# How a run ended. After FAILED, nobody can tell from outside whether the tool took effect.
OK, CANCELLED, TIMED_OUT, IN_DOUBT, FAILED, NO_EFFECT = range(6)
Issued: TypeAlias = tuple[int, str, str, str]  # a call by the model: message, tool, id, arguments

_OPERATIONS = {
    **dict.fromkeys(("execute_tool", "TOOL"), TOOL),
    **dict.fromkeys(("chat", "text_completion", "generate_content", "LLM"), MODEL),
    **dict.fromkeys(("invoke_agent", "AGENT"), AGENT),
}
_DECODER = json.JSONDecoder()
_SAID = {"user": Message("user", ""), "assistant": Message("assistant", "")}  # no rule reads words
_HIDDEN = "__REDACTED__"
_CANCEL = re.compile(r"(?i)cancell?ed|abort_?error|KeyboardInterrupt")
_TIMEOUT = re.compile(r"(?i)timed?[ _-]?out|deadline.?exceeded")
_NO_EFFECT = re.compile(
    r"(?i)transient|rate_?limit|connect(ion)?_?refused|(connect|pool)_?timeout|ConnectError"
    r"|GraphInterrupt|ApprovalRequired|CallDeferred"
)
_NEVER_ENTERED = {"pydantic_ai.tool.failure_stage", "pydantic_ai.tool.deferral.name"}
_LEADING_TYPE = re.compile(r"[\w.]+(?=[:(])")
_ANSWERS = re.compile(r'"tool_call_id": ?"([^"\\]+)"')


class Span(NamedTuple):
    id: str
    parent: str
    conversation: str
    role: int = OTHER
    file: int = 0
    line: int = 0
    start: int = 0
    end: int = 0
    source: str = ""  # which convention it follows: two instrumentations may record one run
    # Of a tool's run. A text that the span does not give is empty.
    tool: str = ""
    call: str = ""
    arguments: str = ""
    ending: int = OK
    error: str = ""
    # Of a model's request. None is what the span does not show.
    replied: tuple[Issued, ...] | None = None
    shown: tuple[Issued, ...] | None = None
    faults: tuple[tuple[str, str], ...] = ()  # of the history shown: rule and text
    suspects: tuple[str, ...] = ()
    # Filled in once the whole trace is known.
    trace: str = ""
    agent: str = ""  # the nearest agent span above it
    cut_off: bool = False  # its trace has no root, as after a kill, or one that was cancelled


# From all of its fields, without the Python call that `Span(...)` and `_make` cost.
as_span: Callable[[tuple[object, ...]], Span] = partial(tuple.__new__, Span)
_NO_RUN, _NO_REQUEST, _NO_TRACE = ("", "", "", OK, ""), (None, None, (), ()), ("", "", False)


def read(span: Exported, file: int, line: int, idempotent: Collection[str]) -> Span:
    get = span.attributes.get
    conversation = str(get("gen_ai.conversation.id") or get("session.id") or "")
    operation, kind = get("gen_ai.operation.name"), get("openinference.span.kind")
    role = _OPERATIONS.get(str(operation if kind is None else kind), OTHER)
    if role == OTHER and kind is not None:
        role = _OPERATIONS.get(str(operation), OTHER)
    if not operation and not kind:
        role = TOOL if get("gen_ai.tool.name") else MODEL if get("gen_ai.request.model") else OTHER
    if role in (AGENT, OTHER):
        if not span.parent and (failed := failure(span)) and _CANCEL.search("".join(failed)):
            return Span(span.id, "", conversation, role, ending=CANCELLED)
        return Span(span.id, span.parent, conversation, role)
    source = "OpenInference" if kind else "GenAI"
    start, end = times(span.body)
    where = (span.id, span.parent, conversation, role, file, line, start, end, source)
    if role == TOOL:
        return as_span(where + _run(span) + _NO_REQUEST + _NO_TRACE)
    return as_span(where + _NO_RUN + _request(span, idempotent) + _NO_TRACE)


def _run(span: Exported) -> tuple[str, str, str, int, str]:
    said = span.attributes
    tool = _first(said, "gen_ai.tool.name", "tool.name")
    tool = tool or str(span.body.get("name") or "").removeprefix("execute_tool ")
    call = _first(said, "gen_ai.tool.call.id", "tool.id", "tool_call.id")
    arguments = _first(said, "gen_ai.tool.call.arguments", "tool_arguments", "input.value")
    result = _first(said, "gen_ai.tool.call.result", "tool_response", "output.value")
    # LangChain's tool spans name their call only inside the message that they return.
    if not call and result.startswith("{") and (named := _ANSWERS.findall(result)):
        call = named[-1]
    ending, error = OK, ""
    if not _NEVER_ENTERED.isdisjoint(said):
        ending = NO_EFFECT
    elif failed := failure(span):
        kind, message = failed
        kind = kind or (found[0] if (found := _LEADING_TYPE.match(message)) else "")
        error = message if message.startswith(kind) else f"{kind.rpartition('.')[2]}: {message}"
        error = error.removesuffix(": ")
        if _NO_EFFECT.search(kind):
            ending = NO_EFFECT
        elif _CANCEL.search(kind):
            ending = CANCELLED
        elif _TIMEOUT.search(kind or message):
            ending = TIMED_OUT
        else:
            ending = IN_DOUBT if in_doubt(error) or in_doubt(result) else FAILED
    elif in_doubt(result):  # a framework may hand the model an error, and call that a success
        ending, error = IN_DOUBT, result
    elif not call and "input.value" in said and "output.value" not in said:
        ending = FAILED  # so looks a LangGraph tool that paused for a review, and will start over
    return tool, call, arguments, ending, error[:80]


def _first(attributes: Mapping[str, Json], *names: str) -> str:
    for name in names:
        if (value := attributes.get(name)) is not None and value != _HIDDEN:
            return _text(value)
    return ""


def _request(
    span: Exported, idempotent: Collection[str]
) -> tuple[
    tuple[Issued, ...] | None,
    tuple[Issued, ...] | None,
    tuple[tuple[str, str], ...],
    tuple[str, ...],
]:
    said = span.attributes
    if "gen_ai.input.messages" in said or "gen_ai.output.messages" in said:
        history = _parts(said.get("gen_ai.input.messages"))
        reply, raw = _parts(said.get("gen_ai.output.messages")), ""
    elif may_lack_attributes(span):
        history, reply, raw = None, None, ""
    else:
        history, reply = (_flattened(said, f"llm.{way}_messages.") for way in ("input", "output"))
        raw = _first(said, "input.value")
    if reply is None and failure(span):
        reply = []
    if history is None or len(history) < 2:  # a lone prompt, as in most first requests
        return _calls(reply), _calls(history), (), ()
    faults = histories.faults(history, sent=True, merges=True)
    return (
        _calls(reply),
        _calls(history),
        tuple([(fault.rule, fault.text) for fault in faults if not _is_lost(fault, raw)]),
        tuple([text for _, text in histories.suspects(history, idempotent)]),
    )


def _calls(items: list[Item] | None) -> tuple[Issued, ...] | None:
    if items is None:
        return None
    return tuple([(i.position, i.name, i.id, i.arguments) for i in items if type(i) is ToolCall])


def _is_lost(fault: HistoryFault, raw: str) -> bool:
    """Flattening loses calls that do not parse, and all results but one of a message."""
    key = "id|call_id" if fault.kind is Kind.NO_CALL else "tool_call_id|tool_use_id"
    missing = fault.kind in (Kind.NO_CALL, Kind.NO_RESULT)
    return missing and re.search(rf'"({key})": ?{re.escape(json.dumps(fault.id))}', raw) is not None


def _parts(messages: Unchecked) -> list[Item] | None:
    """GenAI's messages. None if they are missing, cut short, or lack the ids of their calls."""
    items: list[Item] = []
    try:
        for at, message in enumerate(_parsed(messages)):
            role = message["role"]
            for part in message["parts"]:
                kind = part["type"]
                if kind == "text" and role in _SAID:
                    items.append(_SAID[role])
                elif kind == "tool_call" and not part.get("builtin"):
                    arguments = _arguments(part.get("arguments", ""))
                    items.append(ToolCall(_name(part["id"]), _name(part["name"]), arguments, at))
                elif kind == "tool_call_response" and not part.get("builtin"):
                    result = part.get("response", part.get("result", ""))
                    items.append(ToolResult(_name(part["id"]), _text(result), at))
    except MISSHAPEN:
        return None
    return items


def _flattened(said: Unchecked, prefix: str) -> list[Item] | None:
    """OpenInference's messages, which have an attribute for each field."""
    items: list[Item] = []
    at = 0
    try:
        while role := said.get(f"{(message := f'{prefix}{at}.message.')}role"):
            if role == "tool" or f"{message}tool_call_id" in said:
                text = _text(said.get(f"{message}content", ""))
                items.append(ToolResult(_name(said[f"{message}tool_call_id"]), text, at))
            elif role in _SAID:
                items.append(_SAID[role])
            number = 0
            while f"{(call := f'{message}tool_calls.{number}.tool_call.')}function.name" in said:
                id, name = _name(said[f"{call}id"]), _name(said[f"{call}function.name"])
                items.append(ToolCall(id, name, _first(said, f"{call}function.arguments"), at))
                number += 1
            at += 1
    except MISSHAPEN:
        return None
    return items if at and f"{prefix}{at + 1}.message.role" not in said else None


def _parsed(messages: Unchecked) -> Unchecked:
    return _DECODER.raw_decode(messages.lstrip())[0] if type(messages) is str else messages


def _text(value: Json) -> str:
    return value if type(value) is str else canonical(value)


def _arguments(value: Unchecked) -> str:
    """Each later request shows a call again, and to marshal it is much quicker than to print it."""
    return value if type(value) is str else _printed(marshal.dumps(value, 2))


@lru_cache(256)
def _printed(value: bytes) -> str:
    return canonical(marshal.loads(value))


def _name(value: object) -> str:
    if type(value) is not str or not value or value == _HIDDEN:
        raise ValueError("no name")
    return value
