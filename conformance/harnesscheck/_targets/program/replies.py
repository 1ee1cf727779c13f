"""A scenario's model steps, carried out on one request as far as its dialect allows.

The facts say what was really sent. Gemini cannot carry half a call, for one, and a program must
not be judged on a reply that no provider would give.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from harness_spec._internal.agent import Call, Fragment, Stop
from harnesscheck._core.errors import AbortedRun
from harnesscheck._dialects.writer import parsed_object
from harnesscheck._targets.program.model import ModelRequest
from harnesscheck._targets.program.toolbox import SentCall, Toolbox


@dataclass
class _Growing(SentCall):
    place: int | None = None  # the writer's index for it, once it has begun there


class Replier:
    def __init__(self, asked: ModelRequest, toolbox: Toolbox) -> None:
        self._asked, self._toolbox = asked, toolbox
        self._calls: dict[int, _Growing] = {}
        self._unsent: list[Fragment] = []  # for a request that does not stream

    @property
    def waiting(self) -> bool:
        return self._asked.exchange.waiting

    @property
    def begun(self) -> bool:
        return bool(self._calls)

    def sendable(self, calls: Sequence[Call]) -> tuple[Call, ...]:
        any_text = self._asked.writer.can_break_arguments
        return tuple(c for c in calls if any_text or parsed_object(c.arguments) is not None)

    def reply(self, calls: Sequence[Call]) -> None:
        self.stream([Fragment(n, c.arguments, c.id, c.tool) for n, c in enumerate(calls)])
        self.end(Stop.DONE)

    def stream(self, fragments: Sequence[Fragment]) -> tuple[Fragment, ...]:
        """Those that have gone out."""
        sent = [piece for fragment in fragments if (piece := self._send(fragment))]
        if self._asked.request.stream:
            return tuple(sent)
        self._unsent += sent
        return ()

    def can_end(self, stop: Stop) -> bool:
        return self._asked.request.stream or stop in (Stop.DONE, Stop.TOKEN_LIMIT)

    def end(self, stop: Stop) -> tuple[Fragment, ...]:
        """The fragments that go out only now."""
        asked = self._asked
        if stop is Stop.DONE and not asked.writer.calls:
            asked.answer()
        elif stop in (Stop.DONE, Stop.TOKEN_LIMIT):
            asked.finish(token_limit=stop is Stop.TOKEN_LIMIT)
        else:
            asked.write(lambda writer: writer.stream_error() if stop is Stop.ERROR else b"")
            (asked.exchange.cut if stop is Stop.CUT else asked.exchange.end)()
        return tuple(self._unsent)

    def fail(self, status: int) -> None:
        self._asked.fail(status)

    @property
    def has_calls(self) -> bool:
        return bool(self._asked.writer.calls)

    def _send(self, fragment: Fragment) -> Fragment | None:
        if fragment.index not in self._calls and not (fragment.id and fragment.tool):
            return None  # shrinking has deleted its first piece
        call = self._calls.setdefault(fragment.index, _Growing(fragment.id, fragment.tool))
        if parsed_object(call.text) is not None:
            return None  # it is whole, and the provider has said so
        call.text += fragment.text
        whole = parsed_object(call.text) is not None
        if not self._asked.writer.can_break_arguments:
            if not whole:
                return None
            fragment = Fragment(fragment.index, call.text, call.id, call.tool)
        self._write(call, whole)
        return fragment

    def _write(self, call: _Growing, whole: bool) -> None:
        asked, writer = self._asked, self._asked.writer
        if call.place is None:
            call.place = len(writer.calls)
            self._toolbox.sent.append(call)
            head = self._toolbox.outgoing(call.id, call.tool)
            if call.place and not writer.interleaves:
                asked.write(lambda writer: writer.end_call(len(writer.calls) - 1))
            asked.write(lambda writer: writer.begin_call(head))
        place = call.place
        if place != len(writer.calls) - 1 and not writer.interleaves:
            raise AbortedRun(f"{asked.dialect} never interleaves the fragments of two calls")
        more = self._toolbox.arguments(call.tool, call.text)
        more = more[len(writer.calls[place].arguments) :]
        asked.write(lambda writer: writer.arguments(place, more))
        if whole:
            asked.write(lambda writer: writer.end_call(place))
