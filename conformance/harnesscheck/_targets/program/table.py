"""Reading an agent.toml's tables, and the placeholders in their strings."""

import os
import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from harnesscheck._core.errors import UsageError
from harnesscheck._core.text import did_you_mean

_T = TypeVar("_T")

_PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z_-]+)\}")
_WITH_UNDERSCORES = ("model_url", "mcp_url", "mcp_command", "http_url")


def filled(text: str, values: Mapping[str, str]) -> str:
    """`text` with its placeholders replaced. Other braces stay, as JSON needs them."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def checked(text: str, where: str) -> str:
    if "\0" in text:
        raise UsageError(f"{where} holds a NUL character")
    try:
        os.fsencode(text)
    except UnicodeEncodeError:
        raise UsageError(f"{where} holds text that this locale lacks: set PYTHONUTF8=1") from None
    for name in _PLACEHOLDER.findall(text):
        if "-" in name and name.replace("-", "_") in _WITH_UNDERSCORES:
            raise UsageError(f"{where} holds {{{name}}}; write {{{name.replace('-', '_')}}}")
    return text


class TomlTable:
    """A TOML table whose keys are each asked for once, so that `finish` can name a stray one."""

    def __init__(self, values: Mapping[str, object], prefix: str = "") -> None:
        self.values, self.prefix = values, prefix
        self._known: list[str] = []

    def take(self, key: str) -> object:
        self._known.append(key)
        return self.values.get(key)

    def get(
        self, key: str, kind: type[_T], wanted: str, fits: Callable[[_T], bool] = lambda _: True
    ) -> _T | None:
        value = self.take(key)
        if kind is float and type(value) is int:
            value = float(value)
        if value is None or (type(value) is kind and isinstance(value, kind) and fits(value)):
            return value
        raise UsageError(f"{self.prefix}{key} must be {wanted}, not {value!r:.60}")

    def text(self, key: str) -> str | None:
        value = self.get(key, str, "a string, in quotes")
        return value if value is None else checked(value, self.prefix + key)

    def table(self, key: str) -> "TomlTable | None":
        values = self.get(key, dict, "a table")
        return None if values is None else TomlTable(values, f"{self.prefix}{key}.")

    def texts(self) -> dict[str, str]:
        return {key: self.text(key) or "" for key in self.values}

    def finish(self) -> None:
        for key in self.values:
            if key not in self._known:
                hint = did_you_mean(key, self._known)
                raise UsageError(f"unknown setting {self.prefix + key!r}{hint}")
