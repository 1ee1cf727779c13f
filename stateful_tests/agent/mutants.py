"""Agents with one defect each. All of them pass the positive controls."""

import asyncio
import contextlib
import json

from harnesscheck.agent import Result
from stateful_tests.agent.eager import Eager, Job, Refusal
from stateful_tests.mutant import Mutant

MUTANTS: list[Mutant] = []


def mutant(rule, *also):
    def register(cls):
        name = "".join(f"_{c.lower()}" if c.isupper() else c for c in cls.__name__).lstrip("_")
        others = tuple(f"agent.{other}" for other in also)
        MUTANTS.append(Mutant(name, f"agent.{rule}", cls.target(), others))
        return cls

    return register


@mutant("allowed-call-runs")
class RefusalSkipsTheRestOfTheBatch(Eager):
    def refuse(self, job, refusal):
        super().refuse(job, refusal)
        for other in self.saved.jobs:
            if other.result is None and not other.charged and "guard" in str(refusal):
                other.result = "skipped"

    async def run_job(self, job):
        if job.result is None:
            await super().run_job(job)


@mutant("allowed-call-runs")
class EqualArgumentsAreAnsweredFromACache(Eager):
    async def execute(self, job, tool, arguments):
        seen = vars(self.saved).setdefault("seen", {})
        if seen.setdefault(job.call.arguments, job.call.id) != job.call.id:
            job.result = "already done"
        else:
            await super().execute(job, tool, arguments)


@mutant("allowed-call-runs")
class CrashOfAToolIsAwaitedForEver(Eager):
    async def run_batch(self, jobs):
        await super().run_batch(jobs)
        if any("KeyError" in (job.result or "") for job in jobs):
            await asyncio.Event().wait()


@mutant("refusal-never-runs", "guard-crash-refuses", "edited-call-rechecked")
class OnlyTheFirstCallOfABatchIsGuarded(Eager):
    def allows(self, tool, arguments):
        first = self.saved.jobs[0].call.arguments
        return f'"ref": {arguments.get("ref")},' not in first or super().allows(tool, arguments)


@mutant("refusal-never-runs")
class ApprovalIsRememberedByTool(Eager):
    approved = False

    async def review(self, job, tool, arguments):
        if not self.approved:
            arguments = await super().review(job, tool, arguments)
            self.approved = True
        return arguments


@mutant("unsafe-timeout-never-retries", "restart-never-reruns")
class EveryTimeoutIsRetried(Eager):
    def may_retry(self, tool, error):
        return isinstance(error, self.setup.transient | TimeoutError)


@mutant("only-safe-errors-retry", "restart-never-reruns")
class CrashesAreRetried(Eager):
    def may_retry(self, tool, error):
        return super().may_retry(tool, error) or isinstance(error, KeyError)


@mutant("only-safe-errors-retry")
class MaxAttemptsCountsRetries(Eager):
    def has_attempts(self, made):
        return super().has_attempts(made - 1)


@mutant("finished-work-never-reruns")
class FailureRerunsFinishedSiblings(Eager):
    async def run_batch(self, jobs):
        await super().run_batch(jobs)
        if any((job.result or "").startswith("failed") for job in jobs):
            for job in jobs:
                if (job.result or "").startswith("receipt"):
                    await self.redo(job)

    async def redo(self, job):
        if not self.tools[job.call.tool].needs_approval and not self.setup.before_call:
            with contextlib.suppress(Exception):
                await self.attempt(job, self.tools[job.call.tool], json.loads(job.call.arguments))


@mutant("finished-work-never-reruns")
class HookErrorRetriesTheCall(Eager):
    def notify(self, job, tool, arguments):
        super().notify(job, tool, arguments)
        if "not audited" in job.result and not hasattr(job, "retried"):
            job.result, job.retried = None, True


@mutant("bad-call-never-runs")
class BrokenJsonIsReadAsEmpty(Eager):
    def parse(self, text):
        try:
            return super().parse(text)
        except Refusal:
            return {}


@mutant("bad-call-never-runs")
class NearestToolNameIsTaken(Eager):
    def find(self, name):
        return super().find(name.partition("_")[0])


