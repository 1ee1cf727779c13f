"""What it costs for a key to outlast the process. In elapsed time, since a sync is a wait."""

import asyncio
import itertools
import sqlite3
import tempfile
import time
from contextlib import closing

from benchmarks.dispatch import ARGUMENTS, SCHEMA, refund
from benchmarks.measure import Figures, medians
from harness_impl.dispatch import Call, Dispatcher, Ok, Tool


def durable(calls: int = 100, repeats: int = 11) -> Figures:
    return _against_two_commits(1, calls, repeats)


def durable_batch(calls: int = 256, repeats: int = 11) -> Figures:
    return _against_two_commits(64, calls, repeats)


def _against_two_commits(at_once: int, calls: int, repeats: int) -> Figures:
    # In the working folder: a temporary one is often in memory, where a sync is free.
    with (
        tempfile.TemporaryDirectory(dir=".") as folder,
        closing(sqlite3.connect(f"{folder}/bare.db", isolation_level=None)) as bare,
        asyncio.Runner() as runner,
    ):
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
            bare.execute(f"PRAGMA {pragma}")
        bare.execute("CREATE TABLE keys (key TEXT PRIMARY KEY, result TEXT)")
        store = f"sqlite:///{folder}/keys.db"
        tools = [Tool("refund", refund, SCHEMA)]
        dispatcher = Dispatcher(tools, key_store=store, concurrency=max(at_once, 8))
        keys = (f"refund/{number}" for number in itertools.count())

        async def keyed_calls() -> None:
            for _ in range(calls // at_once):
                batch = [Call("refund", ARGUMENTS, key=next(keys)) for _ in range(at_once)]
                for answer in list(map(dispatcher.submit, batch)):
                    assert await answer == Ok("refunded", 1)

        def ours(_: int) -> float:
            start = time.perf_counter()
            runner.run(keyed_calls())
            return (time.perf_counter() - start) / calls

        def baseline(_: int) -> float:
            start = time.perf_counter()
            for key in itertools.islice(keys, calls):
                bare.execute("INSERT INTO keys VALUES (?, NULL)", (key,))
                bare.execute("UPDATE keys SET result = 'refunded' WHERE key = ?", (key,))
            return (time.perf_counter() - start) / calls

        ours(0)  # which makes the file
        return Figures(*medians(repeats, ours, baseline))
