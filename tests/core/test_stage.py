"""Virtual time, as a target's code sees it."""

import asyncio
import datetime
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from time import monotonic

import pytest

from harnesscheck._core.errors import AbortedRun
from harnesscheck._sim.runtime import VirtualRuntime
from tests.virtual_time import run


def test_every_clock_follows_the_loop():
    def readings():
        clocks = (time.monotonic, monotonic, time.perf_counter, time.time)
        return [clock() for clock in clocks] + [datetime.datetime.now().timestamp()]

    async def main():
        before = readings()
        await asyncio.sleep(3600)
        return [after - earlier for earlier, after in zip(before, readings(), strict=True)]

    assert run(main()) == pytest.approx([3600] * 5)


def test_a_timer_never_fires_early_and_a_tiny_wait_still_takes_time():
    async def main():
        loop, waited = asyncio.get_running_loop(), []
        for delay in (1e-6, 0.1, 0.0015, 1 / 3):
            due = loop.time() + delay
            await asyncio.sleep(delay)
            waited.append(loop.time() >= due)
        return waited

    assert run(main()) == [True] * 4


def test_an_executor_keeps_its_width_and_its_sleeps_are_virtual():
    async def main():
        loop, pool = asyncio.get_running_loop(), ThreadPoolExecutor(2)
        start = loop.time()
        await asyncio.gather(*(loop.run_in_executor(pool, time.sleep, 100) for _ in range(3)))
        return loop.time() - start

    assert run(main()) == pytest.approx(200)


@pytest.mark.parametrize(
    ("options", "blocked", "ran"),
    [({}, 200, 2), ({"cancel_futures": True}, 100, 1), ({"wait": False}, 30, 2)],
)
def test_waiting_for_a_pool_blocks_the_loop(options, blocked, ran):
    async def main():
        loop, pool = asyncio.get_running_loop(), ThreadPoolExecutor(1)
        start = loop.time()
        jobs = [loop.run_in_executor(pool, time.sleep, 100) for _ in range(2)]
        await asyncio.sleep(30)
        pool.shutdown(**options)
        spent = loop.time() - start
        await asyncio.wait(jobs)
        return spent, sum(not job.cancelled() for job in jobs)

    assert run(main()) == (pytest.approx(blocked), ran)


def test_time_passes_during_a_busy_wait():
    async def main():
        sleeper = asyncio.create_task(asyncio.sleep(50, "woke"))
        while not sleeper.done():
            await asyncio.sleep(0)
        return sleeper.result()

    assert run(main()) == "woke"


def test_a_thread_of_the_targets_own_spoils_the_scenario():
    async def main():
        threading.Thread(target=int).start()

    with pytest.raises(AbortedRun, match='clock="real"'):
        run(main())


def test_a_wait_that_nothing_will_end_aborts_the_run():
    with pytest.raises(AbortedRun, match="never returned"):
        run(asyncio.Event().wait())


def test_closing_leaves_no_patch_task_or_thread_behind():
    def state():
        clocks = (time.monotonic, monotonic, time.sleep, threading.Thread.start)
        return clocks, ThreadPoolExecutor.shutdown, random.getstate(), round(time.time() / 1e6)

    before, runtime = state(), VirtualRuntime(seed=0)
    threads = []

    def block():
        threads.append(threading.current_thread())
        time.sleep(10)

    task = runtime.spawn(asyncio.to_thread(block))
    runtime.settle()
    runtime.close()
    threads[0].join(10)
    assert (state(), task.done(), threads[0].is_alive()) == (before, True, False)
