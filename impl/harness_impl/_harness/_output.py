"""A tool's result as text for the planner. By now the tool has run, so nothing may raise."""

import dataclasses
import json
import logging
from collections import UserList, deque
from collections.abc import Callable, Iterable, Mapping, MappingView, Set
from enum import Enum
from types import SimpleNamespace

from harness_impl.gate import estimate_tokens

_logger = logging.getLogger("harness_impl")


def as_text(result: object) -> str:
    if isinstance(result, str):
        return result
    for render in (_ENCODER.encode, _with_keys_as_text, repr):
        try:
            return render(result)
        except (Exception, SystemExit):
            continue
    return f"<a {type(result).__name__} that cannot be shown>"


def _plainer(value: object) -> object:
    """One step from a value that `json` does not know towards one that it does."""
    kind = type(value)
    if hasattr(kind, "__pydantic_serializer__") and hasattr(value, "model_dump"):
        try:
            return value.model_dump(mode="json")
        except ValueError:  # a field that Pydantic cannot write, such as arbitrary bytes
            return value.model_dump()
    if dataclasses.is_dataclass(kind):  # a field is kept out of the repr to keep it from readers
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(kind) if f.repr}
    if fields := getattr(kind, "__attrs_attrs__", None):
        return {f.name: getattr(value, f.name) for f in fields if f.repr}
    match value:
        case Enum():
            return value.value
        case Mapping():
            return dict(value)
        case SimpleNamespace():
            return vars(value)
        case MappingView() | deque() | UserList() if isinstance(value, Iterable):
            return list(value)
        case Set():
            return sorted(value, key=repr)
    return str(value)


_ENCODER = json.JSONEncoder(ensure_ascii=False, default=_plainer)


def _with_keys_as_text(result: object) -> str:
    """`json` takes no date or UUID for a key, and has no hook for keys."""

    def plain(value: object) -> object:
        if isinstance(value, dict):
            members = {str(key): plain(item) for key, item in value.items()}
            if len(members) < len(value) or any(isinstance(key, tuple) for key in value):
                raise ValueError("as text, these keys would lose their meaning")
            return members
        if isinstance(value, list | tuple):
            return [plain(item) for item in value]
        is_plain = value is None or isinstance(value, str | int | float)
        return value if is_plain else plain(_plainer(value))

    return _ENCODER.encode(plain(result))


def forgiving(count: Callable[[str], int]) -> Callable[[str], int]:
    """A tokenizer may reject a tool's output, for a special token in it, say."""
    if count is estimate_tokens:
        return count
    if not callable(count) or type(count("text")) is not int:
        raise TypeError("count_tokens must be a function from a text to a whole number")

    def counted(text: str) -> int:
        try:
            tokens = count(text)
            if type(tokens) is not int or tokens < 0:
                raise ValueError(f"{tokens!r} is not a number of tokens")
        except Exception:
            _logger.exception("count_tokens failed, so the default counter stands in")
            return estimate_tokens(text)
        return tokens

    return counted
