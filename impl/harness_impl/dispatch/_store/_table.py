"""The table of keys, and every statement on it. Both databases take the same SQL.

`harnesscheck_key_store` holds the format's version; a store of any other version is refused.
`harnesscheck_keys` has a row for each key:

    id, fingerprint  SHA-256 of the key, and of the tool and arguments
    owner            a random token of the execution that has the key
    status           started, idle (between attempts), result or unknown
    call             JSON: the key, tool, arguments and `idempotent`
    outcome          JSON: the result, or the error's kind and message
    started, seen    seconds: the latest attempt, and the owner's last heartbeat
    lifetime         `key_lifetime`, from which `expires` is worked out
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from harness_spec.dispatch._step import Stored

VERSION = 1
SCHEMA = (
    "CREATE TABLE harnesscheck_key_store (version INTEGER NOT NULL)",
    f"INSERT INTO harnesscheck_key_store VALUES ({VERSION})",
    """CREATE TABLE harnesscheck_keys (
        id TEXT PRIMARY KEY,
        fingerprint TEXT NOT NULL,
        owner TEXT NOT NULL,
        status TEXT NOT NULL,
        call TEXT NOT NULL,
        outcome TEXT,
        started DOUBLE PRECISION NOT NULL,
        seen DOUBLE PRECISION NOT NULL,
        lifetime DOUBLE PRECISION NOT NULL,
        expires DOUBLE PRECISION NOT NULL
    )""",
    "CREATE INDEX harnesscheck_keys_by_expiry ON harnesscheck_keys (expires)",
)

SILENCE = 5.0  # seconds without a sign of life, after which an owner is guessed to be dead
# A handler that was never seen to exit may be running yet, in a process that is only frozen. So its
# key must outlast any lifetime that a user would choose, and gives an operator time to settle it.
UNFINISHED_LIFETIME = 30 * 86_400.0

_COLUMNS = "id, fingerprint, owner, status, call, outcome, started, seen, lifetime, expires"
_CLAIM = f"""
    INSERT INTO harnesscheck_keys AS old ({_COLUMNS})
    VALUES (?, ?, ?, 'started', ?, NULL, ?, ?, ?, ?)
    ON CONFLICT (id) DO UPDATE SET
        fingerprint = excluded.fingerprint, owner = excluded.owner, status = excluded.status,
        call = excluded.call, outcome = NULL, started = excluded.started, seen = excluded.seen,
        lifetime = excluded.lifetime, expires = excluded.expires
    WHERE old.owner = excluded.owner
        OR (old.owner = ? AND old.status = ?)
        OR old.expires <= excluded.seen
"""


class StoreError(Exception):
    """The key store cannot be used."""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...
    def fetchall(self) -> Sequence[Sequence[Any]]: ...  # the schema says what each column holds


class Connection(Protocol):
    skip_locked: str  # what makes a SELECT pass over rows that others are writing

    def execute(self, sql: str, values: Sequence[object], /) -> Cursor: ...
    def begin(self) -> float:
        """Start a transaction, and give the time by the clock that all users of the store share."""

    def check(self) -> None:
        """Raise StoreError if this no longer leads to the store that others would open."""

    def close(self) -> None: ...


class SqlBackend(Protocol):
    name: str  # for messages: without a password
    identity: str
    errors: tuple[type[Exception], ...]

    def connect(self, create: bool) -> Connection: ...


def prepare(connection: Connection, exists: bool, create: bool) -> None:
    """Within a transaction that shuts out others who would do the same."""
    if not exists:
        if not create:
            raise StoreError("it has no table of keys")
        for statement in SCHEMA:
            connection.execute(statement, ())
    found = connection.execute("SELECT version FROM harnesscheck_key_store", ()).fetchall()
    if [tuple(row) for row in found] != [(VERSION,)]:
        version = found[0][0] if found else "missing"
        raise StoreError(f"its version is {version}, and this harnesscheck knows only {VERSION}")


class KeyClaim(NamedTuple):
    id: str  # a hash of the key, which may be any text of any length
    fingerprint: str  # a hash of the tool and the arguments
    owner: str  # new for each execution
    call: str  # JSON, for the operator: key, tool, arguments, idempotent
    lifetime: float


class StoredRow(NamedTuple):
    status: Stored = Stored.ABSENT
    id: str = ""
    fingerprint: str = ""
    owner: str = ""
    call: str = ""
    outcome: str | None = None  # JSON: the result, or the error's kind and message
    started: float = 0.0
    lifetime: float = 0.0
    may_be_running: bool = False  # its handler was never seen to exit
    silent: bool = False


class KeyTable:
    """One transaction's view of the keys. A row that has expired counts as absent."""

    def __init__(self, connection: Connection, now: float) -> None:
        self._execute, self._skip_locked = connection.execute, connection.skip_locked
        self._now = now

    def claim(self, claim: KeyClaim, replacing: StoredRow) -> StoredRow | None:
        """The compare-and-swap that starts an attempt. If it fails, the row that is in the way."""
        now, seen = self._now, (replacing.owner, replacing.status.name.lower())
        expires = now + max(claim.lifetime, UNFINISHED_LIFETIME)
        values = (*claim[:4], now, now, claim.lifetime, expires, *seen)
        return None if self._execute(_CLAIM, values).rowcount else self.read(claim.id)

    def read(self, id: str) -> StoredRow:
        return next(iter(self._select("id = ?", id)), StoredRow())

    def unfinished(self) -> list[StoredRow]:
        return self._select("status IN ('started', 'unknown')")

    def touch(self, claim: KeyClaim) -> None:
        expires = self._now + max(claim.lifetime, UNFINISHED_LIFETIME)
        self._execute(
            "UPDATE harnesscheck_keys SET seen = ?, expires = ? "
            "WHERE id = ? AND owner = ? AND status IN ('started', 'idle')",
            (self._now, expires, claim.id, claim.owner),
        )

    def write(
        self, id: str, owner: str, status: Stored, outcome: str | None, lifetime: float
    ) -> None:
        self._execute(
            "UPDATE harnesscheck_keys SET status = ?, outcome = ?, seen = ?, expires = ? "
            "WHERE id = ? AND owner = ?",
            (status.name.lower(), outcome, self._now, self._now + lifetime, id, owner),
        )

    def erase(self, id: str, owner: str) -> None:
        self._execute("DELETE FROM harnesscheck_keys WHERE id = ? AND owner = ?", (id, owner))

    def seize(self, row: StoredRow, owner: str) -> bool:
        """Give the row to another owner, if it is still as it was read."""
        sql = "UPDATE harnesscheck_keys SET owner = ? WHERE id = ? AND owner = ? AND status = ?"
        return self._execute(sql, (owner, row.id, row.owner, row.status.name.lower())).rowcount > 0

    def sweep(self, most: int) -> None:
        self._execute(
            "DELETE FROM harnesscheck_keys WHERE id IN "
            f"(SELECT id FROM harnesscheck_keys WHERE expires <= ? LIMIT ? {self._skip_locked})",
            (self._now, most),
        )

    def _select(self, condition: str, *values: object) -> list[StoredRow]:
        found = self._execute(
            "SELECT status, id, fingerprint, owner, call, outcome, started, lifetime, "
            "status = 'started' OR expires - seen > lifetime + 1, seen "
            f"FROM harnesscheck_keys WHERE {condition} AND expires > ? ORDER BY started",
            (*values, self._now),
        )
        # A sign of life from the future says as little as an old one: the clock has been set back.
        return [
            StoredRow._make((Stored[status.upper()], *middle, abs(self._now - seen) > SILENCE))
            for status, *middle, seen in found.fetchall()
        ]
