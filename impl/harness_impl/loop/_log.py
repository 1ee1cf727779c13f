"""Feeds the step, and keeps its state, the event log and the session's clock."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from harness_impl._hot import hot
from harness_impl.loop._copies import copy_event, record
from harness_impl.loop._machine import StateMachine
from harness_impl.loop._store import SessionData, Slot
from harness_spec import Json, JsonObject
from harness_spec.loop import Budget, State, Trigger, Usage, _step
from harness_spec.loop._events import Effects, Event
from harness_spec.loop._step import LoopState, OutOfPlace, Stepped

Journal: TypeAlias = Callable[[JsonObject], object]

step = hot(_step.step)
_STOPPED = (State.IDLE, State.DONE)
_NO_CALL = _step.Call(_step.Standing.ANSWERED)


class Log:
    def __init__(self, budget: Budget, clock: Callable[[], float], journal: Journal | None) -> None:
        self.state = LoopState(budget)
        self.store = SessionData()
        self.machine = StateMachine()
        self.events: list[JsonObject] = []  # only copies of these are handed out
        self._clock = clock
        self.journal = journal  # it must not edit what it is handed
        self._origin: float | None = None  # when the session's clock read 0; None while it stands

    def feed(self, news: Event, slot: Slot | None = None) -> Effects:
        return self._become(step(self._about(slot), news), slot)

    def emit(self, kind: str, body: JsonObject) -> Effects:
        """Write an event ahead, then let it take effect. The store keeps `body`'s values."""
        event = {"seq": len(self.events), "type": kind, "at_ms": self.now_ms(), **body}
        effects = self._take(event, self.journal)
        if self.machine.state in _STOPPED:
            self._origin = None
        elif self._origin is None:
            self.start_clock()
        return effects

    def replayed(self, events: Iterable[Json]) -> "Log":
        """The session that `events` describe, or a ValueError: a fold of the step over them."""
        log = Log(self.state.budget, self._clock, self.journal)
        for seq, given in enumerate(events):
            try:
                event = copy_event(record(given))
                if event["seq"] != seq:
                    raise ValueError(f"its seq is {event['seq']!r}")
                log._take(event, journal=None)
            except KeyError as error:
                raise ValueError(f"event {seq}: no such field or open call: {error}") from None
            except (ValueError, TypeError, RecursionError) as error:
                raise ValueError(f"event {seq}: {error}") from None
        return log

    def _take(self, event: JsonObject, journal: Journal | None) -> Effects:
        taken, slot = self.store.read(event)
        try:
            stepped = step(self._about(slot), taken)
        except OutOfPlace:
            where = f"in {self.machine.state} at this point"
            raise ValueError(f"{event['type']} cannot happen {where}") from None
        if journal is not None:
            journal(event)
        self.store.keep(event, taken, slot)
        self.events.append(event)
        return self._become(stepped, slot)

    def _about(self, slot: Slot | None) -> LoopState:
        """The state, with the call that the next event concerns."""
        state, call = self.state, _NO_CALL if slot is None else slot.state
        if state.call is call:
            return state
        return LoopState(state.budget, state.session, state.scratch, call)

    def _become(self, stepped: Stepped, slot: Slot | None) -> Effects:
        """It fires the trigger, if there is one, and returns the other effects."""
        self.state, effects = stepped
        if slot is not None:
            slot.state = self.state.call
        if effects and type(effects[0]) is Trigger:
            self.machine.fire(effects[0], self.state.session.state)
            return effects[1:]
        return effects

    def start_clock(self) -> None:
        if self._origin is None and self.machine.state not in _STOPPED:
            self._origin = self._clock() - self.store.time_ms / 1000

    def now_ms(self) -> int:
        if self._origin is None:
            return self.store.time_ms
        now, logged = round((self._clock() - self._origin) * 1000), self.store.time_ms
        return now if now > logged else logged

    def used(self) -> Usage:
        session = self.state.session
        return Usage(session.turns, session.tool_calls, self.now_ms(), session.model_requests)
