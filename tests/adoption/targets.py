"""The reference dispatcher, with faults and bad habits added."""

import asyncio
import ctypes
import itertools
import os
import select
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

from harnesscheck import Target
from harnesscheck.dispatch import Error
from harnesscheck.dispatch import _reference as reference
from harnesscheck.gate import _reference as reference_gate

FEATURES = {"codes", "call-budget", "keys", "concurrency", "cancel"}
HOSTILE = (
    "<img src=x onerror=document.title='run'></code>]]>&amp;\x1b[2J\x00\x07\r\u202e\ud800\uffff"
)


def altered(change, before=lambda call: None):
    def adapter(setup):
        inner = reference.adapter(setup)

        async def dispatch(call):
            before(call)
            return change(await inner(call))

        return dispatch

    return adapter


def wrong_code(reply):
    return replace(reply, code=1) if isinstance(reply, Error) and reply.kind == "schema" else reply


def no_code(reply):
    return replace(reply, code=None) if isinstance(reply, Error) else reply


def on_an_unknown_tool(habit):
    """It also has a plain fault, and a sound gate part: neither verdict may be lost."""
    adapter = altered(wrong_code, lambda call: call.tool == "refund" and habit())
    return Target(dispatch=adapter, gate=reference_gate.adapter, features=FEATURES)


def spin():
    while True:
        pass


def block():
    select.select([], [], [], 10_000)


def start_a_thread():
    threading.Thread(target=threading.Event().wait).start()


def leave():
    sys.exit(0)


def crash():
    ctypes.string_at(0)


def interrupt():
    raise KeyboardInterrupt


def chatter():
    print("chatter\x1b[2J" * 20_000)
    os.write(1, b"chatter\xff")
    os.write(2, b"chatter\xff")
    sys.stdin.read()


async def linger():
    while True:
        try:
            await asyncio.sleep(3600)
        except asyncio.CancelledError:
            continue


def wait_for_ctrl_c():
    Path("worker.pid").write_text(str(os.getpid()))
    Path("worker.pid").rename("spinning")
    spin()


def spinning_gate(setup):
    """Only once the search has begun: the first, plain call of every part comes before that."""
    return reference_gate.adapter(setup) if next(_calls) < 10 else wait_for_ctrl_c()


def raise_hostile(reply):
    if isinstance(reply, Error) and reply.kind == "internal":
        raise RuntimeError(HOSTILE + "漢字" * 50)
    return reply


_calls = itertools.count()


def wrong_once(reply):
    return no_code(reply) if isinstance(reply, Error) and next(_calls) == 0 else reply


spins = on_an_unknown_tool(spin)
blocks = on_an_unknown_tool(block)
starts_threads = on_an_unknown_tool(start_a_thread)
exits = on_an_unknown_tool(leave)
vanishes = on_an_unknown_tool(lambda: os._exit(0))
crashes = on_an_unknown_tool(crash)
interrupts = on_an_unknown_tool(interrupt)
prints = on_an_unknown_tool(chatter)
leaks = on_an_unknown_tool(lambda: asyncio.ensure_future(linger()))
sleeps = on_an_unknown_tool(lambda: time.sleep(10_000))


def dawdle(call):
    select.select([], [], [], 0.5)


def crash_after_a_timeout(reply):
    return crash() if isinstance(reply, Error) and reply.kind == "timeout" else reply


dawdles = Target(dispatch=altered(wrong_code, dawdle))
often_crashes = Target(
    dispatch=altered(lambda reply: no_code(crash_after_a_timeout(reply))), features=FEATURES
)
flaky = Target(dispatch=altered(wrong_once), features=FEATURES)
hostile = Target(dispatch=altered(raise_hostile), features=FEATURES)
spins_in_the_gate = Target(dispatch=altered(wrong_code), gate=spinning_gate, features=FEATURES)

# One target at several points in its history, for baselines.
sound = Target(dispatch=reference.adapter, features=FEATURES)
faulty = Target(dispatch=altered(wrong_code), features=FEATURES)
worse = replace(faulty, dispatch=lambda setup: faulty.dispatch(replace(setup, key_lifetime=10**9)))
without_cancel = replace(faulty, features=FEATURES - {"cancel"})
without_codes = replace(faulty, features=FEATURES - {"codes"})
without_codes_but_sound = replace(sound, features=FEATURES - {"codes"})
featureless = Target(dispatch=reference.adapter)
without_dispatch = Target(gate=reference_gate.adapter)
never_expires = Target(
    dispatch=lambda setup: reference.adapter(replace(setup, key_lifetime=10**9)), features=FEATURES
)
