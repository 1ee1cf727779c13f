"""Loops that are right on tidy inputs: each needs an odd value, error, size or clock."""

import copy
import re
import time
from contextlib import suppress
from dataclasses import replace

from harnesscheck.loop import HookReview
from stateful_tests.loop.plain_loop import PlainLoop, target_of
from stateful_tests.mutant import Mutant

MUTANTS = []


def breaks(rule, *also):
    def register(cls):
        name = re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()
        others = tuple(f"loop.{other}" for other in also)
        MUTANTS.append(Mutant(name, f"loop.{rule}", target_of(cls, ["replay"]), others))
        return cls

    return register


@breaks("review-pauses", "runs-only-if-allowed")
class RemembersAnApprovalByToolName(PlainLoop):
    approved = None

    def decide(self, calls, allow):
        self.approved = self.plan[self.at]["tool"] if allow else None
        return super().decide(calls, allow)

    def guard(self, step):
        try:
            super().guard(step)
        except HookReview:
            if step["tool"] != self.approved:
                raise


@breaks("review-pauses", "runs-only-if-allowed")
class TakesFiveSilentMinutesForAnApproval(PlainLoop):
    def pause(self, reason):
        self.paused_at = time.monotonic()
        return super().pause(reason)

    def decide(self, calls, allow):
        return super().decide(calls, allow or time.monotonic() > self.paused_at + 300)


@breaks("crash-contained", "runs-only-if-allowed")
class GoesAheadWhenItsGuardTimesOut(PlainLoop):
    def guard(self, step):
        with suppress(TimeoutError):
            super().guard(step)


@breaks("result-delivered")
class DropsAFalsyResult(PlainLoop):
    def take(self, result):
        super().take(replace(result, value=result.value or None))


@breaks("hooks-can-change")
class MergesAnEditIntoThePlannedArguments(PlainLoop):
    def guard(self, step):
        edited = copy.deepcopy(step["arguments"])
        try:
            super().guard({**step, "arguments": edited})
        finally:
            step["arguments"].update(edited)


@breaks("result-matches-step")
class KnowsOnlyTheLastResultAsStale(PlainLoop):
    def awaits(self, result):
        return self.state == "AWAITING_TOOL" and result.call.id != str(self.calls - 1)


@breaks("events-append-only", "long-plans")
class KeepsAThousandEvents(PlainLoop):
    def emit(self, kind, **data):
        super().emit(kind, **data)
        del self.log[:-1000]


@breaks("steady-clock")
class KeepsTimeByTheWallClock(PlainLoop):
    def elapsed(self):
        return self.spent + (0 if self.since is None else time.time() - self.since)

    def start_clock(self):
        self.spent, self.since = self.elapsed(), time.time()


@breaks("instances-isolated")
class KeepsItsLimitsOnTheClass(PlainLoop):
    def __init__(self, setup):
        super().__init__(setup)
        type(self).newest = self

    def out_of(self, which, used):
        limit = self.newest.limits[which]
        return limit is not None and used >= limit
