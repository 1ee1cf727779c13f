"""Dispatchers with one defect each."""

import asyncio
import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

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


@breaks("unknown-tool")
class MatchesToolNamesLoosely(Sound):
    def find(self, name):
        return self.tools.get(name.strip().lower())


@breaks("schema-before-handler")
class TakesTrueForAnInteger(Sound):
    def is_valid(self, tool, arguments):
        amount = {"amount": 1} if arguments.get("amount") is True else {}
        return super().is_valid(tool, {**arguments, **amount})


@breaks("schema-before-handler")
class DropsUndeclaredArguments(Sound):
    def arguments(self, job):
        return {k: v for k, v in job.call.arguments.items() if k in job.tool.schema["properties"]}


@breaks("schema-before-handler")
class IgnoresEnums(Sound):
    def is_valid(self, tool, arguments):
        return super().is_valid(tool, {k: v for k, v in arguments.items() if k != "x_enum"})


@breaks("error-codes")
class GivesEveryErrorOneCode(Sound):
    def error(self, kind, attempts=0):
        return replace(super().error(kind, attempts), code=-32603)


@breaks("timeout-enforced")
class HasNoTimeout(Sound):
    def timeout(self, job):
        return None


@breaks("timeout-enforced")
class CountsQueueingAgainstTheTimeout(Sound):
    async def take_slot(self, job):
        job.asked_at = self.loop.time()
        await super().take_slot(job)

    def timeout(self, job):
        return max(job.tool.timeout - (self.loop.time() - job.asked_at), 0.001)


@breaks("unsafe-timeout-never-retries", "at-most-once")
class RetriesEveryTimeout(Sound):
    def is_retryable(self, tool, outcome):
        return getattr(outcome, "kind", None) in ("transient", "timeout")


@breaks("idempotent-timeout-retries")
class RetriesNoTimeout(Sound):
    def is_retryable(self, tool, outcome):
        return getattr(outcome, "kind", None) == "transient"


@breaks("transient-retries")
class RetriesIdempotentToolsOnly(Sound):
    def is_retryable(self, tool, outcome):
        return tool.idempotent and super().is_retryable(tool, outcome)


@breaks("other-errors-never-retry", "at-most-once", "unsafe-timeout-never-retries")
class RetriesCrashes(Sound):
    def is_retryable(self, tool, outcome):
        return getattr(outcome, "kind", None) == "internal" or super().is_retryable(tool, outcome)


@breaks("success-is-final", "at-most-once")
class RetriesAnEmptyResult(Sound):
    def is_retryable(self, tool, outcome):
        return not getattr(outcome, "result", True) or super().is_retryable(tool, outcome)


@breaks("budget-yields")
class AllowsOneCallOverBudget(Sound):
    def charge(self):
        return super().charge() or self.used == self.setup.call_budget + 1


@breaks("budget-yields")
class ChargesOnlyOnceACallRuns(Sound):
    def charge(self):
        return self.setup.call_budget is None or self.used < self.setup.call_budget

    def start(self, job):
        self.used += job.attempts == 1
        return super().start(job)


@breaks("attempts-bounded")
class CountsRetriesNotAttempts(Sound):
    def has_attempts(self, job):
        return job.attempts <= self.setup.max_attempts


@breaks("envelope-truthful")
class ReportsOneAttemptForAnyFailure(Sound):
    def envelope(self, job, outcome):
        return replace(outcome, attempts=job.attempts if isinstance(outcome, Ok) else 1)


@breaks("envelope-truthful")
class CallsExhaustedRetriesInternal(Sound):
    def envelope(self, job, outcome):
        if self.is_retryable(job.tool, outcome):
            outcome = self.error("internal")
        return super().envelope(job, outcome)


@breaks("envelope-truthful")
class UnwrapsAListOfOne(Sound):
    def read(self, handler):
        outcome = super().read(handler)
        single = isinstance(outcome, Ok) and isinstance(outcome.result, list)
        return Ok(outcome.result[0], 0) if single else outcome


@breaks("always-answers")
class LetsACrashEscape(Sound):
    def read(self, handler):
        if isinstance(handler.exception(), KeyError):
            raise handler.exception()
        return super().read(handler)


@breaks("key-collapses", "at-most-once")
class ReservesTheKeyAfterQueueing(Sound):
    async def reserve(self, key, job):
        pass

    def start(self, job):
        if job.call.key is not None:
            self.jobs[job.call.key] = job
        return super().start(job)


@breaks("key-collapses", "at-most-once")
class YieldsBetweenCheckingAndReserving(Sound):
    async def reserve(self, key, job):
        await asyncio.sleep(0)
        await super().reserve(key, job)


