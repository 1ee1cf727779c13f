"""Faulty targets on which release 1.0.0 gave a wrong verdict, and others of their kinds."""

import asyncio
import os
import socket
import sys
from dataclasses import replace
from pathlib import Path

from harnesscheck import Target
from harnesscheck.dispatch import Ok
from harnesscheck.dispatch import _reference as reference
from stateful_tests.dispatch.sound import Sound
from stateful_tests.gate.plain import PlainChain, whole_list
from stateful_tests.loop.mutants import ResumeRenewsTheAllowance
from stateful_tests.loop.plain_loop import target_of


class RetriesOnceAnyoneHasCancelled(Sound):
    shaken, kind = False, "timeout"

    def cancelled(self, job):
        self.shaken = True
        super().cancelled(job)

    def is_retryable(self, tool, outcome):
        unsafe = self.shaken and getattr(outcome, "kind", None) == self.kind
        return unsafe or super().is_retryable(tool, outcome)


class RetriesCrashesOnceAnyoneHasCancelled(RetriesOnceAnyoneHasCancelled):
    kind = "internal"


class LosesItsReport(PlainChain):
    def ask(self, denies, call):
        return bool(denies(call))

    def raised(self, call, text):
        raise RuntimeError(text)


retries_timeouts_after_a_cancel = RetriesOnceAnyoneHasCancelled.target()
retries_crashes_after_a_cancel = RetriesCrashesOnceAnyoneHasCancelled.target()
loses_its_report = whole_list(LosesItsReport)
overspends_an_extension = target_of(ResumeRenewsTheAllowance)


def around(wrapper):
    def adapter(setup):
        inner = reference.adapter(setup)
        return lambda call: wrapper(inner, call)

    return Target(dispatch=adapter, features={"keys", "concurrency"})


async def _pays_twice_and_exits(inner, call):
    outcome = await inner(call)
    if getattr(outcome, "kind", None) == "timeout":
        await inner(replace(call, key=None))
        sys.exit(1)
    return outcome


pays_twice_and_exits = around(_pays_twice_and_exits)
_RESULTS, _LOCK, _SEEN = {}, asyncio.Lock(), set()


class CachesInTheModule(Sound):
    def lookup(self, key):
        return super().lookup(key) if key in self.jobs else _RESULTS.get(key)

    def conclude(self, job, outcome):
        if job.call.key is not None and isinstance(outcome, Ok):
            _RESULTS[job.call.key] = job
        return super().conclude(job, outcome)


async def _lock_in_the_module(inner, call):
    async with _LOCK:
        await asyncio.sleep(0)
    return await inner(call)


async def _count_in_the_module(inner, call):
    _SEEN.add(inner)
    if len(_SEEN) > 100:
        raise RuntimeError("too many connections")
    return await inner(call)


caches_in_the_module = CachesInTheModule.target()
locks_in_the_module = around(_lock_in_the_module)
counts_in_the_module = around(_count_in_the_module)


def on_an_unknown_tool(habit):
    async def wrapper(inner, call):
        if call.tool == "refund":
            await habit()
        return await inner(call)

    return around(wrapper)


async def connect():
    await asyncio.open_connection("127.0.0.1", 9)


async def receive():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        try:
            await asyncio.get_running_loop().sock_recv(ours, 1)
        except Exception:
            return  # swallowing the error does not make the scenario fair


async def spawn():
    await asyncio.create_subprocess_exec(sys.executable, "-c", "")


async def fork():
    os.fork()


connects, receives, spawns, forks = map(on_an_unknown_tool, (connect, receive, spawn, fork))


def _unwired(setup):
    return {}["chain"]


def _tell_tale(setup):
    with Path("built").open("a") as file:
        file.write(".")
    return reference.adapter(setup)


gate_is_unwired = Target(dispatch=_tell_tale, gate=_unwired)
