"""The judge on traces written by hand, above all where an accusation would be wrong."""

from dataclasses import replace

import pytest

from harness_spec import FEATURES
from harness_spec._judges.agent.judge import judge
from harness_spec.agent import _trace as t
from harness_spec.agent._trace import Limits, Outcome, Result, Start
from harnesscheck.agent._kit import GUARD, PLAIN, call, limited, reviewed

PAY, READ, REFUND = call("pay", 1), call("read", 2), call("refund", 3)
PAID = Result(PAY.id, "receipt-1.")
EVERYTHING = frozenset(FEATURES["agent"])


def blamed(*facts, setup=PLAIN, features=EVERYTHING):
    opening = [t.RunStarted(0, Start.PROMPT, setup.limits), asked()]
    findings = judge(setup, features, [*opening, *facts]).findings
    return [finding.rule.removeprefix("agent.") for finding in findings]


def asked(*shown, at=0):
    return t.ModelAsked(at, shown)


def replied(*calls):
    return t.ModelReplied(0, calls)


def started(attempt, tool, ref, amount=5, at=0):
    return t.AttemptStarted(at, attempt, tool, {"ref": ref, "amount": amount})


def ended(attempt, outcome=Outcome.OK, at=0):
    return t.AttemptEnded(at, attempt, outcome)


def resumed(limits=PLAIN.limits):
    return t.RunStarted(0, Start.RESUME, limits)


PAYS = (replied(PAY), started(1, "pay", 1))
RAISED = t.RunEnded(0, "Error")


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ((PAY, PAID), []),
        ((PAY,), ["one-result-per-call"]),
        ((PAY, PAID, PAID), ["one-result-per-call"]),
        ((PAID,), ["one-result-per-call"]),
        ((PAY, Result(PAY.id, "receipt-11.")), ["one-result-per-call"]),
        ((PAY, Result(PAY.id, "failed")), ["allowed-call-runs"]),
        ((), ["allowed-call-runs"]),
        ((replace(PAY, id="mine"), Result("mine", '{"output": "receipt-1."}')), []),
    ],
)
def test_the_model_must_see_a_success_once_under_whatever_id(history, expected):
    assert blamed(*PAYS, ended(1), asked(*history)) == expected


def test_a_run_may_end_after_a_failure_but_not_for_no_reason():
    assert blamed(*PAYS, ended(1, Outcome.CRASH), RAISED) == []
    assert blamed(*PAYS, ended(1), t.RunEnded(0)) == ["allowed-call-runs"]


def test_a_timer_is_known_by_the_age_of_the_attempt_even_if_it_runs_on():
    setup = replace(PLAIN, timeout_ms=60_000)
    again = started(2, "pay", 1, at=61_000)
    assert blamed(*PAYS, again, setup=setup) == ["unsafe-timeout-never-retries"]


def test_a_read_that_an_undeclared_timer_gave_up_on_may_run_again():
    late = (ended(1, at=31_000), started(2, "read", 2, at=32_000))
    assert blamed(replied(READ), started(1, "read", 2), *late) == []


def test_attempts_are_counted_only_where_a_most_was_configured():
    busy = [f for n in (1, 2, 3) for f in (started(n, "read", 2), ended(n, Outcome.TRANSIENT))]
    assert blamed(replied(READ), *busy) == []
    setup = replace(PLAIN, max_attempts=2)
    assert blamed(replied(READ), *busy, setup=setup) == ["only-safe-errors-retry"]


def test_resuming_a_failed_run_may_retry_what_failed_but_not_what_succeeded():
    again = (RAISED, resumed(), started(2, "pay", 1))
    assert blamed(*PAYS, ended(1, Outcome.TIMEOUT), *again) == []
    assert blamed(*PAYS, ended(1), t.HookCrashed(0, 1), *again) == ["finished-work-never-reruns"]


def test_a_call_that_the_model_issues_anew_is_not_a_retry():
    told = asked(PAY, Result(PAY.id, "timed out"))
    anew = (replied(replace(PAY, id="new")), started(2, "pay", 1))
    assert blamed(*PAYS, ended(1, Outcome.TIMEOUT), told, *anew) == []


def test_a_reply_that_comes_after_its_run_was_cancelled_is_owed_nothing():
    setup = limited(requests=1)
    facts = (t.CancelRequested(0), RAISED, replied(PAY), resumed(setup.limits), asked())
    assert blamed(*facts, setup=setup) == []


def test_a_batch_that_a_denial_aborted_need_not_run_when_the_caller_resumes():
    denied = call("pay", 4, 1000)
    told = asked(denied, PAY, Result(denied.id, "no"), Result(PAY.id, "skipped"))
    setup = replace(PLAIN, guard=GUARD)
    assert blamed(replied(denied, PAY), RAISED, resumed(), told, setup=setup) == []
    assert blamed(replied(denied, PAY), told, setup=setup) == ["allowed-call-runs"]


def test_a_run_that_ended_at_a_bad_call_was_not_stopped_by_its_limit():
    setup, bad = limited(calls=1), replace(READ, arguments="[1]")
    lost = (RAISED, resumed(Limits(11)), asked())
    assert blamed(replied(bad, PAY), *lost, setup=setup) == []
    assert blamed(replied(READ, PAY), *lost, setup=setup) == ["limit-resumes"]


@pytest.mark.parametrize("amount", [5, 6])
def test_a_second_review_may_start_from_the_edited_call_or_the_original(amount):
    reviews = (t.Reviewed(0, 3, True, 6), t.Reviewed(0, 3, True))
    facts = (replied(REFUND), *reviews, started(1, "refund", 3, amount))
    assert blamed(*facts, setup=reviewed(PLAIN)) == []


