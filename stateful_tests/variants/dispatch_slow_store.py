"""A dispatcher whose store is 25 ms away.

It reads the store when a call arrives, and writes to it before each attempt and each answer.
"""

import asyncio

from stateful_tests.dispatch.sound import Sound
from stateful_tests.variants.variant import Variant


class SlowStore(Sound):
    round_trip = 0.025

    async def dispatch(self, call):
        await asyncio.sleep(self.round_trip)
        envelope = await super().dispatch(call)
        await asyncio.sleep(self.round_trip)
        return envelope

    async def take_slot(self, job):
        await asyncio.sleep(self.round_trip)
        await super().take_slot(job)


VARIANT = Variant(SlowStore.target())
