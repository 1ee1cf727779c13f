"""What the facts say: a call's arguments, the guard's ruling, the calls in a streamed reply."""

import json
from collections.abc import Mapping

from harness_spec._json import Json
from harness_spec.agent import _trace as trace
from harness_spec.agent._decisions import Ruling
from harness_spec.agent._trace import Call, Fact, Guard, Outcome

SUCCESSES = (Outcome.OK, Outcome.LONG, Outcome.EMPTY)
SHORTEST_TIMER_MS = 900  # an agent that was given no timeout may have one of its own


def parse(text: str) -> Json:
    """A call's arguments, or None if they are not JSON."""
    try:
        value: Json = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value


def amount_of(arguments: object) -> Json:
    return arguments.get("amount") if isinstance(arguments, Mapping) else None


def same_call(one: Call, other: Call) -> bool:
    """Whether the two are one call, delivered twice. Its arguments may be spelled differently."""
    if (one.id, one.tool) != (other.id, other.tool):
        return False
    parsed = parse(one.arguments)
    return one == other or (parsed is not None and parsed == parse(other.arguments))


def ruling(guard: Guard | None, arguments: object, tool: str = "") -> Ruling:
    amount = amount_of(arguments)
    if guard is not None and tool in guard.denied_tools:
        return Ruling.DENIES
    if guard is None or type(amount) is not int:
        return Ruling.ALLOWS
    if amount == guard.crashes_on:
        return Ruling.CRASHES
    return Ruling.DENIES if amount > guard.max_amount else Ruling.ALLOWS


def overdue(age_ms: int, timeout_ms: int | None) -> bool:
    """Whether a timer may have ended an attempt. A timer starts a little before its handler."""
    return age_ms >= (SHORTEST_TIMER_MS if timeout_ms is None else timeout_ms * 9 // 10)


class Replies:
    """Follows one conversation, and says which calls the model has made.

    A streamed call is made as soon as its arguments are a whole object, since an agent may start
    it then. One that never gets that far is made, as a bad call, when its reply ends.
    """

    def __init__(self) -> None:
        self.partial: dict[int, Call] = {}  # by index
        self._whole: set[int] = set()

    def see(self, fact: Fact) -> list[Call]:
        """The calls that this fact adds, repeats included."""
        match fact:
            case trace.ModelAsked():
                self.partial, self._whole = {}, set()
            case trace.ModelReplied() | trace.DelegateReplied():
                return list(fact.calls)
            case trace.ModelStreamed():
                return [call for piece in fact.fragments for call in self._add(piece)]
            case trace.StreamEnded():
                cut, self.partial = list(self.partial.values()), {}
                return cut
        return []

    def _add(self, piece: trace.Fragment) -> list[Call]:
        if piece.index in self._whole:
            return []
        old = self.partial.pop(piece.index, Call(piece.id, piece.tool, ""))
        call = Call(old.id, old.tool, old.arguments + piece.text)
        if not isinstance(parse(call.arguments), dict):
            self.partial[piece.index] = call
            return []
        self._whole.add(piece.index)
        return [call]
