"""A store's connection: one for each URL in a process, opened when it is first needed."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, TypeVar

from harness_impl.dispatch._store._table import Connection, KeyTable, SqlBackend, StoreError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from harness_impl.dispatch._store._commits import Committer

__all__ = ["Database", "StoreError", "database_at"]

_T = TypeVar("_T")
_FORMS = "sqlite:///keys.db, sqlite:////absolute/keys.db or postgresql://user@host/database"
_open: "weakref.WeakValueDictionary[str, Database]" = weakref.WeakValueDictionary()
_forking: list["Database"] = []


def database_at(url: str) -> "Database":
    """A wrong URL or a missing driver is named now. Nothing is opened yet."""
    backend = backend_at(url)
    return _open.get(backend.identity) or _open.setdefault(backend.identity, Database(backend))


def backend_at(url: str) -> SqlBackend:
    if not isinstance(url, str):
        raise TypeError(f"key_store must be a URL such as {_FORMS}, not a {type(url).__name__}")
    scheme = url.partition("://")[0]
    if scheme == "sqlite":
        from harness_impl.dispatch._store._sqlite import SQLite

        return SQLite(url)
    if scheme in ("postgresql", "postgres"):
        try:
            from harness_impl.dispatch._store._postgres import PostgreSQL
        except ImportError as error:
            raise ValueError(
                f"a PostgreSQL key store needs psycopg ({error}): install harnesscheck's "
                "'postgres' extra, with `pip install '/path/to/clone[postgres]'`"
            ) from None
        return PostgreSQL(url)
    raise ValueError(f"key_store must be a URL such as {_FORMS}")  # it may hold a password


class Database:
    def __init__(self, backend: SqlBackend, *, create: bool = True) -> None:
        self.name = backend.name
        self._backend, self._create = backend, create
        self._connections: list[Connection] = []  # one at most; a list, for the finalizer to see
        self._lock = threading.Lock()
        self._start_afresh()
        weakref.finalize(self, _close, self._connections)

    def transact(self, work: Sequence[Callable[[KeyTable], _T]]) -> list[_T]:
        """One transaction, synced to disk by the time that this returns. It blocks."""
        with self._lock:
            if self._connections:  # it may have died while idle, in a restart of the database
                with suppress(StoreError):
                    self._connections[0].check()
                    return self._transact(work)
                _close(self._connections)
            return self._transact(work)

    def _transact(self, work: Sequence[Callable[[KeyTable], _T]]) -> list[_T]:
        try:
            if not self._connections:
                self._connections.append(self._backend.connect(self._create))
            connection = self._connections[0]
            table = KeyTable(connection, connection.begin())
            results = [each(table) for each in work]
            connection.execute("COMMIT", ())
            return results
        except BaseException as error:
            _close(self._connections)  # which rolls back
            if isinstance(error, (*self._backend.errors, OSError, StoreError)):
                why = " ".join(str(error).split())
                raise StoreError(f"cannot use the key store {self.name}: {why}") from error
            raise

    def _start_afresh(self) -> None:
        self.thread = ThreadPoolExecutor(1, thread_name_prefix="key-store")
        self.committers: dict[AbstractEventLoop, Committer] = {}


def _close(connections: list[Connection]) -> None:
    while connections:
        with suppress(Exception):
            connections.pop().close()


def _before_fork() -> None:
    """Neither database allows a connection to cross a fork. Both sides open theirs again."""
    for database in sorted(_open.values(), key=id):
        database._lock.acquire()
        _forking.append(database)
        _close(database._connections)


def _after_fork(in_child: bool) -> None:
    while _forking:
        database = _forking.pop()
        if in_child:
            database._start_afresh()
        database._lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
