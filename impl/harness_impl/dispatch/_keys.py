"""The idempotency keys in use. Their states change as the spec's `next_key_state` says."""

from asyncio import Future
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from harness_impl.dispatch._decisions import next_key_state
from harness_impl.dispatch._values import Envelope
from harness_spec import Json
from harness_spec._json import canonical
from harness_spec.dispatch._keys import KeyEvent, KeyState

Join: TypeAlias = Callable[[float | None], Future[Envelope]]

_FREE, _REMEMBERED = KeyState.FREE, KeyState.REMEMBERED  # to look a member up is slow in 3.11
_RESERVED, _EXITED = KeyEvent.RESERVED, KeyEvent.HANDLERS_EXITED


@dataclass(slots=True)
class KeyEntry:
    key: str
    tool: str
    arguments: Json
    join: Join | None  # while it is executing
    outcome: Envelope | None = None  # afterwards
    state: KeyState = KeyState.FREE
    expires: float = 0.0

    def is_for(self, tool: str, arguments: Json) -> bool:
        return tool == self.tool and canonical(arguments) == canonical(self.arguments)


class Keys:
    def __init__(self, lifetime: float) -> None:
        self._lifetime = lifetime
        self.entries: dict[str, KeyEntry] = {}
        self._ageing: deque[KeyEntry] = deque()  # all live equally long, so the oldest is first

    def reserve(self, key: str, tool: str, arguments: Json, join: Join) -> KeyEntry:
        entry = self.entries[key] = KeyEntry(key, tool, arguments, join)
        self._apply(entry, _RESERVED)
        return entry

    def finish(self, entry: KeyEntry, how: KeyEvent, kept: Envelope | None) -> None:
        entry.join, entry.outcome = None, kept
        self._apply(entry, how)

    def handlers_exited(self, entry: KeyEntry, now: float) -> None:
        if self._apply(entry, _EXITED) is _REMEMBERED:
            entry.expires = now + self._lifetime
            self._ageing.append(entry)

    def sweep(self, now: float) -> None:
        while self._ageing and self._ageing[0].expires <= now:
            self._apply(self._ageing.popleft(), KeyEvent.LIFETIME_OVER)

    def _apply(self, entry: KeyEntry, event: KeyEvent) -> KeyState | None:
        """The entry's new state, if the event changed it."""
        state = next_key_state(entry.state, event)
        if state is entry.state:
            return None
        entry.state = state
        if state is _FREE:
            del self.entries[entry.key]
        return state
