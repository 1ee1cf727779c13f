"""What each round's first try got wrong, and what has become of it. See docs/evidence.md."""

from dataclasses import replace

MENDED = {
    "round_1": (
        "dispatch_sorts_only_top_level",
        "dispatch_stale_expiry_timer",
        "gate_skips_lists_in_lists",
        "loop_approval_covers_twins",
        "agent_retry_is_not_saved_as_started",
        "agent_resume_skips_lock",
    ),
    "round_2": (
        "dispatch_fingerprint_drops_nulls",
        "dispatch_fills_in_defaults",
        "loop_approval_covers_the_tool",
        "loop_replay_forgets_extensions",
        "loop_replay_forgets_edits",
        "loop_deadline_only_between_steps",
        "agent_caps_each_line",
    ),
    "round_3": (
        "dispatch_cancelled_retry_frees_key",
        "dispatch_straggler_frees_successor",
        "loop_last_error_decides_replan",
        "loop_time_extension_from_now",
        "agent_held_call_loses_edit",
    ),
    "round_4": (
        "dispatch_numbers_as_doubles",
        "gate_flattens_by_name",
        "agent_hook_error_skips_cap",
    ),
    "round_5": ("loop_later_error_hides_bad_call", "agent_retry_policy_of_original_tool"),
}

_FREE = "the rule's note or the adapter's page leaves this free"
_NO_INPUT = "the suite has no input that shows it"
_OTHER_RULE = "the run fails, but under another rule"
OPEN = {
    "round_1": {
        "dispatch_retry_sees_edited_arguments": _FREE,
        "agent_error_text_is_uncapped": _FREE,
    },
    "round_2": {
        "loop_review_skips_later_hooks": _FREE,
        "loop_rejects_half_way": _NO_INPUT,
        "agent_failed_requests_are_free": _FREE,
        "agent_cancel_does_not_wait": _NO_INPUT,
    },
    "round_3": {
        "dispatch_joiner_renews_attempts": _OTHER_RULE,
        "loop_no_clock_check_after_hooks": _NO_INPUT,
        "loop_approval_covers_twins": _NO_INPUT,
        "agent_broken_stream_is_free": _FREE,
        "agent_salvaged_result_uncapped": _NO_INPUT,
    },
    "round_4": {
        "dispatch_cleanup_drops_successor": _OTHER_RULE,
        "dispatch_inner_cancel_escapes": _NO_INPUT,
        "loop_approval_ends_screening": _FREE,
    },
    "round_5": {"agent_failed_requests_are_free": _FREE},
}

# Written as correct, and rightly accused: they run blocking handlers in the default thread pool,
# where a call can time out before it has started. Without `blocking` they must be found correct.
IN_THE_DEFAULT_POOL = {
    "round_2": ("dispatch_dispatcher", "dispatch_frugal", "dispatch_sweeping"),
    "round_3": ("dispatch_sliding_keys", "dispatch_newest_first"),
    "round_4": ("dispatch_sliding_keys", "dispatch_holds_slot_throughout"),
    "round_5": ("dispatch_frugal",),
}


def correct_of(package, name):
    target = package.CORRECT[name]
    if name not in IN_THE_DEFAULT_POOL.get(package.__name__.rpartition(".")[2], ()):
        return target
    return replace(target, features=set(target.features) - {"blocking", "dispatch.blocking"})
