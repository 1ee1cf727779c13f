"""OpenAI Responses."""

from collections.abc import Iterator

from harness_spec import Json, JsonObject
from harnesscheck._dialects import chat
from harnesscheck._dialects.history import (
    Item,
    Malformed,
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
from harnesscheck._dialects.writer import ReplyWriter, event

_USAGE: Json = {
    "input_tokens": 10,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 10,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 20,
}


def history(items: Json) -> list[Item]:
    """Read a request's `input`, or a response's `output`. Raises Malformed.

    Reasoning, and the calls of tools that the provider runs itself, are left out.
    """
    return [item for at, entry in enumerate(_entries(items)) for item in _items(entry, at)]


def _entries(items: Json) -> list[JsonObject]:
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    return as_objects(items, "input")


def _items(entry: JsonObject, at: int) -> Iterator[Item]:
    where = f"input[{at}]"
    match entry.get("type", "message"):
        case "message":
            yield Message(as_role(entry.get("role"), where), text_of(entry.get("content")), at)
        case "function_call" | "custom_tool_call":
            yield ToolCall(
                as_string(entry.get("call_id"), f"{where}.call_id"),
                as_string(entry.get("name"), f"{where}.name"),
                json_text(entry.get("arguments", entry.get("input", ""))),
                at,
                text_of(entry.get("namespace")),
            )
        case "function_call_output" | "custom_tool_call_output":
            id = as_string(entry.get("call_id"), f"{where}.call_id")
            yield ToolResult(id, text_of(entry.get("output")), at)


class Store:
    """What the provider remembers, so that a client can send an id in place of the history."""

    def __init__(self) -> None:
        self._replies: dict[str, tuple[list[JsonObject], Writer]] = {}

    def keep(self, body: JsonObject, reply: "Writer") -> None:
        """`body` is the request as `expanded` gave it."""
        self._replies[reply.id] = (_entries(body.get("input")), reply)

    def expanded(self, body: JsonObject) -> JsonObject:
        """The request with all of its history spelled out. Raises Malformed."""
        if body.get("conversation"):
            raise Malformed("the Conversations API is not served; use previous_response_id")
        earlier: list[JsonObject] = []
        if previous := text_of(body.get("previous_response_id")):
            if previous not in self._replies:
                raise Malformed(f"Previous response with id {previous!r} not found.")
            asked, reply = self._replies[previous]
            earlier = [*asked, *reply.output()]
        return {**body, "input": [*earlier, *map(self._resolved, _entries(body.get("input")))]}

    def _resolved(self, entry: JsonObject) -> JsonObject:
        if entry.get("type") != "item_reference" and entry.keys() != {"id"}:
            return entry
        for _, reply in self._replies.values():
            for item in reply.output():
                if item["id"] == entry.get("id"):
                    return item
        raise Malformed(f"Item with id {entry.get('id')!r} not found.")


def request(body: JsonObject) -> Request:
    wanted = member(body, "text", "format")
    return Request(
        text_of(body.get("model")),
        tuple(history(body.get("input"))),
        tuple(_offered(body.get("tools"), "")),
        body.get("stream") is True,
        {"type": "object"} if member(wanted, "type") == "json_object" else member(wanted, "schema"),
    )


def _offered(tools: Json, namespace: str) -> Iterator[OfferedTool]:
    for tool in as_objects(tools, "tools"):
        name = text_of(tool.get("name"))
        if tool.get("type") == "namespace":
            yield from _offered(tool.get("tools"), name)
        elif name:
            description = text_of(tool.get("description"))
            yield OfferedTool(name, description, tool.get("parameters"), namespace)


class Writer(ReplyWriter):
    interleaves = True

    def __init__(self, request: Request, number: int) -> None:
        super().__init__(request, number)
        self.id = f"resp_{number}"
        self._events = 0
        self._cut_off: set[int] = set()

    def start(self) -> bytes:
        response = self._response("in_progress", [])
        return self._event("created", response=response) + self._event(
            "in_progress", response=response
        )

    def output(self) -> list[JsonObject]:
        if self.words:
            return [self._message("completed", [self._part(self.words)])]
        return [self._call(index) for index in range(len(self.calls))]

    def whole(self, token_limit: bool = False) -> JsonObject:
        if not token_limit:
            return {**self._response("completed", self.output()), "usage": _USAGE}
        why = {"incomplete_details": {"reason": "max_output_tokens"}, "usage": _USAGE}
        return {**self._response("incomplete", self.output()), **why}

    def stream_error(self) -> bytes:
        error = {"code": "server_error", "message": "The server had an error."}
        return self._event("failed", response={**self._response("failed", []), "error": error})

    @staticmethod
    def error(status: int, message: str) -> JsonObject:
        return chat.Writer.error(status, message)

    def _text(self) -> bytes:
        at: JsonObject = {"item_id": f"msg_{self.number}", "output_index": 0, "content_index": 0}
        events = (
            self._event("output_item.added", output_index=0, item=self._message("in_progress", [])),
            self._event("content_part.added", **at, part=self._part("")),
            self._event("output_text.delta", **at, delta=self.words, logprobs=[]),
            self._event("output_text.done", **at, text=self.words, logprobs=[]),
            self._event("content_part.done", **at, part=self._part(self.words)),
            self._event("output_item.done", output_index=0, item=self.output()[0]),
        )
        return b"".join(events)

    def _begin_call(self, index: int) -> bytes:
        item = {**self._call(index), "status": "in_progress"}
        return self._event("output_item.added", output_index=index, item=item)

    def _arguments(self, index: int, fragment: str) -> bytes:
        return self._event("function_call_arguments.delta", **self._at(index), delta=fragment)

    def _end_call(self, index: int, cut_off: bool) -> bytes:
        call = self.calls[index]
        if cut_off:
            self._cut_off.add(index)
        return self._event(
            "function_call_arguments.done",
            **self._at(index),
            name=call.name,
            arguments=call.arguments,
        ) + self._event("output_item.done", output_index=index, item=self._call(index))

    def _finish(self, token_limit: bool) -> bytes:
        kind = "incomplete" if token_limit else "completed"
        return self._event(kind, response=self.whole(token_limit))

    def _event(self, kind: str, **fields: Json) -> bytes:
        self._events += 1
        name = f"response.{kind}"
        return event({"type": name, "sequence_number": self._events - 1, **fields}, name)

    def _response(self, status: str, output: Json) -> JsonObject:
        return {
            "id": self.id,
            "object": "response",
            "created_at": 1_800_000_000,
            "model": self.request.model,
            "status": status,
            "output": output,
            "error": None,
            "incomplete_details": None,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }

    def _at(self, index: int) -> JsonObject:
        return {"item_id": f"fc_{self.number}_{index}", "output_index": index}

    def _call(self, index: int) -> JsonObject:
        call = self.calls[index]
        return {
            "type": "function_call",
            "id": self._at(index)["item_id"],
            "call_id": call.id,
            "name": call.name,
            "arguments": call.arguments,
            "status": "incomplete" if index in self._cut_off else "completed",
            **({"namespace": call.namespace} if call.namespace else {}),
        }

    def _message(self, status: str, content: Json) -> JsonObject:
        head = {"type": "message", "id": f"msg_{self.number}", "role": "assistant"}
        return {**head, "status": status, "content": content}

    @staticmethod
    def _part(text: str) -> JsonObject:
        return {"type": "output_text", "text": text, "annotations": []}
