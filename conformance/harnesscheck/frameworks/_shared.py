"""What the framework adapters have in common."""

import inspect
import json
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from harness_impl.guard import Guard
from harness_spec import Json, JsonObject
from harnesscheck._core.errors import AdapterError
from harnesscheck._core.text import did_you_mean
from harnesscheck._targets.as_built import AsBuilt, Examinable, Trial
from harnesscheck._targets.own.effects import function_of
from harnesscheck._targets.own.limits import FURTHEST
from harnesscheck._targets.own.listing import Body, entries
from harnesscheck._targets.program.answers import plain_answer
from harnesscheck._targets.program.toolbox import described
from harnesscheck._targets.target import Target
from harnesscheck.agent import Adapter, Call, Fragment, Limits, Result, Setup, Stop, Tool

_T = TypeVar("_T")

Tools: TypeAlias = Mapping[str, Mapping[str, object]]
Functions: TypeAlias = Sequence[Callable[..., object]]

DENIED = "The policy does not allow this call."
ANSWER_ID = "harnesscheck_answer"  # of a call that is an answer or a handoff, and no tool's
NOT_STREAMED = "streamed runs; if yours stream, pass stream=True"
_PAUSES = {"interrupt", "ApprovalRequired", "CallDeferred"}


@dataclass
class Seen:
    """What a trial run finds out about the user's agent."""

    streams: bool = False
    blocks: bool = False  # it calls a tool synchronously
    more: set[str] = field(default_factory=set)  # features that its framework's module saw


@dataclass(frozen=True)
class Script:
    """The user's tools, and what the model says when it calls none."""

    tools: Tools | None = None
    answer: Json = None
    aside: Json = None

    def tools_for(self, setup: Setup, make: Callable[[Tool], _T]) -> list[_T | object]:
        """What `build` is given: the user's own objects, and a stand-in for each tool with none."""
        listed = self.tools or {}
        found = ((tool, listed.get(tool.name, {})) for tool in setup.tools)
        return [
            entry["tool"] if "tool" in entry else make(tool)
            for tool, entry in found
            if "tool" in entry or "patch" not in entry
        ]

    def is_for_tools(self, setup: Setup, offered: Mapping[str, str]) -> bool:
        """Whether a request offers any of the tools to be called, by name and description."""
        for name, entry in (self.tools or {}).items():
            real = name in offered and described(name) not in offered[name]
            if real and not ("tool" in entry or "patch" in entry):
                raise AdapterError(
                    f"the agent offers its real {name}, which was not called. Build it from the "
                    'tools that it is given, or list your own object as "tool", or its effect '
                    'as "patch"'
                )
        return any(tool.name in offered for tool in setup.tools)

    def words(self, schema: Json, *, aside: bool) -> str:
        given = self.aside if aside else self.answer
        if given is None:
            return plain_answer(schema)
        return given if isinstance(given, str) else json.dumps(given)


def agent_target(
    adapter: Adapter,
    examine: Callable[[frozenset[str], Trial], AsBuilt],
    features: Collection[str],
    tools: Tools | None,
    functions_of: Callable[[object], Functions],
) -> Target:
    listed = None
    if tools is not None:
        listed = {name: _entry(name, entry, functions_of) for name, entry in entries(tools).items()}
    # A refused connection has certainly committed nothing, and stock retry policies know it.
    return Target(
        agent=Examinable(adapter, examine),
        features=features,
        transient=ConnectionRefusedError,
        tools=listed,
    )


def _entry(
    name: str, entry: Mapping[str, object], functions_of: Callable[[object], Functions]
) -> Mapping[str, object]:
    """With a tool object and no `patch`, the tool's own function is the effect."""
    rest = {key: value for key, value in entry.items() if key != "tool"}
    if "tool" not in entry:
        return rest
    tool = entry["tool"]
    if (own_name := getattr(tool, "name", None) or getattr(tool, "__name__", name)) != name:
        raise AdapterError(f"tools.{name} holds a tool that the model knows as {own_name!r}")
    if "patch" in entry:
        return rest
    functions = functions_of(tool)
    advice = f"name the function that has its effect, as tools.{name}.patch"
    if not functions:
        raise AdapterError(f"cannot find the Python function behind {name}: {advice}")
    if any(_PAUSES.intersection(function_of(each).__code__.co_names) for each in functions):
        raise AdapterError(f"{name} asks for approval itself, so its code must run: {advice}")
    return {**rest, "patch": Body(functions)}


def check_settings(
    settings: Collection[str], run: Callable[..., object], reserved: Collection[str]
) -> None:
    known = [name for name in inspect.signature(run).parameters if name not in ("self", "kwargs")]
    for name in settings:
        if name in reserved:
            raise AdapterError(f"target_for cannot take {name!r}, which the suite has to set")
        if name not in known:
            hint = did_you_mean(name, known)
            raise AdapterError(f"neither target_for nor {run.__qualname__} takes {name!r}{hint}")


def within_reach(calls: int | None, requests: int | None) -> Limits:
    """Those of an agent's own limits that the suite can test."""
    return Limits(*(n if n and n <= FURTHEST else None for n in (calls, requests)))


async def fragments(setup: Setup, shown: Sequence[Call | Result]) -> AsyncIterator[Fragment | Stop]:
    """Whole calls, until a trial run has shown that the agent streams."""
    if setup.stream is not None:
        async for piece in setup.stream(shown):
            yield piece
        return
    for index, call in enumerate(await setup.model(shown)):
        yield Fragment(index, call.arguments, call.id, call.tool)
    yield Stop.DONE


def guard_for(setup: Setup) -> Guard:
    return Guard(f"sqlite:///{setup.folder() / 'keys.db'}", transient=[setup.transient])


def as_object(arguments: str | None) -> JsonObject | None:
    try:
        value = json.loads(arguments or "")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
