"""Keys in PostgreSQL, for the processes of several machines."""

from collections.abc import Sequence

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import TupleRow

from harness_impl.dispatch._store._table import prepare

# So that a server or a network that has gone silent gives an error. The URL may say otherwise.
_DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 10}
# Set for each transaction, which also holds behind a pooler. A client that freezes in the middle of
# one must not keep its row locks, and a server that is set not to wait for its disk must wait here.
_BEGIN = b"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT extract(epoch FROM clock_timestamp())::float8,
        set_config('statement_timeout', '10s', true),
        set_config('idle_in_transaction_session_timeout', '5s', true),
        CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', true)
        END
"""


class PostgreSQL:
    errors: tuple[type[Exception], ...] = (psycopg.Error,)

    def __init__(self, url: str) -> None:
        try:
            given = conninfo_to_dict(url)
        except psycopg.Error:  # its message would quote the password
            raise ValueError("key_store is not a URL that PostgreSQL can read") from None
        self.identity = make_conninfo(url, **{k: v for k, v in _DEFAULTS.items() if k not in given})
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"

    def connect(self, create: bool) -> "_Connection":
        connection = _Connection(psycopg.connect(self.identity, autocommit=True))
        try:
            connection.begin()
            connection.execute("SELECT pg_advisory_xact_lock(hashtext('harnesscheck_keys'))", ())
            sql = (
                "SELECT 1 FROM pg_tables WHERE tablename = 'harnesscheck_key_store' "
                "AND schemaname = ANY (current_schemas(false))"
            )
            prepare(connection, bool(connection.execute(sql, ()).fetchall()), create)
            connection.execute("COMMIT", ())
        except BaseException:
            connection.close()
            raise
        return connection


class _Connection:
    skip_locked = "FOR UPDATE SKIP LOCKED"

    def __init__(self, raw: psycopg.Connection[TupleRow]) -> None:
        self._raw = raw

    def execute(self, sql: str, values: Sequence[object]) -> psycopg.Cursor[TupleRow]:
        return self._raw.execute(sql.replace("?", "%s").encode(), values, prepare=False)

    def begin(self) -> float:
        cursor = self._raw.execute(_BEGIN, prepare=False)
        cursor.nextset()
        return float(cursor.fetchall()[0][0])

    def check(self) -> None:
        """A connection that has died says so when it is used."""

    def close(self) -> None:
        self._raw.close()