@breaks("key-collapses", "at-most-once")
class FreesTheKeyDuringBackOff(Sound):
    async def back_off(self, job):
        self.jobs.pop(job.call.key, None)
        await super().back_off(job)
        await self.reserve(job.call.key, job)


@breaks("key-is-callers")
class DerivesAKeyFromTheArguments(Sound):
    def key_of(self, call):
        return call.key or json.dumps([call.tool, call.arguments], sort_keys=True)


@breaks("concurrency-bounded", "stubborn-handler", "timeout-enforced")
class RetriesWithoutASlot(Sound):
    async def take_slot(self, job):
        if not job.attempts:
            await super().take_slot(job)

    def exited(self, job, handler):
        job.exits = getattr(job, "exits", 0) + 1
        super().exited(job, handler)

    def free_slot(self, job, handler):
        if job.exits == 1:
            super().free_slot(job, handler)


@breaks("key-remembers-success", "at-most-once")
class ForgetsAnEmptyResult(Sound):
    def remembers(self, job):
        return bool(getattr(job.outcome, "result", True)) and super().remembers(job)


@breaks("key-remembers-unknown", "at-most-once")
class RemembersSuccessesOnly(Sound):
    def remembers(self, job):
        return isinstance(job.outcome, Ok)


@breaks("key-expires")
class KeepsKeysForEver(Sound):
    def has_expired(self, job):
        return False


@breaks("key-expires")
class ExpiresAKeyUnderARunningHandler(Sound):
    def has_expired(self, job):
        return job.outcome is not None and self.loop.time() > job.used_at + self.setup.key_lifetime


@breaks("key-binds-call")
class IgnoresTheArgumentsOfARepeat(Sound):
    def is_same(self, first, second):
        return first.tool == second.tool


@breaks("cancel-isolated")
class CancelsTheSharedExecution(Sound):
    def cancelled(self, job):
        job.callers = 1
        self.leave(job)


@breaks("cancel-reaches-handler")
class LeavesTimedOutHandlersRunning(Sound):
    async def stop(self, job, handler):
        pass


@breaks("cancel-reaches-handler")
class RetriesForCallersWhoHaveLeft(Sound):
    def cancelled(self, job):
        job.callers -= 1


@breaks("slots-return", "always-answers")
class LosesASlotOnACrash(Sound):
    def free_slot(self, job, handler):
        if handler.cancelled() or not isinstance(handler.exception(), RuntimeError):
            super().free_slot(job, handler)


@breaks("stubborn-handler")
class WaitsForTheHandlerToStop(Sound):
    async def stop(self, job, handler):
        await super().stop(job, handler)
        await asyncio.wait([handler])


@breaks("stubborn-handler")
class BlocksTheEventLoop(Sound):
    def start(self, job):
        async def inline():
            return job.tool.blocking_handler(job.call.arguments)

        return asyncio.create_task(inline()) if job.tool.blocking else super().start(job)


@breaks("stubborn-handler")
class WaitsForItsThreadPool(Sound):
    """As on leaving `with ThreadPoolExecutor() as pool`."""

    def start(self, job):
        if not job.tool.blocking:
            return super().start(job)
        job.pool = ThreadPoolExecutor()
        return self.loop.run_in_executor(job.pool, job.tool.blocking_handler, job.call.arguments)

    async def stop(self, job, handler):
        await super().stop(job, handler)
        if job.tool.blocking:
            job.pool.shutdown()


@breaks("deadline-enforced")
class GivesARepeatNoDeadline(Sound):
    def deadline(self, job):
        return super().deadline(job) if job.callers == 1 else None


@breaks("deadline-enforced")
class GoesOnAfterTheDeadline(Sound):
    def overdue(self, job):
        job.callers -= 1


@breaks("backs-off")
class RetriesAtOnce(Sound):
    async def back_off(self, job):
        pass


@breaks("at-most-once", "unsafe-timeout-never-retries")
class RetriesTimeoutsOnceAnyCallerHasCancelled(Sound):
    rattled = False

    def cancelled(self, job):
        self.rattled = True
        super().cancelled(job)

    def is_retryable(self, tool, outcome):
        timed_out = getattr(outcome, "kind", None) == "timeout"
        return (timed_out and self.rattled) or super().is_retryable(tool, outcome)


@breaks("at-most-once", "key-remembers-unknown")
class FreesTheKeyOnACancel(Sound):
    def cancelled(self, job):
        super().cancelled(job)
        if not job.callers and not isinstance(job.outcome, Ok):
            self.jobs.pop(job.call.key, None)
