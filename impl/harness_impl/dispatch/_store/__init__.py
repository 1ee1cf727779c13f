"""Idempotency keys that outlast a process. docs/reference/keys.md describes them.

`_row` is one call's dealings with its key. Its statements (`_table`) go through `_commits`, which
gathers those of concurrent calls into one transaction on a `_database`.
"""

from harness_impl.dispatch._store._database import Database, StoreError, database_at
from harness_impl.dispatch._store._row import KeyRow

__all__ = ["Database", "KeyRow", "StoreError", "database_at"]
