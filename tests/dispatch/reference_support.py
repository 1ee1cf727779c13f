"""Scripted handlers for the tests of the reference dispatcher."""

import asyncio
import functools

from tests import virtual_time


def on_virtual_time(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        virtual_time.run(test(*args, **kwargs))

    return run


def now():
    return asyncio.get_running_loop().time()


class Script:
    """Each entry sleeps, then returns or raises its outcome. The last outcome repeats."""

    def __init__(self, *outcomes, takes=0, stubborn=False):
        self.outcomes, self.takes, self.stubborn = outcomes or ("done",), takes, stubborn
        self.entries, self.cancels = [], 0

    async def __call__(self, arguments):
        outcome = self.outcomes[min(len(self.entries), len(self.outcomes) - 1)]
        self.entries.append(now())
        until = now() + self.takes
        while now() < until:
            try:
                await asyncio.sleep(until - now())
            except asyncio.CancelledError:
                self.cancels += 1
                if not self.stubborn:
                    raise
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


async def started(call):
    """`call` as a task that has got as far as it can without time passing."""
    task = asyncio.create_task(call)
    for _ in range(3):
        await asyncio.sleep(0)
    return task
