"""A synchronous dispatcher on a thread pool, verified on the real clock.

harnesscheck verify examples/threaded_dispatcher.py:target --effort quick
"""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jsonschema_rs

from harnesscheck import Target
from harnesscheck.dispatch import Call, Dispatch, Envelope, Error, Ok, Setup, Tool


class Flaky(Exception):
    """Nothing was committed: try again."""


class ThreadedDispatcher:
    def __init__(self, tools: tuple[Tool, ...], attempts: int, slots: int) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self.attempts = attempts
        self.slots = threading.Semaphore(slots)
        self.pool = ThreadPoolExecutor(slots)

    def dispatch(self, call: Call) -> Envelope:
        tool = self.tools.get(call.tool)
        if tool is None:
            return Error("not_found", f"no tool named {call.tool}", 0)
        if not jsonschema_rs.is_valid(tool.schema, call.arguments):
            return Error("schema", "invalid arguments", 0)
        number = 1
        while True:
            envelope = self.attempt(tool, call, number)
            if number == self.attempts or not self.may_retry(tool, envelope):
                return envelope
            time.sleep(0.05 * number)
            number += 1

    def may_retry(self, tool: Tool, envelope: Envelope) -> bool:
        safe = ("transient", "timeout") if tool.idempotent else ("transient",)
        return isinstance(envelope, Error) and envelope.kind in safe

    def attempt(self, tool: Tool, call: Call, number: int) -> Envelope:
        self.slots.acquire()
        future = self.pool.submit(tool.blocking_handler, call.arguments)
        future.add_done_callback(lambda _: self.slots.release())
        try:
            return Ok(future.result(tool.timeout), number)
        except TimeoutError:
            return Error("timeout", "the outcome is unknown", number)
        except Flaky as error:
            return Error("transient", str(error), number)
        except Exception as error:
            return Error("internal", str(error), number)


def adapter(setup: Setup) -> Dispatch:
    return ThreadedDispatcher(setup.tools, setup.max_attempts, setup.concurrency).dispatch


target = Target(dispatch=adapter, features={"sync", "concurrency"}, transient=Flaky, clock="real")
