"""A tool as the dispatcher holds it: its schema compiled, its handler ready to await."""

import json
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import lru_cache

import jsonschema_rs

from harness_impl.dispatch._handlers import awaitable
from harness_impl.dispatch._values import Tool
from harness_spec import Json
from harness_spec._json import copy_json

_MAX_COMPLAINT = 300  # a complaint quotes the value, which may be huge


class CheckingHandler(ABC):
    """A handler that cannot take all that its schema allows."""

    @abstractmethod
    def check(self, arguments: Json) -> None:
        """Raise ValueError to refuse these arguments as a `schema` error, with no attempt."""


@dataclass(frozen=True, slots=True)
class Registered:
    tool: Tool
    run: Callable[[Json], Awaitable[object]]
    validator: jsonschema_rs.Validator
    checking: CheckingHandler | None

    def check(self, arguments: object) -> tuple[Json, str | None]:
        """A private copy of the arguments, and what is wrong with them, if anything."""
        try:
            copied = copy_json(arguments)
            self.validator.validate(copied)
            if self.checking is not None:
                self.checking.check(copied)
        except ValueError as error:
            return None, _complaint(error)
        return copied, None


def prepare(tool: Tool) -> Registered:
    if not isinstance(tool, Tool):
        raise TypeError(f"expected a Tool(name, handler, schema), not {tool!r}")
    try:
        schema = copy_json(tool.schema)
        if not isinstance(schema, dict | bool):
            raise ValueError(f"expected an object, not {schema!r}")
        validator = _compiled(json.dumps(schema))
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"the schema of {tool.name!r} is broken: {_complaint(error)}") from None
    checking = tool.handler if isinstance(tool.handler, CheckingHandler) else None
    return Registered(tool, awaitable(tool.handler), validator, checking)


@lru_cache(256)
def _compiled(schema: str) -> jsonschema_rs.Validator:
    """Every session registers the same tools again."""
    return jsonschema_rs.validator_for(json.loads(schema), offline=True, validate_formats=False)


def _complaint(error: Exception) -> str:
    text = str(error)
    if isinstance(error, jsonschema_rs.ValidationError):
        place = "".join(f"/{part}" for part in error.instance_path)
        text = f"{place}: {error.message}" if place else error.message
    if len(text) <= _MAX_COMPLAINT:
        return text
    return f"{text[: _MAX_COMPLAINT // 2]} ... {text[-_MAX_COMPLAINT // 2 :]}"
