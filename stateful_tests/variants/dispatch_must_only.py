"""A dispatcher that keeps every MUST and breaks every SHOULD that it can.

It retries at once, waits for a handler that will not stop, keeps no result (it refuses for
ever to repeat an unsafe call), merges on the key alone, lets a cancel travel to the shared task,
and loses the slot then.
"""

import asyncio
import copy
import json

from harnesscheck import Target
from harnesscheck.dispatch import Error, Ok
from stateful_tests.variants.variant import Variant


class Flaky(Exception):
    pass


def fits(schema, value):
    """Objects, strings, integers and `required`, and no other keyword."""
    types = {"object": dict, "string": str, "integer": int}
    if schema.get("type") in types and type(value) is not types[schema["type"]]:
        return False
    if not isinstance(value, dict):
        return True
    known = schema.get("properties", {})
    present = all(name in value for name in schema.get("required", ()))
    return present and all(fits(known[name], value[name]) for name in known if name in value)


def adapter(setup):
    tools, slots = {t.name: t for t in setup.tools}, asyncio.Semaphore(setup.concurrency)
    unfinished, used = {}, set()

    async def attempt(tool, arguments, number):
        await slots.acquire()
        try:
            work = tool.handler(copy.deepcopy(arguments))
            envelope = Ok(await asyncio.wait_for(work, tool.timeout), number)
        except TimeoutError:
            envelope = Error("timeout", "error", number)
        except Exception as error:
            envelope = Error("transient" if isinstance(error, Flaky) else "internal", "", number)
        slots.release()
        return envelope

    async def execute(tool, call, scope):
        retried = {"transient", "timeout"} if tool.idempotent else {"transient"}
        try:
            for number in range(1, setup.max_attempts + 1):
                envelope = await attempt(tool, call.arguments, number)
                if isinstance(envelope, Ok) or envelope.kind not in retried:
                    break
            return envelope
        finally:
            del unfinished[scope]

    async def dispatch(call):
        if call.tool not in tools:
            return Error("not_found", "error", 0)
        if not fits(tools[call.tool].schema, call.arguments):
            return Error("schema", "error", 0)
        scope = object() if call.key is None else call.key
        if scope not in unfinished:
            request = (scope, call.tool, json.dumps(call.arguments, sort_keys=True))
            if request in used and not tools[call.tool].idempotent:
                return Error("internal", "error", 0)
            used.add(request)
            unfinished[scope] = asyncio.create_task(execute(tools[call.tool], call, scope))
        return await unfinished[scope]

    return dispatch


UNMET = (
    "key-remembers-success",
    "key-expires",
    "key-binds-call",
    "cancel-isolated",
    "cancel-reaches-handler",
    "slots-return",
    "stubborn-handler",
    "backs-off",
)
VARIANT = Variant(
    Target(dispatch=adapter, features={"keys", "concurrency", "cancel"}, transient=Flaky),
    unmet={f"dispatch.{name}" for name in UNMET},
)
