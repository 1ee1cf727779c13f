"""Keeps secrets out of the log, and leaves its structure as it is."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from harness_impl.gate._tokens import MARK as TRUNCATED
from harness_spec import Json, JsonObject

Secret: TypeAlias = str | re.Pattern[str]

MARKER = "[redacted]"

# Fields whose values come from the user, the planner or a tool; and fields that lead to them.
_FREE = frozenset(
    {"goal", "answer", "note", "ref", "arguments", "value", "message", "reason", "patterns"}
)
_NESTED = frozenset({"policy", "gates", "steps", "calls", "decision", "decisions"})


class Redactor:
    def __init__(self, secrets: Iterable[Secret]) -> None:
        if isinstance(secrets, str | re.Pattern):
            raise TypeError("redact must be a list of secrets, not one secret")
        self._literals: set[str] = set()
        self._patterns: list[re.Pattern[str]] = []
        for secret in secrets:  # an error must not quote one
            if isinstance(secret, str) and secret:
                self._literals |= _spellings(secret)
            elif isinstance(secret, re.Pattern) and isinstance(secret.pattern, str):
                self._patterns.append(secret)
            else:
                raise ValueError("a secret must be text that is not empty, or a compiled pattern")
        self._patterns += [re.compile(re.escape(literal)) for literal in self._literals]

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def line(self, record: JsonObject) -> JsonObject:
        clean = dict(record)
        for name, value in record.items():
            if name in _NESTED and isinstance(value, Mapping):
                clean[name] = self.line(value)
            elif name in _NESTED and isinstance(value, list):
                clean[name] = [self.line(item) for item in value]
            elif name in _FREE and (name, record.get("type")) != ("reason", "session.pause"):
                clean[name] = self._value(value)
        return clean

    def _value(self, value: Json) -> Json:
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, Mapping):
            return {self._text(key): self._value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._value(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        return MARKER if self._spans(str(value)) else value  # a card number may be a number

    def _text(self, text: str) -> str:
        """All matches are found in the original, so secrets that overlap are both removed."""
        pieces, done = [], 0
        for start, end in sorted(self._spans(text)):
            if start >= done:
                pieces += [text[done:start], MARKER]
            done = max(done, end)
        return "".join(pieces) + text[done:]

    def _spans(self, text: str) -> list[tuple[int, int]]:
        spans = [m.span() for pattern in self._patterns for m in pattern.finditer(text) if m[0]]
        if text.endswith(TRUNCATED):  # the cut may have fallen inside a secret
            end = len(text) - len(TRUNCATED)
            spans += [
                (end - length, end)
                for literal in self._literals
                for length in range(1, len(literal))
                if text.endswith(literal[:length], 0, end)
            ]
        return spans


def _spellings(secret: str) -> set[str]:
    """As it is, and as it stands inside JSON text or an exception's repr."""
    quoted = (json.dumps(secret), json.dumps(secret, ensure_ascii=False), repr(secret))
    return {secret, *(text[1:-1] for text in quoted)}
