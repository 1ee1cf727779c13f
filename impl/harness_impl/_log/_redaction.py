"""Keeps secrets out of the log, and leaves its structure as it is."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import takewhile
from operator import eq

from harness_impl._log._escapes import Span
from harness_impl._log._secrets import Secret, Secrets
from harness_impl.gate._tokens import MARK as TRUNCATED
from harness_spec import Json, JsonObject
from harness_spec._json import canonical

MARKER = "[redacted]"
_LONGEST_SECRET = 1 << 16  # characters searched beyond a cut

# Fields whose values come from the user, the planner or a tool; and fields that lead to them.
_COMPLAINTS = frozenset({"message", "reason"})
_FREE = _COMPLAINTS | {"goal", "answer", "note", "ref", "by", "arguments", "value", "patterns"}
_NESTED = frozenset({"policy", "gates", "steps", "calls", "decision", "decisions"})


def is_redacted(value: Json) -> bool:
    return MARKER in canonical(value)


class Redactor:
    def __init__(self, secrets: Iterable[Secret]) -> None:
        self._secrets = Secrets(secrets)
        # Of each text that was cut through a secret: its last characters, and the secret's place.
        self._cut: dict[str, Span] = {}

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def note_cut(self, whole: str, shown: str) -> None:
        """Search a text before it is truncated: no pattern matches what a cut leaves of a secret.

        Call this before `shown` is logged. It begins as `whole` does, and may end in a note.
        """
        if not self or shown == whole:
            return
        kept = sum(takewhile(bool, map(eq, whole, shown)))
        if (mark := shown.rfind(TRUNCATED)) >= 0:  # the text itself may go on with a newline
            kept = min(kept, mark)
        spans = self._secrets.spans(whole[: kept + _LONGEST_SECRET])
        starts = [start for start, end in spans if start < kept <= end]
        if starts:
            # Marked, the remnant is known wherever it is quoted. Bare, it needs its context.
            origin = min(starts) if mark >= 0 else 0
            self._cut[shown[origin : kept + len(TRUNCATED)]] = min(starts) - origin, kept - origin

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
        for start, end in sorted([*self._secrets.spans(text, pieces), *self._remnants(text)]):
            # A restored session logs its markers again, and they must come out the same.
            if MARKER in text[max(end - len(MARKER), 0) : start + len(MARKER)]:
                continue
            if start >= done:
                parts += [text[done:start], MARKER]
            done = max(done, end)
        return "".join(parts) + text[done:]

    def _remnants(self, text: str) -> Iterator[Span]:
        for ending, (start, end) in self._cut.items() if TRUNCATED in text else ():
            if ending.endswith(TRUNCATED):
                places = (found.start() for found in re.finditer(re.escape(ending), text))
                yield from ((at + start, at + end) for at in places)
        if text in self._cut:
            yield self._cut[text]
