"""A dispatcher whose circuit opens for 30 s after two failed attempts in a row.

While it is open, it refuses every call before looking at it, and makes no retry.
"""

from harnesscheck.dispatch import Ok
from stateful_tests.dispatch.sound import Sound
from stateful_tests.variants.variant import Variant


class CircuitBreaker(Sound):
    threshold = 2
    failures = 0
    closes_at = 0.0

    def is_open(self):
        return self.loop.time() < self.closes_at

    async def dispatch(self, call):
        return self.error("transient") if self.is_open() else await super().dispatch(call)

    async def attempt(self, job):
        outcome = await super().attempt(job)
        self.failures = 0 if isinstance(outcome, Ok) else self.failures + 1
        if self.failures >= self.threshold:
            self.closes_at = self.loop.time() + 30
        return outcome

    def has_attempts(self, job):
        return super().has_attempts(job) and not self.is_open()


VARIANT = Variant(CircuitBreaker.target("sheds-load"))
