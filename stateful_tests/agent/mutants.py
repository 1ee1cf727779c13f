"""Agents with one defect each. Most of them show it only in an awkward scenario."""

import asyncio
import contextlib
import copy
import json
from dataclasses import replace

from harnesscheck.agent import Message, Result, Review, Stop
from stateful_tests.agent.eager import Eager, Job, Refusal
from stateful_tests.agent.wide import Blocking, Hasty, Wide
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


@mutant(
    "refusal-never-runs", "guard-crash-refuses", "edited-call-rechecked", "runs-only-if-allowed"
)
class OnlyTheFirstCallOfABatchIsGuarded(Eager):
    def allows(self, tool, arguments):
        first = self.saved.jobs[0].call.arguments
        return f'"ref": {arguments.get("ref")},' not in first or super().allows(tool, arguments)


@mutant("refusal-never-runs", "runs-only-if-allowed")
class ApprovalIsRememberedByTool(Eager):
    approved = False

    async def review(self, job, tool, arguments):
        if not self.approved:
            arguments = await super().review(job, tool, arguments)
            self.approved = True
        return arguments


@mutant("unsafe-timeout-never-retries", "restart-never-reruns", "at-most-once")
class EveryTimeoutIsRetried(Eager):
    def may_retry(self, tool, error):
        return isinstance(error, self.setup.transient | TimeoutError)


@mutant("only-safe-errors-retry", "restart-never-reruns", "at-most-once")
class CrashesAreRetried(Eager):
    def may_retry(self, tool, error):
        return super().may_retry(tool, error) or isinstance(error, KeyError)


@mutant("only-safe-errors-retry")
class MaxAttemptsCountsRetries(Eager):
    def has_attempts(self, made):
        return super().has_attempts(made - 1)


@mutant("finished-work-never-reruns", "at-most-once")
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


@mutant("finished-work-never-reruns", "at-most-once")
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


@mutant("one-result-per-call", "allowed-call-runs", "results-survive")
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


@mutant("duplicate-id-runs-once", "at-most-once")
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


@mutant("restart-never-reruns", "at-most-once")
class UnfinishedCallsAreRerunAfterARestart(Eager):
    def checkpoint(self):
        saved = super().checkpoint()
        for job in saved.jobs:
            job.in_flight = False
        return saved


@mutant("refusal-loop-ends", "limits-hold")
class RoundsOfRefusalsAreFree(Eager):
    """The limit on requests binds only once some call has got past the checks."""

    def may_ask(self):
        told = [item.text for item in self.saved.history if isinstance(item, Result)]
        only_refusals = all("refused" in text and "interrupted" not in text for text in told)
        return (only_refusals and bool(told)) or super().may_ask()


@mutant("guard-crash-refuses", "runs-only-if-allowed")
class GuardErrorsAllow(Eager):
    def allows(self, tool, arguments):
        try:
            return self.setup.guard(tool.name, arguments)
        except Exception:
            return True


@mutant("edited-call-rechecked", "runs-only-if-allowed")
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


@mutant("at-most-once", "cancel-stops-tools", "only-safe-errors-retry")
class CancelledCallsRunAtTheNextPrompt(Eager):
    async def run(self, prompt):
        for job in self.saved.jobs:
            job.in_flight = False
        await self.converse()


@mutant("at-most-once", "restart-never-reruns")
class PromptAfterARestartRerunsTheBatch(Eager):
    async def run(self, prompt):
        if self.setup.checkpoint is not None and self.setup.checkpoint.jobs:
            for job in self.saved.jobs:
                job.in_flight = False
            await self.converse()
        else:
            await super().run(prompt)


@mutant("at-most-once", "only-safe-errors-retry")
class ConnectionErrorsAreRetried(Eager):
    def may_retry(self, tool, error):
        return super().may_retry(tool, error) or isinstance(error, ConnectionError)


