"""What an operator does with a store: find the calls whose outcome is unknown, and settle them."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

from harness_impl.dispatch._store._database import Database, backend_at
from harness_impl.dispatch._store._row import OWNER_LOST, id_of
from harness_impl.dispatch._store._table import KeyTable, StoredRow
from harness_spec import Json
from harness_spec.dispatch._step import Stored

_OPERATOR = "operator"
_SHORT_ID = 12


class Unknown(NamedTuple):
    id: str
    key: str
    tool: str
    arguments: Json
    started: str
    why: str
    may_be_running: bool


def unknown_outcomes(url: str) -> list[Unknown]:
    (rows,) = Database(backend_at(url), create=False).transact([KeyTable.unfinished])
    return [_described(row) for row in rows if _is_unknown(row)]


def settle(url: str, name: str, *, done: bool, result: Json = None) -> Unknown:
    """Done: repeats get `result`. Not done: the key is freed, and the next call runs."""

    def work(table: KeyTable) -> Unknown:
        row = table.read(id_of(name))
        if row.status is Stored.ABSENT:
            row = next((r for r in table.unfinished() if r.id[:_SHORT_ID] == name), row)
        if not _is_unknown(row):
            raise ValueError(f"the key {name!r:.200} {_NOT_UNKNOWN[row.status]}")
        # Its owner may be only slow. Once the row has changed hands, it can no longer write to it.
        if not table.seize(row, _OPERATOR):
            raise ValueError(f"the key {name!r:.200} has just changed; list the keys again")
        if done:
            table.write(row.id, _OPERATOR, Stored.RESULT, json.dumps(result), row.lifetime)
        else:
            table.erase(row.id, _OPERATOR)
        return _described(row)

    return Database(backend_at(url), create=False).transact([work])[0]


_NOT_UNKNOWN = {
    Stored.ABSENT: "is not in the store",
    Stored.IDLE: "is between attempts, and needs no settling",
    Stored.STARTED: "belongs to a call that is still running, or that is safe to repeat",
    Stored.RESULT: "already has a result",
}


def _is_unknown(row: StoredRow) -> bool:
    orphaned = row.status is Stored.STARTED and row.silent
    return row.status is Stored.UNKNOWN or (orphaned and not json.loads(row.call)["idempotent"])


def _described(row: StoredRow) -> Unknown:
    call = json.loads(row.call)
    why = json.loads(row.outcome)[1] if row.outcome else OWNER_LOST.message
    started = datetime.fromtimestamp(row.started, UTC).isoformat(timespec="seconds")
    about = (call["key"], call["tool"], call["arguments"])
    return Unknown(row.id[:_SHORT_ID], *about, started, why, bool(row.may_be_running))
