"""A dispatcher made of libraries: anyio, tenacity and jsonschema.

A call keeps its slot while it backs off. Every call is charged, refused ones and repeats too. Keys
are scoped by tool and arguments, and their lifetime runs from the first call, by the calendar.
"""

import asyncio
import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import anyio
import jsonschema
import tenacity

from harnesscheck import Target
from harnesscheck.dispatch import Error, Ok
from stateful_tests.variants.variant import Variant

CODES = {"not_found": -32601, "schema": -32602}


class TryAgain(Exception):
    pass


def failure(kind, attempts=0):
    return Error(kind, kind.replace("_", " ").upper(), attempts, CODES.get(kind, -32603))


def kind_of(error):
    if isinstance(error, TimeoutError):
        return "timeout"
    return "transient" if isinstance(error, TryAgain) else "internal"


@dataclass
class Entry:
    task: asyncio.Task
    expires: datetime


class Dispatcher:
    def __init__(self, setup):
        self.setup, self.tools = setup, {tool.name: tool for tool in setup.tools}
        self.slots = anyio.Semaphore(setup.concurrency)
        self.entries, self.calls = {}, 0

    async def dispatch(self, call):
        self.calls += 1
        scope = (call.key, call.tool, json.dumps(call.arguments, sort_keys=True))
        known = self.entries.get(scope)
        if known and not (known.task.done() and datetime.now(UTC) >= known.expires):
            return await asyncio.shield(known.task)
        if self.setup.call_budget is not None and self.calls > self.setup.call_budget:
            return failure("budget_exceeded")
        if (tool := self.tools.get(call.tool)) is None:
            return failure("not_found")
        if not jsonschema.Draft202012Validator(tool.schema).is_valid(call.arguments):
            return failure("schema")
        if call.key is None:
            return await self.execute(tool, call.arguments)
        task = asyncio.create_task(self.execute(tool, call.arguments))
        self.entries[scope] = Entry(
            task, datetime.now(UTC) + timedelta(seconds=self.setup.key_lifetime)
        )
        return await asyncio.shield(task)

    async def execute(self, tool, arguments):
        retryable = (TryAgain, TimeoutError) if tool.idempotent else TryAgain
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(retryable),
            stop=tenacity.stop_after_attempt(self.setup.max_attempts),
            wait=tenacity.wait_random_exponential(max=20),
            sleep=anyio.sleep,
            reraise=True,
        )
        entered = 0
        try:
            async with self.slots:
                async for attempt in retrying:
                    with attempt, anyio.fail_after(tool.timeout):
                        entered += 1
                        result = await tool.handler(**json.loads(json.dumps(arguments)))
        except Exception as error:
            return failure(kind_of(error), entered)
        return Ok(result, entered)


VARIANT = Variant(
    Target(
        dispatch=lambda setup: Dispatcher(setup).dispatch,
        features={"codes", "call-budget", "keys", "concurrency", "cancel", "full-schema"},
        transient=TryAgain,
    ),
    # fail_after waits for the handler, and a keyed call goes on when its callers have left.
    # Its keys expire by `datetime.now`.
    unmet={"dispatch.stubborn-handler", "dispatch.cancel-reaches-handler", "dispatch.steady-clock"},
)
