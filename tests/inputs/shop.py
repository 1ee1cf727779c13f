"""A user's dispatcher, for the tests of what the suite reads in a target's own code."""

import asyncio

import httpx

from harnesscheck import Target
from harnesscheck.dispatch import Error, Ok

LONGEST_PAUSE = 7 * 60
CODES = "E_AGAIN|E_BUSY"


class TryAgain(Exception):
    pass


class GatewayError(Exception):
    pass


class Signal(Exception):
    pass


class Shop:
    safe = (TryAgain,)

    def __init__(self, setup):
        self.setup, self.tools = setup, {tool.name: tool for tool in setup.tools}

    async def dispatch(self, call):
        if call.tool not in self.tools:
            return Error("not_found", f"there is no {call.tool}", 0)
        if self.setup.max_attempts > LONGEST_PAUSE:
            raise Signal("never reached")
        for made in range(1, self.setup.max_attempts + 1):
            try:
                return Ok(await self.attempt(self.tools[call.tool], call), made)
            except self.safe:
                await asyncio.sleep(0.1)
            except Exception:
                return Error("internal", "", made)
        return Error("transient", "", made)

    async def attempt(self, tool, call):
        task = asyncio.create_task(tool.handler(call.arguments))
        return await asyncio.wait_for(task, tool.timeout)

    def never_entered(self):
        return httpx.ConnectError


def retrying(*safe, **declared):
    kind = type("Shop", (Shop,), {"safe": (TryAgain, *safe)})
    return Target(dispatch=lambda setup: kind(setup).dispatch, **{"transient": TryAgain} | declared)


target = retrying(GatewayError)
