"""The event log and the session's clock. Nothing changes a session but `Log.emit`."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from harness_impl.loop._copies import dump, load, record
from harness_impl.loop._session import Session
from harness_spec import Json, JsonObject
from harness_spec.loop import Budget, State, Usage

Journal: TypeAlias = Callable[[JsonObject], object]


class Log:
    def __init__(self, budget: Budget, clock: Callable[[], float], journal: Journal | None) -> None:
        self.session = Session(budget)
        self.lines: list[str] = []  # text, which nobody can edit
        self._clock = clock
        self._journal = journal
        self._origin: float | None = None  # when the session's clock read 0; None while it stands

    def emit(self, kind: str, **body: Json) -> None:
        """Write an event ahead, then let it take effect. The session keeps `body`'s values."""
        event = {"seq": len(self.lines), "type": kind, "at_ms": self.now_ms(), **body}
        line = dump(event)
        if self._journal is not None:
            self._journal(load(line))
        self.session.apply(event)
        self.lines.append(line)
        if self.session.machine.state in (State.IDLE, State.DONE):
            self._origin = None
        elif self._origin is None:
            self.start_clock()

    def start_clock(self) -> None:
        if self._origin is None and self.session.machine.state not in (State.IDLE, State.DONE):
            self._origin = self._clock() - self.session.time_ms / 1000

    def now_ms(self) -> int:
        if self._origin is None:
            return self.session.time_ms
        return max(self.session.time_ms, round((self._clock() - self._origin) * 1000))

    def used(self, calls_ahead: int = 0) -> Usage:
        session = self.session
        calls = session.tool_calls + calls_ahead
        return Usage(session.turns, calls, self.now_ms(), session.model_requests)

    def replay(self, events: Iterable[Json]) -> None:
        """Become the session that `events` describe, or raise ValueError and stay as before."""
        session = Session(self.session.budget)
        lines: list[str] = []
        for seq, given in enumerate(events):
            try:
                line = dump(record(given))
                event = load(line)
                if event["seq"] != seq:
                    raise ValueError(f"its seq is {event['seq']!r}")
                session.apply(event)
            except KeyError as error:
                raise ValueError(f"event {seq}: no such field or open call: {error}") from None
            except (ValueError, TypeError, IndexError, RecursionError) as error:
                raise ValueError(f"event {seq}: {error}") from None
            lines.append(line)
        self.session, self.lines = session, lines
