"""A defect that was once missed is caught, and the accusations of "correct" code were true."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

from harnesscheck import dispatch
from stateful_tests.blind.misses import IN_THE_DEFAULT_POOL, MENDED
from stateful_tests.suite import searched, violated


def each_of(rounds):
    return [
        pytest.param(import_module(f"stateful_tests.blind.{round}"), name, id=f"{round}-{name}")
        for round, names in rounds.items()
        for name in names
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("package", "name"), each_of(MENDED))
def test_a_defect_that_was_missed_is_caught_under_its_rule(package, name):
    (defect,) = (defect for defect in package.DEFECTS if defect.name == name)
    assert defect.rule in violated(searched(defect.target, "normal", until=defect.rule).report())


@pytest.mark.parametrize(("package", "name"), each_of(IN_THE_DEFAULT_POOL))
def test_a_call_behind_a_full_default_pool_times_out_without_having_started(package, name):
    entered, release = [], threading.Event()

    async def call():
        asyncio.get_running_loop().set_default_executor(pool := ThreadPoolExecutor(1))
        pool.submit(release.wait)
        tool = dispatch.Tool("pay", {}, False, 0.01, None, True, entered.append)
        port = package.CORRECT[name].dispatch(dispatch.Setup((tool,), 3, 0.01, 4, 60, None, None))
        try:
            return (await port(dispatch.Call("pay", {}, None))).kind, len(entered)
        finally:
            release.set()

    assert asyncio.run(call()) == ("timeout", 0)
