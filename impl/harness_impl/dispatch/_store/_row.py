"""One call's dealings with its key's row, as the spec's `step` and `found` direct them."""

import asyncio
import json
import logging
import os
from collections.abc import Callable
from functools import partial
from hashlib import sha256

from harness_impl.dispatch._store._commits import committer
from harness_impl.dispatch._store._database import Database
from harness_impl.dispatch._store._results import to_json
from harness_impl.dispatch._store._table import UNFINISHED_LIFETIME, KeyClaim, KeyTable, StoredRow
from harness_impl.dispatch._values import KEY_CONFLICT, UNKNOWN, Cause, Envelope, Failure, Ok, Tool
from harness_spec import Json, JsonObject
from harness_spec._json import canonical
from harness_spec.dispatch import Kind
from harness_spec.dispatch._step import Event, Stored, found

PATIENCE = 10.0  # seconds for which a caller waits for a store that is down
# A result that is told before it is stored dies with the process, so it waits out a restart of the
# database. It cannot wait for ever: it may be the only receipt.
PATIENCE_FOR_A_RESULT = 60.0
_FIRST_LOOK, _LAST_LOOK = 0.01, 0.25  # seconds between looks at another's row
OWNER_LOST = Failure(Kind.INTERNAL, f"the process that ran this call has gone silent; {UNKNOWN}")
_logger = logging.getLogger("harness_impl")


def id_of(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()


class KeyRow:
    _seen = _replacing = StoredRow()
    _claimed = False  # a swap has been tried, so the row may be this call's
    _look = _FIRST_LOOK
    _down_since: float | None = None

    def __init__(
        self,
        database: Database,
        loop: asyncio.AbstractEventLoop,
        key: str,
        tool: Tool,
        arguments: Json,
        lifetime: float,
        redact: Callable[[JsonObject], JsonObject],
        feed: Callable[[Event, Cause | None], None],
    ) -> None:
        self._store, self._redact, self._feed = committer(database, loop), redact, feed
        shown = redact({"ref": key, "arguments": arguments})  # under their names in a log
        call = {
            "key": shown["ref"],
            "tool": tool.name,
            "arguments": shown["arguments"],
            "idempotent": tool.idempotent,
        }
        fingerprint = id_of(canonical([tool.name, arguments]))
        owner = os.urandom(16).hex()
        self._claim = KeyClaim(id_of(key), fingerprint, owner, json.dumps(call), lifetime)

    def claim(self, claimed: Callable[[], None]) -> None:
        def answered(row: StoredRow | None) -> None:
            if row is None:
                claimed()
            else:
                self._store.let_go(self._claim)
                self._found(row)

        def failed(error: BaseException) -> None:
            why = Failure(Kind.INTERNAL, f"the tool was not run: {error}")
            self._feed(Event.NOT_RECORDED, why)

        self._claimed = True
        swap = partial(KeyTable.claim, claim=self._claim, replacing=self._replacing)
        self._store.ask(self._claim.id, swap, answered, failed)
        self._store.hold(self._claim)

    def take_over(self) -> None:
        self._replacing = self._seen

    def watch(self) -> asyncio.TimerHandle:
        wait, self._look = self._look, min(2 * self._look, _LAST_LOOK)
        read = partial(KeyTable.read, id=self._claim.id)
        ask = partial(self._store.ask, self._claim.id, read, self._found, self._unreadable)
        return self._store.loop.call_later(wait, ask)

    def _found(self, row: StoredRow | None) -> None:
        assert row is not None
        self._seen, self._down_since = row, None
        event = found(row.status, row.fingerprint == self._claim.fingerprint, row.silent)
        cause: Cause = KEY_CONFLICT if event is Event.TOLD_FAILURE else OWNER_LOST
        try:
            if event is Event.TOLD_RESULT:
                cause = Ok(json.loads(row.outcome or ""), 0)
            elif event is Event.TOLD_UNKNOWN:
                kind, message = json.loads(row.outcome or "")
                cause = Failure(Kind(kind), str(message))
        except (ValueError, TypeError, RecursionError):
            event = Event.TOLD_UNKNOWN
            cause = Failure(Kind.INTERNAL, f"the key's stored outcome is damaged; {UNKNOWN}")
        self._feed(event, cause)

    def _unreadable(self, error: BaseException) -> None:
        now = self._store.loop.time()
        if self._down_since is None:
            self._down_since = now
        event = Event.KEY_BUSY if now - self._down_since < PATIENCE else Event.TOLD_UNKNOWN
        self._feed(event, Failure(Kind.INTERNAL, f"{error}; {UNKNOWN}"))

    def mark_idle(self) -> None:
        self._store.ask(self._claim.id, self._writing(Stored.IDLE, None, unfinished=True))

    def save(self, outcome: Envelope, still_running: bool) -> asyncio.Future[None] | None:
        if isinstance(outcome, Ok):
            status, text = Stored.RESULT, to_json(outcome.result, self._redact)
        else:
            message = self._redact({"message": outcome.message})["message"]
            status, text = Stored.UNKNOWN, json.dumps([outcome.kind, message])
        patience = PATIENCE_FOR_A_RESULT if status is Stored.RESULT else PATIENCE
        return self._finish(self._writing(status, text, still_running), patience)

    def erase(self) -> asyncio.Future[None] | None:
        erase = partial(KeyTable.erase, id=self._claim.id, owner=self._claim.owner)
        return self._finish(erase, PATIENCE)

    def _writing(
        self, status: Stored, outcome: str | None, unfinished: bool
    ) -> Callable[[KeyTable], None]:
        claim = self._claim
        lifetime = max(claim.lifetime, UNFINISHED_LIFETIME) if unfinished else claim.lifetime
        return lambda table: table.write(claim.id, claim.owner, status, outcome, lifetime)

    def _finish(
        self, work: Callable[[KeyTable], None], seconds: float
    ) -> asyncio.Future[None] | None:
        """Done when the write is, or when patience has run out. The write is still tried then."""
        if not self._claimed:
            return None
        loop = self._store.loop
        written: asyncio.Future[None] = loop.create_future()

        def enough() -> None:
            _logger.warning("a call has ended, and the key store has not yet taken its outcome")
            written.set_result(None)

        def done(_: object) -> None:
            patience.cancel()
            if not written.done():
                written.set_result(None)

        patience = loop.call_later(seconds, enough)
        self._store.ask(self._claim.id, work, done)
        self._store.let_go(self._claim)
        return written
