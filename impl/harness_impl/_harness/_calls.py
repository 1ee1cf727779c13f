"""The seam: it starts the calls that the loop requests, and tells the loop of each that ends."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from harness_impl._harness._call import INTERRUPTED, SessionCall, SessionContext
from harness_impl._harness._restore import Past
from harness_impl._log import Writer
from harness_impl.dispatch import Dispatcher
from harness_impl.dispatch._execution import CANCELLED
from harness_impl.gate import GateChain
from harness_impl.loop import Call, Loop
from harness_spec import JsonObject
from harness_spec.dispatch._step import Event


class _Wake(asyncio.Future[None]):
    """What the session's task waits on. A cancel counts at once, before any further attempt."""

    on_cancel: Callable[[], None]

    def cancel(self, msg: object = None) -> bool:
        if cancelled := super().cancel(msg):
            self.on_cancel()
        return cancelled


class Calls:
    def __init__(
        self,
        id: str,
        dispatcher: Dispatcher,
        chain: GateChain,
        count: Callable[[str], int],
        writer: Writer | None,
        loop: Loop,
        past: Past,
    ) -> None:
        self.session = SessionContext(id, dispatcher, chain, count, writer, loop, self._note_answer)
        self.past = past
        self.riders: JsonObject = {}  # fields for the line of the result being recorded
        self._open: dict[str, SessionCall] = {}  # requested, and not yet told to the loop
        self._answered: deque[SessionCall] = deque()
        self._wake: _Wake | None = None

    async def run(self, calls: Sequence[Call]) -> None:
        """Give each call exactly one outcome, each as soon as it has one."""
        trouble = None
        try:
            self._start(calls)
            while self._open:
                if not self._answered:
                    self._wake = _Wake()
                    self._wake.on_cancel = self._cancel
                    await self._wake
                try:
                    self._tell_loop(self._answered.popleft())
                except Exception as error:  # the calls under way are first seen to their ends
                    trouble = trouble or error
        except BaseException:
            await self._abandon()
            raise
        if trouble is not None:
            raise trouble

    def _start(self, calls: Sequence[Call]) -> None:
        """No handler runs before this returns, so the gates see the whole batch first."""
        turn = self.session.loop.used.turns
        for call in calls:
            if call.id not in self._open:
                logged = self.past.take(call)
                self._open[call.id] = SessionCall(self.session, call, turn, logged)
                if logged.decisions is not None:
                    self._open[call.id].feed(Event.RESTARTED, INTERRUPTED)
        for call in calls:
            self._open[call.id].feed(Event.REQUESTED)

    def _note_answer(self, call: SessionCall) -> None:
        self._answered.append(call)
        if self._wake is not None and not self._wake.done():
            self._wake.set_result(None)

    def _tell_loop(self, call: SessionCall) -> None:
        del self._open[call.call.id]
        value, error, message, self.riders = call.report()
        with self.session.loop._busy:
            self.session.loop._answer(call.call.id, value, error, message)

    def _cancel(self) -> None:
        for call in self._open.values():
            call.leave(None, CANCELLED)

    async def _abandon(self) -> None:
        """Stop every call, answer each, and wait until no handler is left running."""
        self._cancel()
        while self._answered:
            with suppress(Exception):  # a broken log says so again at its next use
                self._tell_loop(self._answered.popleft())
        await self.session.dispatcher.drain()
