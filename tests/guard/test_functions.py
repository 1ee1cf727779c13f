import asyncio
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal

import pytest

from harness_impl.guard import Guard, NotRun, OutcomeUnknown


@pytest.fixture(params=["sync", "async"])
def make(request, guard):
    """`refund(order, cents)` behind the guard, as a function that a test can simply call."""

    def made(effect):
        once = guard.once(key=lambda order: order, name="refund")
        if request.param == "sync":
            return once(lambda order, cents=1: effect(order, cents))

        @once
        async def refund(order, cents=1):
            return effect(order, cents)

        return lambda *args, **kwargs: asyncio.run(refund(*args, **kwargs))

    return made


def failing(runs, *errors):
    def effect(order, cents):
        runs.append(order)
        if len(runs) <= len(errors):
            raise errors[len(runs) - 1]
        return {"refunded": order}

    return effect


def test_a_repeat_gets_the_result_however_its_arguments_are_spelled(make):
    runs = []
    refund = make(failing(runs))
    assert refund("A") == refund("A", 1) == refund(cents=1, order="A") == {"refunded": "A"}
    assert refund("B") == {"refunded": "B"} and runs == ["A", "B"]


@pytest.mark.parametrize("error", [TimeoutError(), ConnectionResetError(), SystemExit(3)], ids=repr)
def test_the_caller_gets_the_tools_own_error_and_a_repeat_does_not_run(make, error):
    runs = []
    refund = make(failing(runs, error))
    with pytest.raises(type(error)) as raised:
        refund("A")
    with pytest.raises(OutcomeUnknown):
        refund("A")
    assert raised.value is error and runs == ["A"]


def test_after_a_transient_error_it_runs_again(make):
    runs = []
    refund = make(failing(runs, ConnectionRefusedError()))
    with pytest.raises(ConnectionRefusedError):
        refund("A")
    assert refund("A") == {"refunded": "A"} and runs == ["A", "A"]


@dataclass
class Money:
    cents: int


@pytest.mark.parametrize("pair", [(1, 2), (Decimal(1), Decimal(2)), (Money(1), Money(2))], ids=repr)
def test_one_key_with_another_amount_is_refused_and_not_taken_for_done(make, pair):
    runs = []
    refund = make(failing(runs))
    refund("A", pair[0])
    with pytest.raises(NotRun, match="other arguments"):
        refund("A", pair[1])
    assert runs == ["A"]


@pytest.mark.parametrize("key", [None, "", True, ["A"]], ids=repr)
def test_a_call_without_a_usable_key_does_not_run(make, key):
    runs = []
    with pytest.raises(NotRun, match="must be text"):
        make(failing(runs))(key)
    assert runs == []


def test_nothing_runs_if_the_store_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    runs = []
    once = Guard(f"sqlite:///{tmp_path}/file/keys.db").once(key=lambda order: order)
    with pytest.raises(NotRun):
        once(failing(runs))("A", 1)
    assert runs == []


def test_a_blocking_function_stays_in_its_callers_thread_and_keeps_its_face(guard):
    @guard.once(key=lambda order: order)
    def refund(client: object, order: str) -> threading.Thread:
        """Refund an order."""
        return threading.current_thread()

    assert refund(object(), "A") is threading.current_thread()
    assert isinstance(refund(object(), "A"), str)  # another client, but the same call
    assert refund.__doc__ == "Refund an order."
    assert list(inspect.signature(refund).parameters) == ["client", "order"]


def test_threads_that_race_share_one_run(guard):
    runs = []
    refund = guard.once(key=lambda order: order)(failing(runs))
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(refund, ["A"] * 6, [1] * 6))
    assert results == [{"refunded": "A"}] * 6 and runs == ["A"]


def test_a_cancelled_call_does_not_run_again(guard):
    runs = []

    async def main():
        started = asyncio.Event()

        @guard.once(key=lambda order: order)
        async def refund(order):
            runs.append(order)
            started.set()
            await asyncio.Future()

        task = asyncio.create_task(refund("A"))
        await started.wait()
        task.cancel()
        with pytest.raises(OutcomeUnknown):
            await refund("A")

    asyncio.run(main())
    assert runs == ["A"]


def test_mistakes_are_named_when_the_function_is_decorated(guard):
    with pytest.raises(TypeError, match="takes 'order_id', but effect has no such parameter"):
        guard.once(key=lambda order_id: order_id)(failing([]))
    with pytest.raises(TypeError, match="yields"):
        guard.once(key=lambda order: order)(lambda order: (yield))
    with pytest.raises(ValueError, match="sqlite"):
        Guard("keys.db")


_PROGRAM = """
import os, sys
from harness_impl.guard import Guard, OutcomeUnknown

@Guard(sys.argv[1]).once(key=lambda order: order)
def refund(order):
    print("paid", flush=True)
    os._exit(9)

try:
    refund("A")
except OutcomeUnknown:
    print("unknown")
tools = {"hypothesis", "pytest", "crosshair", "harnesscheck", "langchain_core", "agents"}
print(sorted(tools & sys.modules.keys()))
"""


@pytest.mark.slow
def test_a_process_that_died_in_the_call_is_not_followed_by_a_second_payment(url):
    def run():
        return subprocess.run([sys.executable, "-c", _PROGRAM, url], capture_output=True, text=True)

    assert (run().stdout, run().stdout) == ("paid\n", "unknown\n[]\n")
