"""Google's generateContent and streamGenerateContent."""

import re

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

_USAGE = {"promptTokenCount": 10, "candidatesTokenCount": 10, "totalTokenCount": 20}
_ERRORS = {400: "INVALID_ARGUMENT", 404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 503: "UNAVAILABLE"}


def history(contents: Json) -> list[Item]:
    """Read a request's `contents`. Raises Malformed.

    Ids are optional here. A call without one gets one, and a result whose id is no open call's
    answers the oldest open call of its name.
    """
    items: list[Item] = []
    unanswered: list[ToolCall] = []
    for at, content in enumerate(as_objects(contents, "contents")):
        for number, part in enumerate(as_objects(content.get("parts"), f"contents[{at}].parts")):
            where = f"contents[{at}].parts[{number}]"
            if call := _field(part, "functionCall"):
                id = text_of(member(call, "id")) or f"{at}.{number}"
                name = as_string(member(call, "name"), f"{where}.functionCall.name")
                unanswered.append(ToolCall(id, name, json_text(member(call, "args") or {}), at))
                items.append(unanswered[-1])
            elif result := _field(part, "functionResponse"):
                response = member(result, "response")
                failed = member(response, "error") is not None
                items.append(ToolResult(_pair(result, unanswered), json_text(response), at, failed))
            elif "text" in part and not part.get("thought"):
                role = as_role(content.get("role") or "user", f"contents[{at}]")
                items.append(Message(role, text_of(part["text"]), at))
    return items


def _pair(result: Json, unanswered: list[ToolCall]) -> str:
    id, name = text_of(member(result, "id")), text_of(member(result, "name"))
    calls = [c for c in unanswered if c.id == id] or [c for c in unanswered if c.name == name]
    if not calls:
        return id or name
    unanswered.remove(calls[0])
    return calls[0].id


def _field(value: Json, name: str) -> Json:
    """The API takes each name in snake case too, and its own SDK sends both kinds."""
    return member(value, name) or member(value, re.sub("([A-Z])", r"_\1", name).lower())


def request(body: JsonObject, model: str, stream: bool) -> Request:
    """The model's name, and whether to stream, stand in the URL."""
    config = _field(body, "generationConfig")
    schema = _field(config, "responseJsonSchema") or _field(config, "responseSchema")
    wants_json = _field(config, "responseMimeType") == "application/json"
    return Request(
        model,
        tuple(history(body.get("contents"))),
        tuple(
            OfferedTool(
                text_of(function.get("name")),
                text_of(function.get("description")),
                _field(function, "parametersJsonSchema") or function.get("parameters"),
            )
            for tool in as_objects(body.get("tools"), "tools")
            for function in as_objects(_field(tool, "functionDeclarations"), "functionDeclarations")
        ),
        stream,
        schema or ({"type": "object"} if wants_json else None),
    )


class Writer(ReplyWriter):
    """A call arrives in one piece, once it is complete."""

    @property
    def can_break_arguments(self) -> bool:
        return False

    def start(self) -> bytes:
        return b""

    def whole(self, token_limit: bool = False) -> JsonObject:
        text: list[Json] = [{"text": self.words}] if self.words else []
        return self._last([*text, *(p for call in self.calls for p in _parts(call))], token_limit)

    def stream_error(self) -> bytes:
        return event(self.error(503, "The model is overloaded. Please try again later."))

    @staticmethod
    def error(status: int, message: str) -> JsonObject:
        name = _ERRORS.get(status, "INTERNAL")
        return {"error": {"code": status, "message": message, "status": name}}

    def _text(self) -> bytes:
        return event(self._chunk([{"text": self.words}]))

    def _begin_call(self, index: int) -> bytes:
        return b""

    def _arguments(self, index: int, fragment: str) -> bytes:
        return b""

    def _end_call(self, index: int, cut_off: bool) -> bytes:
        parts = _parts(self.calls[index])
        return event(self._chunk(parts)) if parts else b""

    def _finish(self, token_limit: bool) -> bytes:
        return event(self._last([], token_limit))

    def _last(self, parts: list[Json], token_limit: bool) -> JsonObject:
        reason = "MAX_TOKENS" if token_limit else "STOP"
        return {
            **self._chunk(parts or [{"text": ""}], finishReason=reason),
            "usageMetadata": _USAGE,
        }

    def _chunk(self, parts: list[Json], **more: Json) -> JsonObject:
        candidate: Json = {"content": {"role": "model", "parts": parts}, "index": 0, **more}
        about = {"modelVersion": self.request.model, "responseId": f"response-{self.number}"}
        return {"candidates": [candidate], **about}


def _parts(call: ToolCall) -> list[Json]:
    arguments = parsed_object(call.arguments)
    if arguments is None:
        return []
    return [{"functionCall": {"id": call.id, "name": call.name, "args": arguments}}]
