"""`Target(tools=...)`: the `[tools.NAME]` tables of an agent.toml, as a Python mapping."""

import keyword
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from harnesscheck._core.errors import AdapterError, UsageError
from harnesscheck._targets.program import own_tools
from harnesscheck._targets.program.calls import Example, examples_of
from harnesscheck._targets.program.own_toolbox import schema_of
from harnesscheck._targets.program.own_tools import OwnTool
from harnesscheck._targets.program.table import TomlTable

_FORM = '{"refund_order": {"idempotent": False, "examples": [{"order_id": "A-17"}]}}'


@dataclass(frozen=True)
class Body:
    """As `patch`: the functions that are the tool itself, so that nothing else of it runs."""

    functions: Sequence[Callable[..., object]]


@dataclass(frozen=True)
class Listed:
    tool: OwnTool
    effects: Sequence[str | Callable[..., object]]  # to replace; none if the suite makes the tool
    whole: bool  # what the stand-in returns is the tool's result
    replies: bool  # with `tool.reply`, and not with a receipt


@dataclass(frozen=True)
class Listing:
    tools: Mapping[str, Listed]

    @property
    def examples(self) -> tuple[Example, ...]:
        return examples_of([listed.tool for listed in self.tools.values()])


def entries(tools: object) -> Mapping[str, Mapping[str, object]]:
    if not isinstance(tools, Mapping) or not all(
        isinstance(name, str) and isinstance(entry, Mapping) for name, entry in tools.items()
    ):
        raise AdapterError(f"tools must say of each tool, by its name, how to call it: {_FORM}")
    return tools


def read(tools: object) -> Listing:
    try:
        listing = Listing({name: _listed(name, entry) for name, entry in entries(tools).items()})
    except UsageError as error:
        raise AdapterError(str(error)) from None
    if all(listed.tool.idempotent for listed in listing.tools.values()):
        raise AdapterError("tools must hold one that is not idempotent")
    return listing


def _listed(name: str, entry: Mapping[str, object]) -> Listed:
    table = {str(key).replace("_", "-"): _with_lists(value) for key, value in entry.items()}
    if "http" in table:
        raise AdapterError(
            f"tools.{name}.http needs a program, and an agent.toml. In this process, name the "
            "function that sends the request, as patch"
        )
    patch = table.get("patch")
    effects: Sequence[str | Callable[..., object]]
    effects = patch.functions if isinstance(patch, Body) else []
    if callable(patch) or isinstance(patch, str):
        effects = [patch]
    if effects and not isinstance(patch, str):
        table["patch"] = "a.function"  # which has no name to be found by
    if patch is None:
        table["mcp"] = True
    tool = own_tools.read_one(name, TomlTable(table, f"tools.{name}."))
    fields = schema_of(tool).get("properties")
    for field in fields if isinstance(fields, Mapping) and not effects else ():
        if not field.isidentifier() or keyword.iskeyword(field):
            raise AdapterError(f"tools.{name}: no Python function has a parameter {field!r}")
    whole = patch is None or isinstance(patch, Body)
    return Listed(tool, effects, whole, "reply" in table or not whole)


def _with_lists(value: object) -> object:
    return list(value) if isinstance(value, tuple) else value
