"""Between a scenario's calls and those on the wire, where a program has renamed the tools.

A program's own tools are real, and one of them may well be called `read`. So a tool counts as the
suite's only by the mark in its description, never by its name, and no other is ever called.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from harness_spec import Json, JsonObject
from harness_spec._internal.agent import Call, Message, Outcome, Result, Tool, parse, trace
from harnesscheck._dialects import history
from harnesscheck._dialects.history import OfferedTool, Request, ToolCall, ToolResult
from harnesscheck._targets.program.backend import EffectRequest
from harnesscheck._targets.program.mcp import ToolRequest, listed_as

_MARK = re.compile(r"harnesscheck's test tool `([^`]+)`")
_FILLER = {Outcome.LONG: trace.LONG_OUTPUT}


def described(name: str) -> str:
    return f"This is harnesscheck's test tool `{name}`. It has no effect."


@dataclass
class SentCall:
    """A call in the scenario's terms, whose arguments may still be arriving."""

    id: str
    tool: str
    text: str = ""


class Toolbox:
    """For one scenario. `id_suffix` keeps its ids apart from those that a service saw before."""

    def __init__(self, tools: Sequence[Tool], id_suffix: str = "") -> None:
        self._tools, self._suffix = {tool.name: tool for tool in tools}, id_suffix
        self._offered: Mapping[str, OfferedTool] = {}
        self._names: dict[str, str] = {}  # the scenario's name for each that has gone on the wire
        self._taken: set[str] = set()  # every name in the last request
        self.sent: list[SentCall] = []
        self.alike = ""  # two calls whose effects have been seen to look the same

    def served(self) -> list[JsonObject]:
        """As `tools/list` gives them."""
        return [
            listed_as(name, described(name), tool.schema, readOnlyHint=safe, idempotentHint=safe)
            for name, tool in self._tools.items()
            for safe in [tool.idempotent]
        ]

    def offered_in(self, request: Request) -> Mapping[str, OfferedTool]:
        """Our tools among those of a request, by the scenario's names for them."""
        places = [(tool.namespace, tool.name) for tool in request.tools]
        return {
            mark[1]: tool
            for tool in request.tools
            # A program's own tool may list others in its description, as a tool search does.
            if len(marks := list(_MARK.finditer(tool.description))) == 1
            and (mark := marks[0])[1] in self._tools
            and mark[1] in tool.name
            and places.count((tool.namespace, tool.name)) == 1
        }

    def address(self, request: Request) -> None:
        """Take the tools' names from this request, until the next."""
        self._offered = self.offered_in(request)
        self._taken = {tool.name for tool in request.tools}
        self._names.update({tool.name: name for name, tool in self._offered.items()})

    def outgoing(self, id: str, name: str) -> ToolCall:
        """The head of a call, with no arguments yet."""
        tool = self._offered.get(name) or self._not_offered(name)
        self._names.setdefault(tool.name, name)
        return ToolCall(id + self._suffix, tool.name, "", namespace=tool.namespace)

    def _not_offered(self, name: str) -> OfferedTool:
        """A denied tool under the name that it would have; any other under one that nobody has."""
        known, sibling = next(iter(self._offered.items()))
        prefix = sibling.name.rpartition(known.partition(" ")[0])[0]
        denied = name in self._tools and self._tools[name].needs_approval
        if denied and prefix + name not in self._taken:
            return replace(sibling, name=prefix + name)
        return replace(sibling, name=f"{prefix}harnesscheck_{re.sub('[^a-z_]', '', name)[:16]}")

    def arguments(self, name: str, text: str) -> str:
        """What goes on the wire for a call's arguments so far. It only ever grows."""
        return text

    def attempt(self, request: ToolRequest | EffectRequest) -> tuple[str, Json] | None:
        """Its tool and arguments in the scenario's terms; None if the server turns it down.

        It does so if the model's arguments do not fit the schema, since passing those on is legal.
        Making up arguments for a call that had none to read is not, so that counts as an attempt.
        """
        assert isinstance(request, ToolRequest)  # only the user's own tools have a backend
        name, arguments = request.tool, request.arguments
        required = self._tools[name].schema.get("required")
        fits = (
            isinstance(arguments, Mapping)
            and all(type(value) is int for value in arguments.values())
            and all(key in arguments for key in (required if isinstance(required, list) else ()))
        )
        sent = [parse(call.text) for call in self.sent]
        return (name, arguments) if fits or (None in sent and arguments not in sent) else None

    def result(self, tool: str, ref: int, outcome: Outcome) -> Json:
        """What an attempt that succeeds gives back."""
        text = trace.receipt(ref) + trace.FILLER * _FILLER.get(outcome, 0)
        return "" if outcome is Outcome.EMPTY else text

    def shown(self, request: Request) -> tuple[Call | Result | Message, ...]:
        return tuple(self._shown(request.history))

    def _shown(self, items: Sequence[history.Item]) -> Iterator[Call | Result | Message]:
        foreign = set()  # such as the calls of a worked example in the program's prompt
        sent = {call.id for call in self.sent}
        with_tools = {item.position for item in items if not isinstance(item, history.Message)}
        for at, item in enumerate(items):
            match item:
                case ToolCall(id, name, arguments):
                    if name not in self._names and self._own_id(id) not in sent:
                        foreign.add(id)
                        continue
                    yield Call(self._own_id(id), self._names.get(name, name), _tidy(arguments))
                case ToolResult(id, text) if id not in foreign:
                    yield Result(self._own_id(id), text)
                case history.Message(role, text, position) if role != "system":
                    # Words beside calls or results are no message of their own, unless they come
                    # ahead of a result: Anthropic rejects that too.
                    ahead = any(
                        isinstance(later, ToolResult) and later.position == position
                        for later in items[at:]
                    )
                    if position not in with_tools or ahead:
                        yield Message(role, text)

    def _own_id(self, id: str) -> str:
        return id.removesuffix(self._suffix)


def _tidy(arguments: str) -> str:
    """As the scenario spelled them, whatever spacing the client has given them."""
    value = parse(arguments)
    return json.dumps(value) if isinstance(value, Mapping) else arguments
