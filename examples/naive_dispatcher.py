"""The dispatcher that most of us would write: tenacity, a semaphore and a dict.

It passes the tests that one would write for it, and it can charge a card twice:

    harnesscheck verify examples/naive_dispatcher.py:target
"""

import asyncio

import jsonschema_rs
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from harnesscheck import Target
from harnesscheck.dispatch import Call, Dispatch, Envelope, Error, Ok, Setup, Tool


class Flaky(Exception):
    """Nothing was committed: try again."""


class NaiveDispatcher:
    def __init__(self, tools: tuple[Tool, ...], attempts: int, slots: int) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self.attempts = attempts
        self.slots = asyncio.Semaphore(slots)
        self.in_flight: dict[str, asyncio.Future[Envelope]] = {}
        self.results: dict[str, Ok] = {}

    async def dispatch(self, call: Call) -> Envelope:
        tool = self.tools.get(call.tool)
        if tool is None:
            return Error("not_found", f"no tool named {call.tool}", 0)
        if not jsonschema_rs.is_valid(tool.schema, call.arguments):
            return Error("schema", "invalid arguments", 0)
        if call.key in self.results:
            return self.results[call.key]
        if call.key in self.in_flight:
            return await self.in_flight[call.key]
        async with self.slots:
            if call.key is None:
                return await self.run(tool, call)
            self.in_flight[call.key] = asyncio.ensure_future(self.run(tool, call))
            envelope = await self.in_flight[call.key]
            self.in_flight.pop(call.key, None)
            if isinstance(envelope, Ok):
                self.results[call.key] = envelope
            return envelope

    async def run(self, tool: Tool, call: Call) -> Envelope:
        attempts = 0
        try:
            async for attempt in AsyncRetrying(
                retry=retry_if_exception_type((Flaky, TimeoutError)),
                stop=stop_after_attempt(self.attempts),
                wait=wait_exponential(multiplier=0.1),
                reraise=True,
            ):
                with attempt:
                    attempts += 1
                    result = await asyncio.wait_for(tool.handler(call.arguments), tool.timeout)
        except TimeoutError:
            return Error("timeout", "timed out", attempts)
        except Flaky as error:
            return Error("transient", str(error), attempts)
        except Exception as error:
            return Error("internal", str(error), attempts)
        return Ok(result, attempts)


def adapter(setup: Setup) -> Dispatch:
    return NaiveDispatcher(setup.tools, setup.max_attempts, setup.concurrency).dispatch


target = Target(dispatch=adapter, features={"keys", "concurrency"}, transient=Flaky)
