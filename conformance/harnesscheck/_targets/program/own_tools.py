"""`[tools.NAME]`: what the user states of their own tools. The program is judged against that."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness_spec import Json, JsonObject
from harness_spec._internal import canonical
from harnesscheck._core.errors import UsageError
from harnesscheck._targets.program.table import TomlTable

_ROUTE = re.compile(r"(GET|POST|PUT|PATCH|DELETE) /\S*")
_A_ROUTE = 'a method and a path, such as "POST /v1/orders/*/refund"'
_FUNCTION = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)+")
_DEFAULT_REPLY = {"status": "succeeded"}
_MAX_EXAMPLES = 20


@dataclass(frozen=True)
class OwnTool:
    name: str  # as the model sees it
    idempotent: bool
    examples: tuple[JsonObject, ...]  # arguments with which it runs
    needs_approval: tuple[JsonObject, ...]  # arguments with which it must not, unattended
    reply: Json
    # Its effect: a route, or a function; with neither, the suite serves the tool over MCP.
    http: str = ""
    patch: str = ""
    schema: JsonObject | None = None

    @property
    def mcp(self) -> bool:
        return not (self.http or self.patch)


def read(table: TomlTable | None, denied: Sequence[object]) -> tuple[OwnTool, ...]:
    names = list(table.values) if table else []
    for name in denied:
        if name not in (names or ["refund"]):
            known = ", ".join(names) if names else "refund, the test tool that is there for it"
            raise UsageError(f"denied-tools names {name!r:.60}, and may name only: {known}")
    if table is None or not names:
        return ()
    tools = tuple(_tool(name, table.table(name) or TomlTable({}), name in denied) for name in names)
    if not any(tool.examples and not tool.idempotent for tool in tools):
        raise UsageError("tools must hold one that may run and is not idempotent")
    return tools


def read_one(name: str, table: TomlTable) -> OwnTool:
    return _tool(name, table, denied=False)


def fixed_replies(table: TomlTable | None) -> Mapping[str, Json]:
    replies = table.values if table else {}
    for route in replies:
        if not _ROUTE.fullmatch(route):
            raise UsageError(f"each key of backend must be {_A_ROUTE}, not {route!r:.60}")
    return {route: _json(reply, f"backend.{route!r}") for route, reply in replies.items()}


def _tool(name: str, table: TomlTable, denied: bool) -> OwnTool:
    where = f"tools.{name}"
    idempotent = table.get("idempotent", bool, "true or false")
    examples, guarded = (_arguments(table, key) for key in ("examples", "needs-approval"))
    http = table.get("http", str, _A_ROUTE, lambda text: bool(_ROUTE.fullmatch(text)))
    dotted = 'a function\'s full name, such as "payments.refund"'
    patch = table.get("patch", str, dotted, lambda text: bool(_FUNCTION.fullmatch(text)))
    mcp = table.get("mcp", bool, "true or false")
    schema = _json(table.get("schema", dict, "a table"), f"{where}.schema")
    reply = _json(table.take("reply"), f"{where}.reply")
    table.finish()
    if not re.fullmatch(r"[\w.:-]+", name):
        raise UsageError(f"tools.{name!r} is not a name that a model could call")
    if idempotent is None:
        raise UsageError(f"{where} must say whether it is safe to repeat: idempotent = false")
    if [bool(http), bool(patch), bool(mcp)].count(True) != 1:
        raise UsageError(
            f"{where} needs exactly one of http, patch and mcp = true, to name its effect. "
            "Leave out a tool that has none"
        )
    if not (examples or guarded):
        raise UsageError(f'{where} needs arguments to try: examples = [{{ order_id = "A-17" }}]')
    if len({canonical(each) for each in (*examples, *guarded)}) < len(examples) + len(guarded):
        raise UsageError(f"{where} has the same arguments twice")
    return OwnTool(
        name,
        idempotent,
        () if denied else examples,
        (*examples, *guarded) if denied else guarded,
        _DEFAULT_REPLY if reply is None else reply,
        http or "",
        patch or "",
        schema if isinstance(schema, Mapping) else None,
    )


def _arguments(table: TomlTable, key: str) -> tuple[JsonObject, ...]:
    wanted = f'a list of up to {_MAX_EXAMPLES} tables, such as [{{ order_id = "A-17" }}]'

    def fits(items: list[object]) -> bool:
        return len(items) <= _MAX_EXAMPLES and all(isinstance(item, dict) for item in items)

    items = (_json(item, table.prefix + key) for item in table.get(key, list, wanted, fits) or ())
    return tuple(item for item in items if isinstance(item, Mapping))


def _json(value: object, where: str) -> Json:
    try:
        copy: Json = json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        raise UsageError(f"{where} holds a date, nan or inf, and JSON has none: quote it") from None
    return copy
