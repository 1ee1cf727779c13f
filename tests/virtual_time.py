"""Runs a test's coroutine on the suite's virtual clock."""

from harnesscheck._stage import VirtualStage


def run(coroutine):
    """Like `asyncio.run`, but sleeping is free, executor jobs run in lock step, and hangs fail."""
    stage = VirtualStage(seed=0)
    stage.patience_ms = 10**10
    try:
        return stage.call(lambda: coroutine)
    finally:
        stage.close()
