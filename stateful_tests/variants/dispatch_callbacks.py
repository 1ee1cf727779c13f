"""A dispatcher of callbacks and timers, whose priority queue serves retries first.

A slot is free the moment its attempt times out. Back-off is tiny, and shrinks. Retries are charged,
and may overdraw the budget. A call whose callers have all left is stopped at once. Every outcome is
remembered, and a key that is reused for another call is another key. Blocking handlers get threads.
"""

import asyncio
import copy
import heapq
import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema_rs

from harnesscheck import Target
from harnesscheck.dispatch import Error, Ok
from stateful_tests.variants.variant import Variant


class Retry(Exception):
    pass


class Run:
    def __init__(self, tool, arguments):
        self.tool, self.arguments = tool, arguments
        self.waiters, self.envelope, self.ended = set(), None, 0.0
        self.attempts, self.running = 0, 0  # handlers entered, and not yet exited
        self.live = None  # the task that has a slot


class Switchboard:
    def __init__(self, setup):
        self.setup, self.tools = setup, {tool.name: tool for tool in setup.tools}
        self.later, self.tickets = asyncio.get_running_loop().call_later, itertools.count()
        self.queue, self.runs, self.free, self.spent = [], {}, setup.concurrency, 0

    async def dispatch(self, call):
        if (tool := self.tools.get(call.tool)) is None:
            return Error("not_found", f"try one of {sorted(self.tools)}", 0)
        if not jsonschema_rs.is_valid(tool.schema, call.arguments):
            return Error("schema", json.dumps(tool.schema), 0)
        scope = json.dumps([call.key, call.tool, call.arguments], sort_keys=True)
        run = None if call.key is None else self.runs.get(scope)
        if run is None or self.forgotten(run):
            if self.setup.call_budget is not None and self.spent >= self.setup.call_budget:
                return Error("budget_exceeded", "no calls left", 0)
            self.spent += 1
            run = self.runs[scope] = Run(tool, call.arguments)
            if self.setup.deadline is not None:
                self.later(self.setup.deadline, self.end, run, "timeout")
            self.later(0, self.enqueue, run)
        if run.envelope is None:
            run.waiters.add(waiter := asyncio.Future())
            try:
                await waiter
            finally:
                run.waiters.remove(waiter)
                if not run.waiters:
                    self.end(run, "internal")
        return run.envelope

    def forgotten(self, run):
        if run.envelope is None or run.running:
            return False
        return not run.attempts or time.time() - run.ended > self.setup.key_lifetime * 1.5

    def enqueue(self, run):
        heapq.heappush(self.queue, (-run.attempts, run.tool.name, next(self.tickets), run))
        self.pump()

    def pump(self):
        while self.free and self.queue:
            run = heapq.heappop(self.queue)[-1]
            if run.envelope is None:
                self.free -= 1
                run.live = asyncio.create_task(self.attempt(run))

    async def attempt(self, run):
        if run.envelope is not None:
            return self.conclude(run, "internal")
        self.spent += run.attempts > 0
        run.attempts += 1
        run.running += 1
        timer = self.later(run.tool.timeout, self.time_out, run)
        arguments, kind, result = copy.deepcopy(run.arguments), None, None
        try:
            if run.tool.blocking:
                result = await in_thread(run.tool.blocking_handler, arguments)
            else:
                result = await run.tool.handler(arguments)
        except (Exception, asyncio.CancelledError) as error:
            kind = "transient" if isinstance(error, Retry) else "internal"
        run.running -= 1
        run.ended = time.time()
        if run.live is asyncio.current_task():
            timer.cancel()
            self.conclude(run, kind, result)
        return None

    def time_out(self, run):
        run.live.cancel()
        self.conclude(run, "timeout")

    def conclude(self, run, kind, result=None):
        run.live, self.free = None, self.free + 1
        self.later(0, self.pump)
        safe = kind == "transient" or (kind == "timeout" and run.tool.idempotent)
        if safe and run.attempts < self.setup.max_attempts:
            self.later(0.0004 / run.attempts, self.enqueue, run)
        else:
            self.end(run, kind, result)

    def end(self, run, kind, result=None):
        if run.envelope is None:
            if run.live is not None:
                self.later(0, run.live.cancel)  # by then it has started, and will free its slot
            run.envelope = Error(kind, "failed", run.attempts) if kind else Ok(result, run.attempts)
            run.ended = time.time()
            for waiter in run.waiters:
                if not waiter.done():
                    waiter.set_result(None)


async def in_thread(function, arguments):
    """A thread cannot be stopped, so neither can this."""
    thread = asyncio.get_running_loop().run_in_executor(ThreadPoolExecutor(1), function, arguments)
    while not thread.done():
        try:
            await asyncio.wait([thread])
        except asyncio.CancelledError:
            continue
    return thread.result()


FEATURES = {"call-budget", "keys", "concurrency", "cancel", "full-schema", "blocking", "deadline"}
VARIANT = Variant(
    Target(dispatch=lambda setup: Switchboard(setup).dispatch, features=FEATURES, transient=Retry),
    unmet={"dispatch.steady-clock"},  # its keys expire by `time.time`
)
