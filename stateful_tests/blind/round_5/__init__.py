"""Defects, and unusual but correct implementations, written from the rules alone."""

import re

from stateful_tests.mutant import Mutant

from . import agent, dispatch, gate, loop


def _defect(part, cls, rule):
    prefix = part.__name__.rpartition(".")[2]
    name = re.sub(r"(?=[A-Z])", "_", cls.__name__).lower()
    return Mutant(prefix + name, f"{prefix}.{rule}", part.target(cls))


DEFECTS = [
    _defect(dispatch, dispatch.KeyTableIsBounded, "key-remembers-success"),
    _defect(dispatch, dispatch.EarlierTransientFreesKey, "key-remembers-unknown"),
    _defect(dispatch, dispatch.RetriesByRootCause, "other-errors-never-retry"),
    _defect(dispatch, dispatch.StaleEvictionTimer, "key-remembers-success"),
    _defect(dispatch, dispatch.NullArgumentsDropped, "schema-before-handler"),
    _defect(dispatch, dispatch.RepeatRenewsDeadline, "deadline-enforced"),
    _defect(dispatch, dispatch.CancelRefundsBudget, "budget-yields"),
    _defect(dispatch, dispatch.ThreadTakenForStopped, "key-expires"),
    _defect(dispatch, dispatch.BackOffCountsFromEntry, "backs-off"),
    _defect(dispatch, dispatch.LateExitFreesSuccessor, "key-collapses"),
    _defect(dispatch, dispatch.CancelInBackOffAddsSlot, "concurrency-bounded"),
    _defect(gate, gate.ScansOnlyTheHead, "regex"),
    _defect(gate, gate.SkipsListsInLists, "regex-per-argument"),
    _defect(gate, gate.EmptyResultIsNotFresh, "recency"),
    _defect(gate, gate.EqualRowsBookedOnce, "ledger-only-successes"),
    _defect(gate, gate.BreakerOpensTheGate, "crash-refuses"),
    _defect(loop, loop.ReplayLosesEdits, "replays"),
    _defect(loop, loop.IdsRestartWithEachPlan, "result-matches-step"),
    _defect(loop, loop.ApprovalCoversToolInStep, "runs-only-if-allowed"),
    _defect(loop, loop.BatchIgnoresDeadline, "budget-never-overspent"),
    _defect(loop, loop.LaterErrorHidesBadCall, "replans"),
    _defect(loop, loop.RejectedStepNeverEnds, "events-paired"),
    _defect(agent, agent.EqualFragmentsMerged, "stream-assembles"),
    _defect(agent, agent.ApprovalCachedByArguments, "runs-only-if-allowed"),
    _defect(agent, agent.FailedRequestsAreFree, "limits-hold"),
    _defect(agent, agent.OnlyAdjacentRepeatsDropped, "duplicate-id-runs-once"),
    _defect(agent, agent.RetryPolicyOfOriginalTool, "unsafe-timeout-never-retries"),
    _defect(agent, agent.HookErrorSkipsCap, "output-capped"),
    _defect(agent, agent.WindowSplitsPairs, "one-result-per-call"),
    _defect(agent, agent.PromptVoidsWholeBatch, "results-survive"),
    _defect(agent, agent.SlowGuardFailsOpen, "refusal-never-runs"),
    _defect(agent, agent.RefusedCallerClearsFlag, "at-most-once"),
]

CORRECT = {
    "dispatch_frugal": dispatch.target(dispatch.Frugal),
    "gate_terse": gate.target(gate.Terse),
    "loop_backwards": loop.target(loop.Backwards),
    "agent_one_at_a_time": agent.target(agent.OneAtATime),
    "agent_all_or_nothing": agent.target(agent.AllOrNothing),
}