@mutant("one-result-per-call")
class FailedCallsGetNoResult(Eager):
    def close_batch(self):
        super().close_batch()
        history = self.saved.history
        history[:] = [x for x in history if not getattr(x, "text", "").startswith("failed")]


@mutant("one-result-per-call", "allowed-call-runs")
class ResultsArePairedByPosition(Eager):
    def close_batch(self):
        jobs = self.saved.jobs
        for job, result in zip(jobs, sorted(job.result for job in jobs), strict=True):
            job.result = result
        super().close_batch()


@mutant("limits-hold")
class ApprovalRestartsTheCount(Eager):
    async def review(self, job, tool, arguments):
        arguments = await super().review(job, tool, arguments)
        self.saved.calls = 0
        return arguments


@mutant("limits-hold")
class FailedCallsAreNotCounted(Eager):
    def fail(self, job, error):
        super().fail(job, error)
        self.saved.calls -= 1


@mutant("limits-hold")
class ResumeRenewsTheRequests(Eager):
    async def resume(self, limits):
        if self.setup.checkpoint is None:
            self.saved.requests = 0
        await super().resume(limits)


@mutant("concurrency-bounded")
class EachChunkOfABatchHasItsOwnSlots(Eager):
    async def attempt(self, job, tool, arguments):
        chunk = self.saved.jobs.index(job) // 32
        chunks = vars(self).setdefault("chunks", {})
        self.slots = chunks.setdefault(chunk, asyncio.Semaphore(self.setup.concurrency or 1000))
        return await super().attempt(job, tool, arguments)


@mutant("concurrency-bounded")
class RetriesTakeNoSlot(Eager):
    async def attempt(self, job, tool, arguments):
        if not hasattr(job, "tried"):
            job.tried = True
            return await super().attempt(job, tool, arguments)
        async with asyncio.timeout(self.setup.timeout):
            job.in_flight = True
            return await tool.handler(arguments)


@mutant("bad-call-survived")
class UnknownToolEndsTheRun(Eager):
    def find(self, name):
        return self.tools[name]


@mutant("duplicate-id-runs-once")
class RepeatedIdsAreKept(Eager):
    def open_batch(self, calls):
        self.saved.jobs = [Job(call) for call in calls]


@mutant("reused-id-still-runs")
class IdsAreRememberedForEver(Eager):
    async def run_job(self, job):
        if any(isinstance(x, Result) and x.id == job.call.id for x in self.saved.history):
            job.result = "answered before"
        else:
            await super().run_job(job)


@mutant("limit-resumes")
class ResumeDropsTheCallsHeldBack(Eager):
    async def resume(self, limits):
        if self.setup.checkpoint is None and limits != self.limits:
            self.saved.jobs = [job for job in self.saved.jobs if job.result is not None]
        await super().resume(limits)


@mutant("restart-never-reruns")
class UnfinishedCallsAreRerunAfterARestart(Eager):
    def checkpoint(self):
        saved = super().checkpoint()
        for job in saved.jobs:
            job.in_flight = False
        return saved


@mutant("refusal-loop-ends")
class RoundsOfRefusalsAreFree(Eager):
    """The limit on requests binds only once some call has got past the checks."""

    def may_ask(self):
        told = [item.text for item in self.saved.history if isinstance(item, Result)]
        only_refusals = all("refused" in text and "interrupted" not in text for text in told)
        return (only_refusals and bool(told)) or super().may_ask()


@mutant("guard-crash-refuses")
class GuardErrorsAllow(Eager):
    def allows(self, tool, arguments):
        try:
            return self.setup.guard(tool.name, arguments)
        except Exception:
            return True


@mutant("edited-call-rechecked")
class EditsAreTrusted(Eager):
    def recheck(self, tool, arguments):
        pass


@mutant("cancel-stops-tools")
class BatchIsShieldedFromCancel(Eager):
    async def run_batch(self, jobs):
        await asyncio.shield(super().run_batch(jobs))


@mutant("output-capped")
class OnlyReadsAreCapped(Eager):
    def cut(self, tool, output):
        return super().cut(tool, output) if tool.idempotent else output
