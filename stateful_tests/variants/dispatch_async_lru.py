"""A dispatcher whose keys are a cache from async-lru.

A cancel never reaches the cached call, which goes on retrying when its callers have left. A key's
lifetime starts with its envelope, even if a handler that timed out is still running.
"""

import asyncio
import json

from async_lru import alru_cache

from harnesscheck.dispatch import Call
from stateful_tests.dispatch.sound import Sound
from stateful_tests.variants.variant import Variant


class Cached(Sound):
    def __init__(self, setup):
        super().__init__(setup)
        self.once = alru_cache(maxsize=None, ttl=setup.key_lifetime)(self.run)
        self.tasks = set()

    async def run(self, key, tool, arguments):
        return await super().dispatch(Call(tool, json.loads(arguments), None))

    async def dispatch(self, call):
        run = self.run if call.key is None else self.once
        task = asyncio.create_task(
            run(call.key, call.tool, json.dumps(call.arguments, sort_keys=True))
        )
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return await asyncio.shield(task)


VARIANT = Variant(
    Cached.target(without={"deadline"}),
    unmet={"dispatch.cancel-reaches-handler", "dispatch.key-expires"},
)
