"""Dispatchers that are right on tidy inputs: each needs an odd value, error, size or clock."""

import asyncio
import re
import time

from harness_spec.dispatch import TransientError
from harnesscheck.dispatch import Ok
from stateful_tests.dispatch.sound import Sound
from stateful_tests.mutant import Mutant

MUTANTS = []


def breaks(rule, *also):
    def register(cls):
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        others = tuple(f"dispatch.{other}" for other in also)
        MUTANTS.append(Mutant(name, f"dispatch.{rule}", cls.target(), others))
        return cls

    return register


class TakesForTransient(Sound):
    def read(self, handler):
        error = handler.exception()
        return self.error("transient") if error and self.is_safe(error) else super().read(handler)


@breaks("key-is-callers", "schema-before-handler")
class FoldsTheCaseOfKeys(Sound):
    def key_of(self, call):
        return call.key and call.key.lower()


@breaks("key-collapses", "at-most-once", "key-remembers-success", "key-remembers-unknown")
class TakesTheEmptyKeyForNone(Sound):
    def key_of(self, call):
        return call.key or None


@breaks("key-binds-call")
class TakesTrueForOneInARepeat(Sound):
    def is_same(self, first, second):
        return (first.tool, first.arguments) == (second.tool, second.arguments)


@breaks("envelope-truthful")
class TakesAFalsyResultForAFailure(Sound):
    def read(self, handler):
        outcome = super().read(handler)
        failed = isinstance(outcome, Ok) and outcome.result is not None and not outcome.result
        return self.error("internal") if failed else outcome


@breaks("other-errors-never-retry", "at-most-once")
class RetriesABrokenPipe(TakesForTransient):
    def is_safe(self, error):
        return isinstance(error, BrokenPipeError)


@breaks("other-errors-never-retry")
class RetriesWhatSaysTimeout(TakesForTransient):
    def is_safe(self, error):
        return "timeout" in str(error).lower()


@breaks("other-errors-never-retry", "at-most-once")
class RetriesWhatHasATransientCause(TakesForTransient):
    def is_safe(self, error):
        return isinstance(error.__cause__, TransientError)


@breaks("other-errors-never-retry", "at-most-once", "unsafe-timeout-never-retries")
class RetriesAGroupWithOneTransientError(TakesForTransient):
    def is_safe(self, error):
        return isinstance(error, ExceptionGroup) and error.subgroup(TransientError) is not None


@breaks("envelope-truthful")
class KnowsNoSubclassOfTheTransientError(Sound):
    def read(self, handler):
        kind = type(handler.exception())
        subclass = kind is not TransientError and issubclass(kind, TransientError)
        return self.error("internal") if subclass else super().read(handler)


@breaks("unsafe-timeout-never-retries", "at-most-once")
class TakesAGetterForIdempotent(Sound):
    def is_retryable(self, tool, outcome):
        guessed = tool.name.startswith("get_") and getattr(outcome, "kind", None) == "timeout"
        return guessed or super().is_retryable(tool, outcome)


@breaks("timeout-enforced")
class RoundsItsTimeoutToSeconds(Sound):
    def timeout(self, job):
        return max(1, round(job.tool.timeout))


@breaks("key-remembers-success", "at-most-once", "key-collapses", "key-remembers-unknown")
class KeepsOnlyTheNewestKeys(Sound):
    async def reserve(self, key, job):
        await super().reserve(key, job)
        if len(self.jobs) > 128:
            del self.jobs[next(iter(self.jobs))]


@breaks("stubborn-handler", "timeout-enforced")
class BlocksInTheDefaultPool(Sound):
    def __init__(self, setup):
        super().__init__(setup)
        self.threads = None


@breaks("always-answers")
class HasABoundedQueue(Sound):
    async def reserve(self, key, job):
        if len(self.slots._waiters or ()) >= 100:
            raise asyncio.QueueFull
        await super().reserve(key, job)


@breaks("steady-clock")
class ExpiresKeysByTheWallClock(Sound):
    def conclude(self, job, outcome):
        job.ended = time.time()
        return super().conclude(job, outcome)

    def has_expired(self, job):
        idle = job.outcome is not None and not job.handlers
        stale = idle and time.time() > job.ended + 1.5 * self.setup.key_lifetime
        return stale or super().has_expired(job)


@breaks("instances-isolated")
class KeepsItsToolsOnTheClass(Sound):
    def __init__(self, setup):
        super().__init__(setup)
        type(self).registry = self.tools

    def find(self, name):
        return self.registry.get(name)
