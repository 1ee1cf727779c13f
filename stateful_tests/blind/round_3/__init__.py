"""The third round of defects and correct variants, written from the rules alone."""

from stateful_tests.mutant import Mutant

from . import agent, dispatch, gate, loop

DEFECTS = [
    Mutant(
        "dispatch_bounded_key_table",
        "dispatch.key-remembers-success",
        dispatch.BoundedKeyTable.target(),
    ),
    Mutant(
        "dispatch_straggler_frees_successor",
        "dispatch.key-collapses",
        dispatch.StragglerFreesSuccessor.target(),
    ),
    Mutant(
        "dispatch_retries_by_cause",
        "dispatch.other-errors-never-retry",
        dispatch.RetriesByCause.target(),
    ),
    Mutant(
        "dispatch_fills_defaults", "dispatch.schema-before-handler", dispatch.FillsDefaults.target()
    ),
    Mutant(
        "dispatch_refunds_between_attempts",
        "dispatch.budget-yields",
        dispatch.RefundsBetweenAttempts.target(),
    ),
    Mutant(
        "dispatch_back_off_from_entry", "dispatch.backs-off", dispatch.BackOffFromEntry.target()
    ),
    Mutant(
        "dispatch_joiner_renews_attempts",
        "dispatch.attempts-bounded",
        dispatch.JoinerRenewsAttempts.target(),
    ),
    Mutant(
        "dispatch_start_up_clears_claims",
        "dispatch.at-most-once",
        dispatch.StartUpClearsClaims.target(),
    ),
    Mutant(
        "dispatch_cancelled_retry_frees_key",
        "dispatch.key-remembers-unknown",
        dispatch.CancelledRetryFreesKey.target(),
    ),
    Mutant(
        "dispatch_joiner_moves_deadline",
        "dispatch.deadline-enforced",
        dispatch.JoinerMovesDeadline.target(),
    ),
    Mutant(
        "dispatch_cancel_frees_thread_slot",
        "dispatch.concurrency-bounded",
        dispatch.CancelFreesThreadSlot.target(),
    ),
    Mutant("gate_scans_only_the_head", "gate.regex", gate.ScansOnlyTheHead.target()),
    Mutant("gate_skips_lists_in_lists", "gate.regex-per-argument", gate.SkipsListsInLists.target()),
    Mutant("gate_reuses_last_verdict", "gate.budget", gate.ReusesLastVerdict.target()),
    Mutant("gate_empty_result_is_no_news", "gate.recency", gate.EmptyResultIsNoNews.target()),
    Mutant("gate_cuts_by_characters", "gate.truncates-after-run", gate.CutsByCharacters.target()),
    Mutant(
        "loop_rebuilds_held_calls_from_plan",
        "loop.replays",
        loop.RebuildsHeldCallsFromPlan.target(),
    ),
    Mutant(
        "loop_ids_restart_with_each_plan",
        "loop.result-matches-step",
        loop.IdsRestartWithEachPlan.target(),
    ),
    Mutant(
        "loop_no_clock_check_after_hooks",
        "loop.budget-never-overspent",
        loop.NoClockCheckAfterHooks.target(),
    ),
    Mutant(
        "loop_approval_covers_twins", "loop.runs-only-if-allowed", loop.ApprovalCoversTwins.target()
    ),
    Mutant("loop_last_error_decides_replan", "loop.replans", loop.LastErrorDecidesReplan.target()),
    Mutant(
        "loop_time_extension_from_now", "loop.budget-pauses", loop.TimeExtensionFromNow.target()
    ),
    Mutant(
        "agent_retry_start_not_saved",
        "agent.restart-never-reruns",
        agent.RetryStartNotSaved.target(),
    ),
    Mutant(
        "agent_held_call_loses_edit", "agent.runs-only-if-allowed", agent.HeldCallLosesEdit.target()
    ),
    Mutant(
        "agent_rechecks_only_new_arguments",
        "agent.edited-call-rechecked",
        agent.RechecksOnlyNewArguments.target(),
    ),
    Mutant(
        "agent_drops_repeated_fragments",
        "agent.stream-assembles",
        agent.DropsRepeatedFragments.target(),
    ),
    Mutant("agent_broken_stream_is_free", "agent.limits-hold", agent.BrokenStreamIsFree.target()),
    Mutant(
        "agent_salvaged_result_uncapped",
        "agent.output-capped",
        agent.SalvagedResultUncapped.target(),
    ),
    Mutant(
        "agent_window_splits_pairs", "agent.one-result-per-call", agent.WindowSplitsPairs.target()
    ),
    Mutant(
        "agent_prompt_voids_open_batch",
        "agent.results-survive",
        agent.PromptVoidsOpenBatch.target(),
    ),
    Mutant(
        "agent_retry_outlives_cancel",
        "agent.cancel-stops-tools",
        agent.RetryOutlivesCancel.target(),
    ),
    Mutant(
        "agent_ignores_trailing_text",
        "agent.bad-call-never-runs",
        agent.IgnoresTrailingText.target(),
    ),
]

CORRECT = {
    "dispatch_sliding_keys": dispatch.SlidingKeys.target(),
    "dispatch_newest_first": dispatch.NewestFirst.target(),
    "gate_terse_chain": gate.TerseChain.target(),
    "loop_backwards_one_by_one": loop.BackwardsOneByOne.target(),
    "agent_backwards_in_turn": agent.BackwardsInTurn.target(),
}
