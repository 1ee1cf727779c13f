"""Judges the attempts of one execution: each retry, each timeout, each cancel."""

from itertools import pairwise

from harness_spec._judges.dispatch.history import NEVER, Attempt, Execution, History, Outcome
from harness_spec._rule import Rule
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch._retry import is_retryable
from harness_spec.dispatch._trace import Manner
from harness_spec.dispatch._values import Kind

# Worked out once, because a contracted call costs more than the rest of a check.
_RETRYABLE = {
    idempotent: frozenset(kind for kind in Kind if is_retryable(kind, idempotent))
    for idempotent in (False, True)
}


def retryable(attempt: Attempt) -> frozenset[Kind]:
    return _RETRYABLE[attempt.tool.idempotent]


def rule_against_retry(outcomes: frozenset[Outcome]) -> tuple[Rule, str]:
    """The rule that forbids another attempt after these outcomes, and how to say them."""
    if Kind.TIMEOUT in outcomes:
        return rules.UNSAFE_TIMEOUT_NEVER_RETRIES, "timed out and may have committed"
    if Kind.INTERNAL in outcomes:
        return rules.OTHER_ERRORS_NEVER_RETRY, "crashed and may have committed"
    return rules.SUCCESS_IS_FINAL, "succeeded"


def judge_attempts(history: History, execution: Execution) -> bool:
    """False at the first fault, after which the rest of the execution means little."""
    return (
        all(_not_cut_short(history, execution, attempt) for attempt in execution.attempts)
        and _none_after_cancel(history, execution)
        and all(
            _retry_is_legal(history, execution, made, failed, retry)
            for made, (failed, retry) in enumerate(pairwise(execution.attempts), 1)
        )
    )


def judge_interrupt(history: History, attempt: Attempt) -> None:
    timed_out = attempt.interrupt.at >= attempt.due - attempt.slack
    reached = attempt.interrupt is not NEVER
    if attempt.tool.manner is not Manner.BLOCKING and timed_out and (reached or attempt.overran):
        when = min(attempt.interrupt, attempt.exit, history.last)
        message = "the handler ran past its timeout and was never cancelled"
        unless = (rules.TIMEOUT_ENFORCED,)
        history.check(rules.CANCEL_REACHES_HANDLER, reached, message, when.fact, unless=unless)


def _not_cut_short(history: History, execution: Execution, attempt: Attempt) -> bool:
    when = attempt.interrupt
    if when.at >= attempt.due - attempt.slack or not history.undisturbed(execution, when):
        return True
    ran, allowed = when.at - attempt.start.at, history.setup.timeout_ms
    message = f"the handler was cancelled after {ran} ms of the {allowed} that it is allowed"
    return history.fail(rules.TIMEOUT_ENFORCED, message, when.fact, execution.shared)


def _none_after_cancel(history: History, execution: Execution) -> bool:
    if not all(call.cancelled for call in execution.calls):
        return True
    left = max(call.end for call in execution.calls)
    late = [attempt.start for attempt in execution.attempts if attempt.start.moment > left.moment]
    message = "an attempt started after every caller had cancelled"
    return history.check(
        rules.CANCEL_REACHES_HANDLER, not late, message, min(late, default=left).fact
    )


def _retry_is_legal(
    history: History, execution: Execution, made: int, failed: Attempt, retry: Attempt
) -> bool:
    when, outcomes = retry.start, failed.outcomes(retry.start)
    undisturbed = history.undisturbed(execution, when)
    if not undisturbed and (failed.tool.idempotent or outcomes & retryable(failed)):
        return True  # a caller that is left may start over, as long as that is safe
    if not outcomes:
        return _overlap(history, execution, failed, retry, undisturbed)
    unless = (rules.TIMEOUT_ENFORCED,) if failed.ran_untimed(when) else ()
    if not outcomes & retryable(failed):
        _key_outlives_handler(history, execution, failed, retry)
        rule, what = rule_against_retry(outcomes)
        message = f"{failed.tool.name} runs again after an attempt that {what}"
        return history.fail(rule, message, when.fact, execution.shared, unless)
    limit = history.setup.max_attempts
    if made >= limit:
        message = f"attempt {made + 1} starts, and the limit is {limit}"
        return history.fail(rules.ATTEMPTS_BOUNDED, message, when.fact, execution.shared)
    if outcomes <= retryable(failed):
        rule = rules.TRANSIENT_RETRIES
        rule = rules.IDEMPOTENT_TIMEOUT_RETRIES if Kind.TIMEOUT in outcomes else rule
        history.check(rule, True, "", when.fact, execution.shared)
    ended = min(failed.exit.at, failed.interrupt.at, failed.due)
    message = "the retry starts at the instant of the failure"
    history.check(rules.BACKS_OFF, when.at > ended, message, when.fact, execution.shared)
    return True


def _key_outlives_handler(
    history: History, execution: Execution, first: Attempt, second: Attempt
) -> None:
    """A first caller that is still waiting for a stubborn handler must not hide an early expiry."""
    when, key = second.start, execution.first.request.key
    expiry = execution.first.start.at + history.setup.key_lifetime_ms
    repeated = any(expiry <= call.start.at and call.start < when for call in execution.calls)
    if repeated and first.exit.moment > when.moment and not first.tool.idempotent:
        message = f"{first.tool.name} runs again for key {key!r} while its first run goes on"
        unless = (rules.KEY_COLLAPSES, rules.TIMEOUT_ENFORCED, rules.UNSAFE_TIMEOUT_NEVER_RETRIES)
        history.fail(rules.KEY_EXPIRES, message, when.fact, unless=unless)


def _overlap(
    history: History, execution: Execution, first: Attempt, second: Attempt, undisturbed: bool
) -> bool:
    """An attempt starts although the one before has not ended, or was cut off."""
    name, when = first.tool.name, second.start
    if any(call.start.moment == when.moment for call in execution.calls[1:]):
        message = f"a second run of {name} for key {execution.first.request.key!r}"
        return history.fail(rules.KEY_COLLAPSES, message, when.fact)
    if undisturbed:
        message = f"{name} starts again before the attempt under way has had its time"
        return history.fail(rules.TIMEOUT_ENFORCED, message, when.fact, execution.shared)
    message = f"{name} runs again after an attempt that was cut off and may have committed"
    keyed = execution.first.request.key is not None
    rule = rules.KEY_REMEMBERS_UNKNOWN if keyed else rules.UNSAFE_TIMEOUT_NEVER_RETRIES
    unless = (rules.TIMEOUT_ENFORCED, rules.UNSAFE_TIMEOUT_NEVER_RETRIES)
    fix = "" if keyed else "Treat a cancel in mid-attempt like a timeout: never run the call again."
    return history.fail(rule, message, when.fact, execution.shared, unless, fix)
