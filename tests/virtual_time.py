"""Runs a test's coroutine on the suite's virtual clock."""

from harnesscheck._sim.runtime import VirtualRuntime


def run(coroutine):
    """Like `asyncio.run`, but sleeping is free, executor jobs run in lock step, and hangs fail."""
    runtime = VirtualRuntime(seed=0)
    runtime.patience_ms = 10**10
    try:
        return runtime.call(lambda: coroutine)
    finally:
        runtime.close()
