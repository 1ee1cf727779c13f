"""Between a scenario's calls and the user's own tools: each `ref` is one of their examples."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from harness_spec import Json, JsonObject
from harness_spec._internal.agent import Call, Message, Result, parse, trace
from harnesscheck._dialects.history import OfferedTool, Request, json_text
from harnesscheck._targets.program.backend import EffectRequest
from harnesscheck._targets.program.calls import Example, ref, tools_of
from harnesscheck._targets.program.mcp import ToolRequest, listed_as
from harnesscheck._targets.program.own_tools import OwnTool
from harnesscheck._targets.program.toolbox import Toolbox, described

_REF = re.compile(r'\{"ref": (\d+),')
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}


class OwnToolbox(Toolbox):
    """`echoing` names the tools that were seen to pass their backend's reply on to the model."""

    def __init__(
        self,
        examples: Sequence[Example],
        echoing: Collection[str],
        suffix: str,
        listed: Sequence[JsonObject],
    ) -> None:
        super().__init__(tools_of(examples, False), suffix)
        self._examples = {example.ref: example for example in examples}
        self._own = {example.tool.name: example.tool for example in examples}
        self._echoing, self._listed = echoing, listed
        self._succeeded: set[int] = set()

    def served(self) -> list[JsonObject]:
        """All that the user's own server lists, with its hints, so that the agent is as built."""
        served = {str(tool["name"]): dict(tool) for tool in self._listed}
        for name, tool in self._own.items():
            if not tool.mcp:
                continue
            plain = listed_as(name, "", schema_of(tool), idempotentHint=tool.idempotent)
            entry = served.setdefault(name, dict(plain))
            entry["description"] = f"{described(name)} {entry.get('description', '')}".strip()
            entry["inputSchema"] = tool.schema or entry["inputSchema"]
            entry.pop("outputSchema", None)  # or a client would hold `reply` against it
        return list(served.values())

    def offered_in(self, request: Request) -> Mapping[str, OfferedTool]:
        marked, named = super().offered_in(request), {tool.name: tool for tool in request.tools}
        found = (
            (e.name, (marked if e.tool.mcp else named).get(e.tool.name))
            for e in self._examples.values()
        )
        return {name: tool for name, tool in found if tool is not None}

    def _not_offered(self, name: str) -> OfferedTool:
        listed = next((e.tool for e in self._examples.values() if e.name == name), None)
        if listed is not None and not listed.mcp:
            return OfferedTool(listed.name, "", None)
        return super()._not_offered(name)

    def arguments(self, name: str, text: str) -> str:
        if name not in self._tools:
            return text
        example = self._example(name, text)
        if example is None:
            return ""
        whole, cut = spelled(example.arguments)
        return whole if parse(text) is not None else cut

    def attempt(self, request: ToolRequest | EffectRequest) -> tuple[str, Json] | None:
        """An effect is the call's whose arguments it repeats best. The first run checks that."""
        if isinstance(request, ToolRequest) and request.tool not in self._own:
            return None  # the program itself calls another of the server's tools
        tools = request.tools if isinstance(request, EffectRequest) else [self._own[request.tool]]
        said = set(leaves(request.arguments))
        sent = [
            (example, parse(call.text) is not None)
            for call in reversed(self.sent)
            if (example := self._example(call.tool, call.text)) and example.tool in tools
        ]
        if not sent:
            return tools[0].name, request.arguments

        def likeness(example: Example) -> float:
            values = set(leaves(example.arguments))
            return len(values & said) / (len(values) or 1)

        example, whole = max(sent, key=lambda call: likeness(call[0]))
        for other in self._examples.values():
            if other != example and other.tool in tools and likeness(other) >= likeness(example):
                self.alike = f"{json_text(example.arguments)} and {json_text(other.arguments)}"
        return example.name, parse(example.call.arguments) if whole else request.arguments

    def result(self, tool: str, ref: int, outcome: trace.Outcome) -> Json:
        self._succeeded.add(ref)
        return next(e.tool.reply for e in self._examples.values() if e.name == tool)

    def shown(self, request: Request) -> tuple[Call | Result | Message, ...]:
        """With each example back as its call, and a receipt in each result that says success."""
        items: list[Call | Result | Message] = []
        by_id: dict[str, list[Example]] = {}  # the calls of one batch may share an id
        answered: set[str] = set()
        for item in super().shown(request):
            if isinstance(item, Call):
                if item.id in answered:
                    answered.remove(item.id)
                    by_id.pop(item.id, None)
                if example := self._recognised(item):
                    by_id.setdefault(item.id, []).append(example)
                    item = replace(example.call, id=item.id)
            elif isinstance(item, Result):
                answered.add(item.id)
                item = self._with_receipt(item, by_id.get(item.id, []))
            items.append(item)
        return tuple(items)

    def _with_receipt(self, result: Result, calls: list[Example]) -> Result:
        """That of the first call which it can be the success of. That call then goes last."""
        for example in calls:
            told = example.tool.name not in self._echoing or echoes(example.tool, result.text)
            if told and example.ref in self._succeeded:
                calls.append(calls.pop(calls.index(example)))
                return replace(result, text=f"{result.text} {trace.receipt(example.ref)}")
        return result

    def _example(self, name: str, text: str) -> Example | None:
        found = _REF.match(text)
        example = self._examples.get(int(found[1])) if found else None
        return example if example is not None and example.name == name else None

    def _recognised(self, call: Call) -> Example | None:
        """By its arguments; or, since a program may fill in defaults, by an id used only once."""
        name, arguments = call.tool.partition(" ")[0], parse(call.arguments)
        for example in self._examples.values():
            if example.tool.name == name and example.arguments == arguments:
                return example
        refs = {ref(Call("", "", sent.text)) for sent in self.sent if sent.id == call.id}
        return self._examples.get(refs.pop()) if len(refs) == 1 else None


def echoes(tool: OwnTool, told: str) -> bool:
    """Whether the model is told the words of the backend's reply."""
    return any(leaf in told for leaf in leaves(tool.reply) if len(leaf) > 3)


def leaves(value: Json) -> Iterator[str]:
    """Its scalars as text, and the segments of any path among them."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from leaves(item)
    else:
        yield from {json_text(value), *json_text(value).split("/")}


def spelled(arguments: JsonObject) -> tuple[str, str]:
    """Whole, and cut off inside a value: if possible a number, which is then still one."""

    def is_long_number(value: Json) -> bool:
        return type(value) in (int, float) and len(str(value)) > 1

    ordered = dict(sorted(arguments.items(), key=lambda item: is_long_number(item[1])))
    whole, last = json.dumps(ordered), json.dumps([None, *ordered.values()][-1])
    return whole, whole[: max(1, len(whole) - 1 - len(last) // 2)]


def schema_of(tool: OwnTool) -> JsonObject:
    """As given, or else as the examples suggest."""
    examples = (*tool.examples, *tool.needs_approval)
    fields = {
        name: {"type": _TYPES.get(type(value), "object")}
        for example in examples
        for name, value in example.items()
    }
    required = [name for name in fields if all(name in example for example in examples)]
    return tool.schema or {"type": "object", "properties": fields, "required": required}
