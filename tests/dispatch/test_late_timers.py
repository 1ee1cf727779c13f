"""An answer that came in time is not dropped because something held the event loop."""

import asyncio
import socket
import threading
import time

import pytest

from harness_impl.dispatch import Call, Dispatcher, Kind, Ok, Tool
from tests.dispatch.reference_support import Script, on_virtual_time


def blocking(arguments):
    time.sleep(0.07)
    return "done"


async def layered(arguments):
    return await asyncio.wait_for(asyncio.create_task(asyncio.sleep(0.07, "done")), 9)


@pytest.mark.parametrize("limit", ["timeout", "deadline"])
@pytest.mark.parametrize("handler", [blocking, layered, Script(takes=0.07)])
@on_virtual_time
async def test_a_receipt_that_waited_behind_a_held_loop_is_delivered(handler, limit):
    answer = Dispatcher([Tool("pay", handler)]).submit(Call("pay", {}, **{limit: 1}))
    await asyncio.sleep(0.01)
    time.sleep(2)
    assert await answer == Ok("done", 1)


@on_virtual_time
async def test_a_handler_that_has_not_answered_still_times_out_as_the_loop_is_let_go():
    answer = Dispatcher([Tool("pay", Script(takes=3))]).submit(Call("pay", {}, timeout=1))
    await asyncio.sleep(0.01)
    time.sleep(2)
    assert (await answer).kind is Kind.TIMEOUT


def test_on_the_real_clock_a_thread_and_a_socket_are_both_heard():
    paid, go, (near, far) = threading.Event(), threading.Event(), socket.socketpair()

    def in_a_thread(arguments):
        go.wait(60)
        paid.set()
        return "done"

    async def over_a_socket(arguments):
        return (await asyncio.get_running_loop().sock_recv(near, 4)).decode()

    async def scenario():
        dispatcher = Dispatcher([Tool("a", in_a_thread), Tool("b", over_a_socket)], timeout=0.3)
        answers = [dispatcher.submit(Call(tool, {})) for tool in "ab"]
        await asyncio.sleep(0)
        go.set()
        far.send(b"done")
        paid.wait(60)
        time.sleep(0.6)
        return await asyncio.gather(*answers)

    with near, far:
        near.setblocking(False)
        assert asyncio.run(scenario()) == [Ok("done", 1)] * 2