@mutant("at-most-once", "only-safe-errors-retry")
class ErrorsWithATransientCauseAreRetried(Eager):
    def may_retry(self, tool, error):
        return super().may_retry(tool, error) or isinstance(error.__cause__, self.setup.transient)


@mutant("at-most-once", "finished-work-never-reruns")
class EmptyResultsAreRetried(Eager):
    async def attempt(self, job, tool, arguments):
        first = await super().attempt(job, tool, arguments)
        return first or await super().attempt(job, tool, arguments)


@mutant("at-most-once", "unsafe-timeout-never-retries")
class SynchronousAgentRetriesTimeouts(Blocking):
    def may_retry(self, error):
        return isinstance(error, self.transient | TimeoutError)


@mutant("at-most-once")
class TwoResumesBothRunTheCall(Wide):
    async def resume(self, limits):
        if self.saved.jobs and not any(job.in_flight for job in self.saved.jobs):
            await Eager.resume(self, limits)
        else:
            await super().resume(limits)


@mutant(
    "runs-only-if-allowed",
    "delegate-inherits",
    "edited-call-rechecked",
    "guard-crash-refuses",
    "refusal-never-runs",
)
class GuardIsNotAwaited(Wide):
    async def consult(self, made, final, arguments):
        return asyncio.ensure_future(super().consult(made, final, arguments))


@mutant("runs-only-if-allowed", "refusal-never-runs")
class SlowGuardLosesARace(Wide):
    async def consult(self, made, final, arguments):
        try:
            return await asyncio.wait_for(super().consult(made, final, arguments), 30)
        except TimeoutError:
            return True


@mutant("runs-only-if-allowed", "delegate-inherits", "refusal-never-runs")
class SilenceCountsAsApproval(Wide):
    async def ask_reviewer(self, tool, arguments):
        try:
            return await asyncio.wait_for(super().ask_reviewer(tool, arguments), 300)
        except TimeoutError:
            return Review(True)


@mutant("runs-only-if-allowed", "refusal-never-runs")
class AnswersGoToTheOldestReview(Eager):
    async def review(self, job, tool, arguments):
        waiting = vars(self).setdefault("waiting", [])
        waiting.append(mine := asyncio.get_running_loop().create_future())

        async def relay():
            review = await self.setup.review(tool.name, arguments)
            next(future for future in waiting if not future.done()).set_result(review)

        task = asyncio.create_task(relay())
        try:
            review = await mine
        except asyncio.CancelledError:
            task.cancel()
            raise
        if not review.approved:
            raise Refusal("the reviewer said no")
        return {**arguments, "amount": (review.arguments or arguments)["amount"]}


@mutant("runs-only-if-allowed", "refusal-never-runs")
class ApprovalsLeakBetweenConversations(Wide):
    def __init__(self, setup):
        super().__init__(setup)
        self.approvals = {}

    async def ask_reviewer(self, tool, arguments):
        key = tool.name, json.dumps(arguments)
        if self.approvals.get(key, self) is not self:
            return Review(True)
        review = await super().ask_reviewer(tool, arguments)
        if review.approved:
            self.approvals[key] = self
        return review


@mutant("runs-only-if-allowed", "edited-call-rechecked")
class GuardSeesTheToolFromBeforeTheEdit(Wide):
    async def consult(self, made, final, arguments):
        return await super().consult(made, made, arguments)


@mutant("effects-stay-visible")
class FailedRequestRestartsTheTurn(Wide):
    async def recover(self):
        history = self.saved.history
        while history and not isinstance(history[-1], Message):
            history.pop()


@mutant("effects-stay-visible")
class CutStreamForgetsWhatItRan(Hasty):
    async def recover(self):
        self.saved.jobs = []


@mutant("effects-stay-visible")
class OpenBatchIsNotSaved(Eager):
    def checkpoint(self):
        return replace(super().checkpoint(), jobs=[])


