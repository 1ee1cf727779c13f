"""Defects, and unusual but correct implementations, written from the rules alone."""

import re

from stateful_tests.mutant import Mutant

from . import agent, dispatch, gate, loop

RULES = {
    dispatch.NumbersAsDoubles: "dispatch.key-binds-call",
    dispatch.BoundedKeyTable: "dispatch.key-remembers-success",
    dispatch.StaleExpiryTimer: "dispatch.key-remembers-success",
    dispatch.CleanupDropsSuccessor: "dispatch.key-collapses",
    dispatch.RetriedMeansSafe: "dispatch.key-remembers-unknown",
    dispatch.RefundsDuringBackoff: "dispatch.budget-yields",
    dispatch.UnwrapsErrorChain: "dispatch.other-errors-never-retry",
    dispatch.RetryQueuesUnchecked: "dispatch.cancel-reaches-handler",
    dispatch.SharedRetryQuota: "dispatch.transient-retries",
    dispatch.NullMeansAbsent: "dispatch.schema-before-handler",
    dispatch.InnerCancelEscapes: "dispatch.always-answers",
    gate.ScansOnlyAPrefix: "gate.regex",
    gate.FlattensByName: "gate.regex-per-argument",
    gate.BreakerSkipsGate: "gate.runs-only-if-allowed",
    gate.CountsDistinctRefusals: "gate.refusals-counted",
    gate.LatestFromTotals: "gate.recency",
    loop.IdsRestartWithPlan: "loop.result-matches-step",
    loop.ApprovalCoversTwins: "loop.runs-only-if-allowed",
    loop.ApprovalEndsScreening: "loop.hook-order",
    loop.ExtensionRestartsClock: "loop.budget-never-overspent",
    loop.FirstErrorDecides: "loop.replans",
    loop.StoppedBatchNeverEnds: "loop.events-paired",
    agent.DropsRepeatedFragments: "agent.stream-assembles",
    agent.DedupesNeighbours: "agent.duplicate-id-runs-once",
    agent.GuardsTheOldTool: "agent.edited-call-rechecked",
    agent.RetryNotCheckpointed: "agent.restart-never-reruns",
    agent.RefundsTransientFailures: "agent.limits-hold",
    agent.WindowSplitsBatch: "agent.one-result-per-call",
    agent.ApprovalKeptById: "agent.runs-only-if-allowed",
    agent.BadRequestRollsBack: "agent.effects-stay-visible",
    agent.HookErrorSkipsCap: "agent.output-capped",
    agent.IgnoresTrailingText: "agent.bad-call-never-runs",
}


def name_of(cls):
    return cls.__module__.rpartition(".")[2] + re.sub("([A-Z])", r"_\1", cls.__name__).lower()


DEFECTS = [Mutant(name_of(cls), rule, cls.target()) for cls, rule in RULES.items()]
CORRECT = {
    name_of(cls): cls.target()
    for cls in (
        dispatch.SlidingKeys,
        dispatch.HoldsSlotThroughout,
        gate.KeepsHalfATail,
        loop.BackwardsAndFrozen,
        agent.SerialBackwards,
    )
}
