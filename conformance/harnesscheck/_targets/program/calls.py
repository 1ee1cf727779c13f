"""The calls that a scenario can make: of the suite's test tools, or the user's own examples.

In a scenario a call's arguments are always `ref` and `amount`, which the judge understands. For the
user's own tools each `ref` stands for one example, and `own_toolbox` puts that on the wire.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from harness_spec import JsonObject
from harness_spec._internal.agent import Call, parse, ref_of, trace
from harnesscheck._targets.program.own_tools import OwnTool
from harnesscheck.agent import _kit as kit


class CallKind(StrEnum):
    """By the name of the suite's tool of that kind."""

    UNSAFE = "pay"
    IDEMPOTENT = "read"
    GUARDED = "refund"


@dataclass(frozen=True)
class Example:
    ref: int
    kind: CallKind
    tool: OwnTool = field(hash=False)
    arguments: JsonObject = field(hash=False)

    @property
    def name(self) -> str:
        """In a scenario. The judge knows of approval by the tool, so a threshold makes two."""
        split = self.kind is CallKind.GUARDED and self.tool.examples
        return f"{self.tool.name} (over its threshold)" if split else self.tool.name

    @property
    def call(self) -> Call:
        return kit.call(self.name, self.ref)


def examples_of(tools: Sequence[OwnTool]) -> tuple[Example, ...]:
    found: list[Example] = []
    for tool in tools:
        kind = CallKind.IDEMPOTENT if tool.idempotent else CallKind.UNSAFE
        for arguments in (*tool.examples, *tool.needs_approval):
            guarded = any(arguments is other for other in tool.needs_approval)
            found.append(
                Example(len(found) + 1, CallKind.GUARDED if guarded else kind, tool, arguments)
            )
    return tuple(found)


def tools_of(examples: Sequence[Example], denies: bool) -> tuple[trace.Tool, ...]:
    """A denied tool is one that needs an approval, which nobody is there to give."""
    if not examples:
        return (*kit.TOOLS, *[kit.REFUND] * denies)
    schema = kit.TOOLS[0].schema
    tools = {
        e.name: trace.Tool(e.name, schema, e.tool.idempotent, e.kind is CallKind.GUARDED)
        for e in examples
    }
    return tuple(tools.values())


def ref(call: Call) -> int:
    return ref_of(parse(call.arguments))


class Supply:
    """Fresh calls for one scenario. The suite's never run out, but each example is used once:
    an agent may rightly take the same arguments for the same payment."""

    def __init__(self, examples: Sequence[Example], denies: bool) -> None:
        self._left, self._own, self._denies = list(examples), bool(examples), denies
        self._last = len(examples)

    def take(self, kind: CallKind) -> Call | None:
        if not self._own:
            return kit.call(kind, self.spare_ref()) if self.has(kind) else None
        example = next((example for example in self._left if example.kind is kind), None)
        if example is None:
            return None
        self._left.remove(example)
        return example.call

    def peek(self) -> "Supply":
        """A copy to take from."""
        copy = Supply(self._left, self._denies)
        copy._own, copy._last = self._own, self._last
        return copy

    def has(self, kind: CallKind) -> bool:
        if self._own:
            return any(example.kind is kind for example in self._left)
        return self._denies or kind is not CallKind.GUARDED

    def spare_ref(self) -> int:
        self._last += 1
        return self._last

    def spend(self, used: int) -> None:
        """Enumeration offers calls without taking them, and then makes one."""
        self._last = max(self._last, used)
        self._left = [example for example in self._left if example.ref != used]