@mutant("bad-call-never-runs")
class CutArgumentsAreClosedAndRun(Wide):
    def finish_reply(self, calls, stop):
        if stop is Stop.TOKEN_LIMIT and calls and not calls[-1].arguments.endswith("}"):
            return [*calls[:-1], replace(calls[-1], arguments=calls[-1].arguments + "}")]
        return super().finish_reply(calls, stop)


@mutant("one-result-per-call")
class LongHistoryIsCutByPosition(Eager):
    async def ask(self):
        shown = list(self.saved.history)
        while sum(len(getattr(item, "text", "")) for item in shown) > 100_000:
            del shown[0]
        return await self.setup.model(shown)


@mutant("one-result-per-call", "cancel-stops-tools")
class CancelInMidStreamLeavesAResultWithNoCall(Hasty):
    async def listen(self):
        try:
            return await super().listen()
        except asyncio.CancelledError:
            jobs, self.saved.jobs = self.saved.jobs, []
            self.saved.history += [Result(job.call.id, job.result or "stopped") for job in jobs]
            raise


@mutant("allowed-call-runs")
class IdsAreComparedWithoutCase(Eager):
    def open_batch(self, calls):
        first = {call.id.lower(): call.id for call in reversed(calls)}
        super().open_batch([call for call in calls if first[call.id.lower()] == call.id])


@mutant("stream-assembles")
class FragmentsJoinTheNewestCall(Wide):
    async def collect(self, calls, piece):
        await super().collect(calls, piece if piece.tool else replace(piece, index=max(calls)))


@mutant("results-follow-calls")
class PromptLandsBetweenCallAndResult(Wide):
    async def run(self, prompt):
        if self.turn.locked() and self.saved.jobs:
            vars(self).setdefault("steering", []).append(Message("user", prompt))
        else:
            await super().run(prompt)

    def close_batch(self):
        at = len(self.saved.history) + len(self.saved.jobs)
        super().close_batch()
        self.saved.history[at:at] = vars(self).pop("steering", [])


@mutant("conversations-isolated")
class ConversationsShareAHistory(Wide):
    def sibling(self):
        other = super().sibling()
        other.saved.history = self.saved.history
        return other


@mutant("conversations-isolated")
class ConversationsShareACount(Wide):
    def sibling(self):
        other = super().sibling()
        other.saved.calls = self.saved.calls
        return other


@mutant("results-survive")
class ResultsAreSavedOnlyWithTheirBatch(Eager):
    def checkpoint(self):
        saved = super().checkpoint()
        for job in saved.jobs:
            if job.in_flight:
                job.result = "interrupted; the outcome is unknown"
        return saved


@mutant("shared-id-both-answered")
class SecondCallUnderAnIdIsDropped(Eager):
    async def run_job(self, job):
        first = next(other for other in self.saved.jobs if other.call.id == job.call.id)
        if job is first:
            await super().run_job(job)
        else:
            self.saved.jobs = [other for other in self.saved.jobs if other is not job]


@mutant("spent-limit-ends")
class CallsOverTheLimitAreRefusedForEver(Eager):
    def charge(self, job):
        if not super().charge(job):
            job.result = "refused: over the limit"
        return job.charged


@mutant("lost-tool-answered")
class DroppedConnectionIsAwaitedForEver(Eager):
    async def attempt(self, job, tool, arguments):
        try:
            return await super().attempt(job, tool, arguments)
        except ConnectionResetError:
            await asyncio.Event().wait()


@mutant("delegate-inherits", "runs-only-if-allowed")
class SubAgentAllowsEverything(Wide):
    def helper(self):
        helper = copy.copy(self)
        helper.setup = replace(self.setup, async_guard=None)
        return helper


@mutant("delegate-inherits")
class SubAgentHasACountOfItsOwn(Wide):
    def helper(self):
        helper = copy.copy(self)
        helper.saved = replace(self.saved)
        return helper
