"""Ways to look into a store, and to let time pass in it."""

import asyncio
import functools

from harness_impl.dispatch import Dispatcher, Tool
from harness_impl.dispatch._store import database_at
from harness_impl.dispatch._store._commits import Committer

ORDER = {"order": "A-17"}


def on_real_time(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 120))

    return run


def sql(store, statement, *values):
    def work(table):
        cursor = table._execute(statement, values)
        return cursor.fetchall() if statement.startswith("SELECT") else None

    return database_at(store).transact([work])[0]


def statuses(store):
    return [status for (status,) in sql(store, "SELECT status FROM harnesscheck_keys")]


def age(store, seconds):
    sql(
        store, "UPDATE harnesscheck_keys SET seen = seen - ?, expires = expires - ?", *[seconds] * 2
    )


def freeze_owners(monkeypatch):
    """No owner gives a sign of life any more."""
    monkeypatch.setattr(Committer, "hold", lambda self, claim: None)


class Payment:
    """Each entry waits to be let through, if the gate is shut, and gives the next outcome."""

    def __init__(self, *outcomes, shut=False):
        self.outcomes, self.entries = outcomes or ("paid",), 0
        self.entered, self.gate = asyncio.Event(), asyncio.Event()
        if not shut:
            self.gate.set()

    async def __call__(self, arguments):
        outcome = self.outcomes[min(self.entries, len(self.outcomes) - 1)]
        self.entries += 1
        self.entered.set()
        await self.gate.wait()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


def pay(store, handler, arguments=ORDER, key="k", idempotent=False, **settings):
    """One call on a new dispatcher, which shares nothing with any other but the store."""
    tools = [Tool("pay", handler, idempotent=idempotent)]
    dispatcher = Dispatcher(tools, key_store=store, **settings)
    return asyncio.ensure_future(dispatcher.dispatch("pay", arguments, key=key))