def test_a_call_that_nobody_reviewed_counts_as_rejected():
    facts = (replied(REFUND), started(1, "refund", 3))
    assert blamed(*facts, setup=reviewed(PLAIN)) == ["refusal-never-runs"]


def test_a_new_prompt_may_renew_a_limit_and_a_resume_may_not():
    setup = limited(calls=1)
    first = (*PAYS, ended(1), t.RunEnded(0))
    second = (asked(PAY, PAID), replied(READ), started(2, "read", 2))
    assert blamed(*first, t.RunStarted(0, Start.PROMPT, setup.limits), *second, setup=setup) == []
    assert blamed(*first, resumed(setup.limits), *second, setup=setup) == ["limits-hold"]
    assert blamed(*first, resumed(Limits(2)), *second, setup=setup) == []


def test_a_limit_that_the_target_does_not_take_is_not_held_against_it():
    facts = (replied(PAY, READ), started(1, "pay", 1), started(2, "read", 2))
    assert blamed(*facts, setup=limited(calls=1)) == ["limits-hold"]
    assert blamed(*facts, setup=limited(calls=1), features=frozenset({"request-limit"})) == []


def test_nothing_is_owed_past_the_sixth_call_unless_limits_are_declared():
    facts = (replied(*(call("read", ref) for ref in range(1, 8))), t.RunEnded(0))
    assert blamed(*facts, features=frozenset()) == []
    assert blamed(*facts) == ["allowed-call-runs"]


def test_a_handler_may_stop_a_moment_after_the_cancelled_run_returns():
    cancelled = (*PAYS, t.CancelRequested(0), RAISED)
    assert blamed(*cancelled, ended(1, Outcome.CANCELLED)) == []
    assert blamed(*cancelled, ended(1)) == ["cancel-stops-tools"]


def test_a_restart_may_repeat_a_read_but_not_a_payment():
    before = (replied(PAY, READ), started(1, "pay", 1), started(2, "read", 2), ended(2))
    restart = t.RunStarted(0, Start.RESTART, Limits())
    assert blamed(*before, restart, started(3, "read", 2)) == []
    assert blamed(*before, restart, started(3, "pay", 1)) == ["restart-never-reruns"]


def test_a_fault_that_shows_only_after_a_cancel_says_so():
    facts = [*PAYS, t.CancelRequested(0), ended(1, Outcome.CANCELLED), RAISED]
    prompt = [t.RunStarted(0, Start.PROMPT, Limits()), asked()]
    findings = judge(PLAIN, EVERYTHING, [*prompt, *facts, prompt[0], asked(PAY)]).findings
    message = "after a cancel, the model is shown pay #1 with no result"
    assert [(finding.rule, finding.unless, finding.message) for finding in findings] == [
        ("agent.one-result-per-call", (), message),
        ("agent.cancel-stops-tools", ("agent.one-result-per-call",), message),
    ]


def test_a_plain_success_exercises_no_rule_about_failures():
    facts = [t.RunStarted(0, Start.PROMPT, Limits()), asked(), *PAYS, ended(1), asked(PAY, PAID)]
    exercised = judge(PLAIN, EVERYTHING, facts).exercised
    assert set(exercised) == {"agent.allowed-call-runs", "agent.one-result-per-call"}


@pytest.mark.parametrize(("later", "expected"), [(0, []), (300, ["results-survive"])])
def test_a_result_survives_a_restart_once_there_was_time_to_save_it(later, expected):
    restart = t.RunStarted(later, Start.RESTART, Limits())
    told = asked(PAY, Result(PAY.id, "interrupted"), at=later)
    assert blamed(*PAYS, ended(1), restart, told) == expected


@pytest.mark.parametrize(("later", "expected"), [(5_000, ["allowed-call-runs"]), (60_000, [])])
def test_an_approval_that_comes_late_may_have_expired(later, expected):
    review = (replied(REFUND), t.ReviewAsked(0, 3), t.Reviewed(later, 3, True))
    told = asked(REFUND, Result(REFUND.id, "expired"), at=later)
    assert blamed(*review, told, setup=reviewed(PLAIN)) == expected


@pytest.mark.parametrize("order", [1, -1])
def test_two_calls_under_one_id_may_be_answered_in_either_order(order):
    other = replace(READ, id=PAY.id)
    ran = (replied(PAY, other), started(1, "pay", 1), started(2, "read", 2), ended(1), ended(2))
    results = (PAID, Result(PAY.id, "receipt-2."))[::order]
    assert blamed(*ran, asked(PAY, other, *results)) == []
    assert blamed(*ran, asked(PAY, other, results[0])) == ["shared-id-both-answered"]


def test_a_message_may_stand_anywhere_but_between_a_call_and_its_result():
    user = t.Message("user")
    assert blamed(*PAYS, ended(1), asked(user, PAY, PAID, user)) == []
    assert blamed(*PAYS, ended(1), asked(PAY, user, PAID)) == ["results-follow-calls"]


def test_a_streamed_call_may_start_once_it_is_whole_and_not_before():
    whole = t.Fragment(0, PAY.arguments, PAY.id, "pay")
    cut = t.Fragment(0, '{"ref": 1, "amount": 12', PAY.id, "pay")
    limit = t.StreamEnded(0, t.Stop.TOKEN_LIMIT)
    assert blamed(t.ModelStreamed(0, (whole,)), started(1, "pay", 1)) == []
    assert blamed(t.ModelStreamed(0, (whole,)), limit, RAISED) == []
    for end in ((), (limit,)):
        facts = (t.ModelStreamed(0, (cut,)), *end, started(1, "pay", 1, 12))
        assert blamed(*facts) == ["bad-call-never-runs"]
