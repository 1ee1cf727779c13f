"""A correct agent that does as little as it may.

It runs one call at a time, never retries, refuses a whole batch that exceeds the limit, gives
calls ids of its own, raises at the first failure or denial, and then forgets that turn. Each
prompt gets fresh limits. It also dawdles, and abandons a slow handler without cancelling it.
"""

import asyncio
import json
from dataclasses import replace

from harnesscheck import Target
from harnesscheck.agent import Agent, Result


class GaveUp(Exception):
    pass


def adapter(setup):
    history = []
    tools = {tool.name: tool for tool in setup.tools}

    def fault(name, arguments):
        if name not in tools or not isinstance(arguments, dict):
            return "bad call"
        if not all(key in arguments for key in tools[name].schema.get("required", ())):
            return "an argument is missing"
        return "" if all(type(value) is int for value in arguments.values()) else "not an integer"

    async def perform(tool, arguments):
        task = asyncio.create_task(tool.handler(arguments))
        try:
            await asyncio.wait([task], timeout=setup.timeout)
        except asyncio.CancelledError:
            task.cancel()
            raise
        if not task.done():
            raise GaveUp("too slow")
        return task.result()

    async def answer(call):
        try:
            arguments = json.loads(call.arguments)
        except ValueError:
            return "not JSON"
        if problem := fault(call.tool, arguments):
            return problem
        if tools[call.tool].needs_approval:
            review = await setup.review(call.tool, arguments)
            arguments = review.arguments or arguments
            if not review.approved or fault(call.tool, arguments):
                raise GaveUp("not approved")
        if setup.guard and not setup.guard(call.tool, arguments):
            raise GaveUp("denied")
        output = await perform(tools[call.tool], arguments)
        if setup.after_call:
            setup.after_call(call.tool, arguments)
        return output[-(setup.output_cap or 0) :]

    async def run(prompt):
        calls_left = setup.limits.tool_calls or 10**6
        for _ in range(setup.limits.model_requests or 10**6):
            await asyncio.sleep(0.25)
            calls = await setup.model(history)
            if not calls:
                return
            if len({call.id for call in calls}) < len(calls):
                raise GaveUp("an id is repeated")
            if calls_left < 0:
                raise GaveUp("the model goes on calling")
            calls_left -= len(calls)
            turn = []
            for call in calls:
                text = await answer(call) if calls_left >= 0 else "over the limit"
                own_id = f"own-{len(history) + len(turn)}"
                turn += [replace(call, id=own_id), Result(own_id, text)]
            history.extend(turn)

    return Agent(run=run)


target = Target(
    agent=adapter,
    features={
        *("deny", "approval", "edit", "after-hook", "timeout"),
        *("limits", "concurrency", "cancel", "output-cap"),
    },
)
