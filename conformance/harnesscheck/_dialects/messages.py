"""Anthropic Messages."""

from collections.abc import Iterator

from harness_spec import Json, JsonObject
from harnesscheck._dialects.history import (
    Item,
    Message,
    OfferedTool,
    Request,
    ToolCall,
    ToolResult,
    as_objects,
    as_role,
    as_string,
    json_text,
    member,
    text_of,
)
from harnesscheck._dialects.writer import ReplyWriter, event, parsed_object

_USAGE = {"input_tokens": 10, "output_tokens": 10}
_ERRORS = {429: "rate_limit_error", 500: "api_error", 529: "overloaded_error"}
_USER_MEDIA = ("image", "document")


def history(messages: Json) -> list[Item]:
    """Read a request's `messages`. Raises Malformed.

    Thinking, and the calls of tools that the provider runs itself, are left out.
    """
    entries = enumerate(as_objects(messages, "messages"))
    return [item for at, message in entries for item in _items(message, at)]


def _items(message: JsonObject, at: int) -> Iterator[Item]:
    role, content = as_role(message.get("role"), f"messages[{at}]"), message.get("content")
    if isinstance(content, str):
        yield Message(role, content, at)
        return
    for number, block in enumerate(as_objects(content, f"messages[{at}].content")):
        where, kind = f"messages[{at}].content[{number}]", block.get("type")
        if kind == "tool_use":
            id, name = (as_string(block.get(key), f"{where}.{key}") for key in ("id", "name"))
            yield ToolCall(id, name, json_text(block.get("input", {})), at)
        elif kind == "tool_result":
            id = as_string(block.get("tool_use_id"), f"{where}.tool_use_id")
            yield ToolResult(id, text_of(block.get("content")), at, block.get("is_error") is True)
        elif kind == "text" or kind in _USER_MEDIA:
            yield Message(role, text_of(block.get("text")), at)


def request(body: JsonObject) -> Request:
    return Request(
        text_of(body.get("model")),
        tuple(history(body.get("messages"))),
        tuple(
            OfferedTool(
                text_of(tool.get("name")),
                text_of(tool.get("description")),
                tool.get("input_schema"),
            )
            for tool in as_objects(body.get("tools"), "tools")
        ),
        body.get("stream") is True,
        member(body, "output_config", "format", "schema")
        or member(body, "output_format", "schema"),
    )


class Writer(ReplyWriter):
    @property
    def can_break_arguments(self) -> bool:
        return self.request.stream

    def start(self) -> bytes:
        return _event("message_start", message=self._message([], None))

    def whole(self, token_limit: bool = False) -> JsonObject:
        text: list[Json] = [{"type": "text", "text": self.words}] if self.words else []
        return self._message([*text, *map(_block, self.calls)], self._reason(token_limit))

    def stream_error(self) -> bytes:
        return event(self.error(529, "Overloaded"), "error")

    @staticmethod
    def error(status: int, message: str) -> JsonObject:
        kind = _ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}

    def _text(self) -> bytes:
        return (
            _event("content_block_start", index=0, content_block={"type": "text", "text": ""})
            + _event(
                "content_block_delta", index=0, delta={"type": "text_delta", "text": self.words}
            )
            + _event("content_block_stop", index=0)
        )

    def _begin_call(self, index: int) -> bytes:
        return _event("content_block_start", index=index, content_block=_block(self.calls[index]))

    def _arguments(self, index: int, fragment: str) -> bytes:
        delta = {"type": "input_json_delta", "partial_json": fragment}
        return _event("content_block_delta", index=index, delta=delta)

    def _end_call(self, index: int, cut_off: bool) -> bytes:
        return _event("content_block_stop", index=index)

    def _finish(self, token_limit: bool) -> bytes:
        delta = {"stop_reason": self._reason(token_limit), "stop_sequence": None}
        return _event("message_delta", delta=delta, usage=_USAGE) + _event("message_stop")

    def _reason(self, token_limit: bool) -> str:
        return "max_tokens" if token_limit else "tool_use" if self.calls else "end_turn"

    def _message(self, content: Json, reason: str | None) -> JsonObject:
        return {
            "id": f"msg_{self.number}",
            "type": "message",
            "role": "assistant",
            "model": self.request.model,
            "content": content,
            "stop_reason": reason,
            "stop_sequence": None,
            "usage": _USAGE,
        }


def _event(kind: str, **fields: Json) -> bytes:
    return event({"type": kind, **fields}, kind)


def _block(call: ToolCall) -> JsonObject:
    arguments = parsed_object(call.arguments) or {}
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}
