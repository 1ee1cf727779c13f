"""A conversation and a model request, in terms that all four dialects share."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from harness_spec import Json, JsonObject

Role: TypeAlias = Literal["system", "user", "assistant"]


class Malformed(ValueError):
    """The JSON is not what the dialect prescribes. The text says where."""


@dataclass(frozen=True, slots=True)
class Message:
    """Words from the system, the user or the model."""

    role: Role
    text: str
    position: int = 0  # the index, in the provider's own list, of the entry that held it


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # JSON text, which may be broken
    position: int = 0
    namespace: str = ""  # Responses can group tools


@dataclass(frozen=True, slots=True)
class ToolResult:
    id: str
    text: str
    position: int = 0
    is_error: bool = False  # only Messages and Gemini can say so


Item: TypeAlias = Message | ToolCall | ToolResult


@dataclass(frozen=True, slots=True)
class OfferedTool:
    name: str
    description: str
    schema: Json
    namespace: str = ""


@dataclass(frozen=True, slots=True)
class Request:
    model: str
    history: tuple[Item, ...]
    tools: tuple[OfferedTool, ...]
    stream: bool
    answer_schema: Json = None  # what the text of the answer must fit, if JSON is asked for


def as_object(value: Json, where: str) -> JsonObject:
    if not isinstance(value, Mapping):
        raise Malformed(f"{where} must be an object")
    return value


def as_objects(value: Json, where: str) -> list[JsonObject]:
    """Null counts as an empty list."""
    if value is None:
        return []
    if isinstance(value, str) or not isinstance(value, Sequence):
        raise Malformed(f"{where} must be a list")
    return [as_object(item, f"{where}[{at}]") for at, item in enumerate(value)]


def as_string(value: Json, where: str) -> str:
    if not isinstance(value, str):
        raise Malformed(f"{where} must be a string")
    return value


def as_role(value: Json, where: str) -> Role:
    match value:
        case "system" | "developer":
            return "system"
        case "user":
            return "user"
        case "assistant" | "model":
            return "assistant"
    raise Malformed(f"{where} has the unknown role {value!r:.40}")


def member(value: Json, *path: str) -> Json:
    """`value[a][b]`, or None where the path ends early."""
    for key in path:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def json_text(value: Json) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def text_of(content: Json) -> str:
    """The text of a `content`: a string, or a list of parts. A part with no text stays JSON."""
    if content is None:
        return ""
    if isinstance(content, str) or not isinstance(content, Sequence):
        return json_text(content)
    return "\n".join(
        text if isinstance(text := member(part, "text"), str) else json_text(part)
        for part in content
    )
