"""A dispatcher that starts at most 100 attempts a minute, evenly spaced."""

import asyncio

from stateful_tests.dispatch.sound import Sound
from stateful_tests.variants.variant import Variant


class RateLimited(Sound):
    spacing = 0.6
    next_start = 0.0

    async def take_slot(self, job):
        await super().take_slot(job)
        try:
            while (wait := self.next_start - self.loop.time()) > 1e-6:
                await asyncio.sleep(wait)
        except asyncio.CancelledError:
            self.slots.release()
            raise
        self.next_start = self.loop.time() + self.spacing


VARIANT = Variant(RateLimited.target())
