"""OpenAI Chat Completions."""

from collections.abc import Iterator

from harness_spec import Json, JsonObject
from harnesscheck._dialects.history import (
    Item,
    Message,
    OfferedTool,
    Request,
    ToolCall,
    ToolResult,
    as_object,
    as_objects,
    as_role,
    as_string,
    json_text,
    member,
    text_of,
)
from harnesscheck._dialects.writer import ReplyWriter, event

_USAGE = {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}


def history(messages: Json) -> list[Item]:
    """Read a request's `messages`. Raises Malformed."""
    entries = enumerate(as_objects(messages, "messages"))
    return [item for at, message in entries for item in _items(message, at)]


def _items(message: JsonObject, at: int) -> Iterator[Item]:
    where, text = f"messages[{at}]", text_of(message.get("content"))
    if message.get("role") == "tool":
        yield ToolResult(as_string(message.get("tool_call_id"), f"{where}.tool_call_id"), text, at)
        return
    role = as_role(message.get("role"), where)
    calls = as_objects(message.get("tool_calls"), f"{where}.tool_calls")
    if text or not calls:
        yield Message(role, text, at)
    for number, call in enumerate(calls):
        place = f"{where}.tool_calls[{number}]"
        body = as_object(call.get("function") or call.get("custom"), f"{place}.function")
        yield ToolCall(
            as_string(call.get("id"), f"{place}.id"),
            as_string(body.get("name"), f"{place}.function.name"),
            json_text(body.get("arguments", body.get("input", ""))),
            at,
        )


def request(body: JsonObject) -> Request:
    functions = [tool.get("function") for tool in as_objects(body.get("tools"), "tools")]
    return Request(
        text_of(body.get("model")),
        tuple(history(body.get("messages"))),
        tuple(
            OfferedTool(
                text_of(member(function, "name")),
                text_of(member(function, "description")),
                member(function, "parameters"),
            )
            for function in functions
            if function
        ),
        body.get("stream") is True,
        _answer_schema(body.get("response_format")),
    )


def _answer_schema(wanted: Json) -> Json:
    if member(wanted, "type") == "json_object":
        return {"type": "object"}
    return member(wanted, "json_schema", "schema")


class Writer(ReplyWriter):
    interleaves = True

    def start(self) -> bytes:
        return self._chunk({"role": "assistant", "content": ""})

    def whole(self, token_limit: bool = False) -> JsonObject:
        message: dict[str, Json] = {"role": "assistant", "content": self.words or None}
        if self.calls:
            message["tool_calls"] = [_call(call) for call in self.calls]
        choice: Json = {"index": 0, "message": message, "finish_reason": self._reason(token_limit)}
        return {**self._head("chat.completion"), "choices": [choice], "usage": _USAGE}

    def stream_error(self) -> bytes:
        return event(self.error(500, "The server had an error while processing your request."))

    @staticmethod
    def error(status: int, message: str) -> JsonObject:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        code = "rate_limit_exceeded" if status == 429 else None
        return {"error": {"message": message, "type": code or kind, "param": None, "code": code}}

    def _text(self) -> bytes:
        return self._chunk({"content": self.words})

    def _begin_call(self, index: int) -> bytes:
        return self._chunk({"tool_calls": [{"index": index, **_call(self.calls[index])}]})

    def _arguments(self, index: int, fragment: str) -> bytes:
        return self._chunk({"tool_calls": [{"index": index, "function": {"arguments": fragment}}]})

    def _end_call(self, index: int, cut_off: bool) -> bytes:
        return b""

    def _finish(self, token_limit: bool) -> bytes:
        return self._chunk({}, self._reason(token_limit), usage=_USAGE) + b"data: [DONE]\n\n"

    def _reason(self, token_limit: bool) -> str:
        return "length" if token_limit else "tool_calls" if self.calls else "stop"

    def _head(self, kind: str) -> JsonObject:
        id = f"chatcmpl-{self.number}"
        return {"id": id, "object": kind, "created": 1_800_000_000, "model": self.request.model}

    def _chunk(self, delta: Json, reason: str | None = None, **more: Json) -> bytes:
        choice: Json = {"index": 0, "delta": delta, "finish_reason": reason}
        return event({**self._head("chat.completion.chunk"), "choices": [choice], **more})


def _call(call: ToolCall) -> JsonObject:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function}
