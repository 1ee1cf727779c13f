"""Group commit: what the calls on one event loop ask of a store goes in one transaction at a time.

The requests about one key are carried out in the order in which they were made, failures and
retries notwithstanding. The theorem on stores takes that on trust.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from harness_impl.dispatch._store._database import Database
from harness_impl.dispatch._store._table import KeyClaim, KeyTable, StoredRow

_BEAT = 1.0  # seconds between an owner's signs of life
_RETRY = 0.25
_KEEP_TRYING = 600.0
_MOST_AT_ONCE = 512
_SWEEP_EVERY = 256  # requests; each sweep may delete more rows than those can have added
_logger = logging.getLogger("harness_impl")


class StoreRequest(NamedTuple):
    id: str
    work: Callable[[KeyTable], StoredRow | None]
    done: Callable[[StoredRow | None], object]
    failed: Callable[[BaseException], object] | None  # None: it is to be tried again
    since: float


def committer(database: Database, loop: asyncio.AbstractEventLoop) -> "Committer":
    if (found := database.committers.get(loop)) is None:
        for other in list(database.committers):
            if other.is_closed():
                database.committers.pop(other, None)
        found = database.committers[loop] = Committer(database, loop)
    return found


class Committer:
    def __init__(self, database: Database, loop: asyncio.AbstractEventLoop) -> None:
        self.loop, self._database = loop, database
        self._waiting: list[StoreRequest] = []
        self._busy = False
        self._until_sweep = 0
        self._held: dict[str, KeyClaim] = {}  # by owner
        self._beat: asyncio.TimerHandle | None = None

    def ask(
        self,
        id: str,
        work: Callable[[KeyTable], StoredRow | None],
        done: Callable[[StoredRow | None], object] = bool,
        failed: Callable[[BaseException], object] | None = None,
    ) -> None:
        self._waiting.append(StoreRequest(id, work, done, failed, self.loop.time()))
        if not self._busy:
            self._busy = True
            self.loop.call_soon(self._send)  # so that the others of this turn come along

    def hold(self, claim: KeyClaim) -> None:
        """Give signs of life for this row until `let_go`."""
        self._held[claim.owner] = claim
        if self._beat is None:
            self._beat = self.loop.call_later(_BEAT, self._touch)

    def let_go(self, claim: KeyClaim) -> None:
        self._held.pop(claim.owner, None)

    def _touch(self) -> None:
        self._beat = self.loop.call_later(_BEAT, self._touch) if self._held else None
        for claim in self._held.values():
            self.ask(claim.id, partial(KeyTable.touch, claim=claim), failed=bool)

    def _send(self) -> None:
        batch, self._waiting = self._waiting[:_MOST_AT_ONCE], self._waiting[_MOST_AT_ONCE:]
        # Two transactions that lock their rows in one order cannot deadlock. The sort is stable.
        in_order = sorted(batch, key=attrgetter("id"))
        work = [request.work for request in in_order]
        self._until_sweep -= len(batch)
        if self._until_sweep < 0:
            self._until_sweep = _SWEEP_EVERY
            work.append(partial(KeyTable.sweep, most=2 * (_SWEEP_EVERY + _MOST_AT_ONCE)))
        try:
            sent = self.loop.run_in_executor(self._database.thread, self._database.transact, work)
        except RuntimeError as error:  # the interpreter is shutting down, or is out of threads
            self._failed(batch, error)
        else:
            sent.add_done_callback(partial(self._answered, batch, in_order))

    def _answered(
        self,
        batch: Sequence[StoreRequest],
        in_order: Sequence[StoreRequest],
        sent: "asyncio.Future[list[StoredRow | None]]",
    ) -> None:
        if error := asyncio.CancelledError() if sent.cancelled() else sent.exception():
            self._failed(batch, error)
            return
        results = dict(zip(map(id, in_order), sent.result(), strict=False))
        for request in batch:  # as they were asked, so that handlers start in their calls' order
            request.done(results[id(request)])
        self._go_on(0)

    def _failed(self, batch: Sequence[StoreRequest], error: BaseException) -> None:
        """Those that wait behind the batch fail with it: a store that is down refuses quickly."""
        everything, oldest = [*batch, *self._waiting], self.loop.time() - _KEEP_TRYING
        writes = [request for request in everything if request.failed is None]
        self._waiting = [request for request in writes if request.since > oldest]
        if lost := len(writes) - len(self._waiting):
            _logger.error("gave up on %d writes to the key store: %s", lost, error)
        for request in everything:
            if request.failed is not None:
                request.failed(error)
        self._go_on(_RETRY)

    def _go_on(self, after: float) -> None:
        self._busy = bool(self._waiting)
        if self._busy:
            self.loop.call_later(after, self._send)
