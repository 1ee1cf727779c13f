"""Keys in a SQLite file, for the processes of one machine."""

import os
import sqlite3
import time
from collections.abc import Sequence

from harness_impl.dispatch._store._table import StoreError, prepare

_BUSY_SECONDS = 10.0


class SQLite:
    errors: tuple[type[Exception], ...] = (sqlite3.Error,)

    def __init__(self, url: str) -> None:
        path = url.removeprefix("sqlite:///")
        if path in (url, "", ":memory:") or "\0" in path:
            raise ValueError(
                f"key_store {url!r} names no file: write sqlite:///keys.db, with three slashes, "
                "or sqlite:////absolute/keys.db"
            )
        self.name = self.identity = os.path.abspath(os.path.expanduser(path))

    def connect(self, create: bool) -> "_Connection":
        if create and not os.path.exists(self.name):
            # It will hold arguments and results. SQLite gives its side files the same mode.
            os.close(os.open(self.name, os.O_WRONLY | os.O_CREAT, 0o600))
        connection = _Connection(self.name)
        try:
            connection.prepare(create)
        except BaseException:
            connection.close()
            raise
        return connection


class _Connection:
    skip_locked = ""  # there is one writer at a time

    def __init__(self, path: str) -> None:
        self._path, self._file = path, os.stat(path)
        self._raw = sqlite3.connect(
            path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )

    def prepare(self, create: bool) -> None:
        self._raw.execute("PRAGMA synchronous = FULL")
        self._raw.execute("PRAGMA fullfsync = ON")  # on macOS a plain fsync stops short of the disk
        self.begin()
        sql = "SELECT 1 FROM sqlite_master WHERE name = 'harnesscheck_key_store'"
        prepare(self, bool(self._raw.execute(sql).fetchall()), create)
        self._raw.execute("COMMIT")
        try:
            self._raw.execute("PRAGMA journal_mode = WAL")  # one sync for each commit
        except sqlite3.OperationalError as error:
            # The switch does not wait for other processes. It is only for speed, and it lasts, so
            # it is left to whoever connects next.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise

    def execute(self, sql: str, values: Sequence[object]) -> sqlite3.Cursor:
        return self._raw.execute(sql, values)

    def begin(self) -> float:
        self._raw.execute("BEGIN IMMEDIATE")
        return time.time()

    def check(self) -> None:
        try:
            same = os.path.samestat(self._file, os.stat(self._path))
        except OSError:
            same = False
        if not same:
            raise StoreError("the file has been deleted or replaced")

    def close(self) -> None:
        self._raw.close()
