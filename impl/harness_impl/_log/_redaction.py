"""Keeps secrets out of the log, and leaves its structure as it is."""

from collections.abc import Iterable, Mapping

from harness_impl._log._secrets import Secret, Secrets
from harness_spec import Json, JsonObject
from harness_spec._json import canonical

MARKER = "[redacted]"

# Fields whose values come from the user, the planner or a tool; and fields that lead to them.
_COMPLAINTS = frozenset({"message", "reason"})
_FREE = _COMPLAINTS | {"goal", "answer", "note", "ref", "arguments", "value", "patterns"}
_NESTED = frozenset({"policy", "gates", "steps", "calls", "decision", "decisions"})


def is_redacted(value: Json) -> bool:
    return MARKER in canonical(value)


class Redactor:
    def __init__(self, secrets: Iterable[Secret]) -> None:
        self._secrets = Secrets(secrets)

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def line(self, record: JsonObject) -> JsonObject:
        clean = dict(record)
        for name, value in record.items():
            if name in _NESTED and isinstance(value, Mapping):
                clean[name] = self.line(value)
            elif name in _NESTED and isinstance(value, list):
                clean[name] = [self.line(item) for item in value]
            elif name in _FREE and (name, record.get("type")) != ("reason", "session.pause"):
                clean[name] = self._value(value, name in _COMPLAINTS)
        return clean

    def _value(self, value: Json, pieces: bool = False) -> Json:
        if isinstance(value, str):
            return self._text(value, pieces)
        if isinstance(value, Mapping):
            return {self._text(key): self._value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._value(item) for item in value]
        if value is None or isinstance(value, bool):
            return value
        return MARKER if any(self._secrets.spans(str(value))) else value  # a card number, say

    def _text(self, text: str, pieces: bool = False) -> str:
        """All matches are found in the original, so secrets that overlap are both removed."""
        parts, done = [], 0
        for start, end in sorted(self._secrets.spans(text, pieces)):
            # A restored session logs its markers again, and they must come out the same.
            if MARKER in text[max(end - len(MARKER), 0) : start + len(MARKER)]:
                continue
            if start >= done:
                parts += [text[done:start], MARKER]
            done = max(done, end)
        return "".join(parts) + text[done:]
