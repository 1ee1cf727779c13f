"""Judges what a key remembers once its call has finished, and that only keys merge calls."""

from collections.abc import Iterator

from harness_spec._json import canonical
from harness_spec._judges.dispatch.attempts import rule_against_retry
from harness_spec._judges.dispatch.envelopes import told
from harness_spec._judges.dispatch.history import Attempt, Call, Execution, History, When
from harness_spec._rule import Rule
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch._values import Kind

_RAISED = (Kind.TRANSIENT, Kind.INTERNAL)
_LIFETIMES_UNTIL_GONE = 2  # leaves room for a periodic sweep


def judge_result_source(history: History, execution: Execution, call: Call) -> bool:
    """Where it is unclear which attempt served a call, its result is still one of its family's."""
    answer = call.answer
    if answer is None:
        return True
    own = answer.kind is not None or any(
        attempt.returned(answer.result) for attempt in history.attempts_of(call.family)
    )
    if call.contested:
        message = f"{told(answer)} that belongs to another call with key {call.request.key!r}"
        unless = (rules.ENVELOPE_TRUTHFUL,)
        return history.check(rules.KEY_BINDS_CALL, own, message, call.end.fact, unless=unless)
    message = f"{told(answer)} that none of its attempts returned"
    return own or history.fail(rules.ENVELOPE_TRUTHFUL, message, call.end.fact, execution.shared)


def judge_twins(history: History, family: list[Execution]) -> None:
    """Calls with equal arguments and no common key (twins) need an attempt each."""
    ran = [
        (execution.first, answer)
        for execution in family
        if execution.previous is None
        and not execution.first.contested
        and (answer := execution.first.answer) is not None
        # An error that claims no attempt may be a refusal, and so no sign of a merge.
        and (answer.kind is None or (answer.attempts and answer.kind in _RAISED))
    ]
    if len(ran) > 1:
        # Only an attempt's mark is its own: two may return the same chosen value, or null.
        common = {"null", *(canonical(a.value) for e in family for a in e.attempts)}
        results = [text for _, answer in ran if (text := canonical(answer.result)) not in common]
        attempts = sum(len(execution.attempts) for execution in family)
        separate = attempts >= len(ran) and len(set(results)) == len(results)
        message = "calls with equal arguments and no common key were answered by one attempt"
        when, unless = max(call.end for call, _ in ran), (rules.ENVELOPE_TRUTHFUL,)
        history.check(rules.KEY_IS_CALLERS, separate, message, when.fact, unless=unless)


def judge_repeat(history: History, repeat: Execution) -> None:
    lineage = list(_before(repeat))
    source = next((execution for execution in lineage if execution.attempts), None)
    if source is None or any(execution.mixed for execution in lineage):
        return
    answer = repeat.first.answer
    if repeat.attempts:
        _judge_rerun(history, repeat, lineage, source)
    elif answer is not None and answer.kind != Kind.BUDGET_EXCEEDED:
        _judge_recall(history, repeat, lineage, source)


def _judge_rerun(
    history: History, repeat: Execution, lineage: list[Execution], source: Execution
) -> None:
    when, prior, key = repeat.attempts[0].start, source.attempts[-1], repeat.first.request.key
    # A repeat that arrived as the first call finished may have lost a race for the key instead.
    raced = any(call.end.moment >= repeat.first.start.moment for call in lineage[0].calls)
    unless = [rules.TIMEOUT_ENFORCED, *([rules.KEY_COLLAPSES] if raced else [])]
    if repeat.inherits:  # the cancel may have met a run, or a retry, that should not have been
        unless += [rules.KEY_COLLAPSES, rule_against_retry(prior.outcomes(when))[0]]
    if _is_fresh(history, source, when.at):
        if (rule := _memory_rule(source, prior, when)) is not None:
            message = f"{prior.tool.name} runs again for key {key!r}, which has not expired"
            history.fail(rule, message, when.fact, unless=unless)
    else:
        running = [a for e in lineage for a in e.attempts if a.exit.moment > when.moment]
        message = f"{prior.tool.name} runs again for key {key!r} while its first run goes on"
        holds = not running or prior.tool.idempotent
        unless.append(rules.KEY_REMEMBERS_UNKNOWN)
        if any(attempt is not prior for attempt in running):  # it was retried while it ran
            unless.append(rules.UNSAFE_TIMEOUT_NEVER_RETRIES)
        history.check(rules.KEY_EXPIRES, holds, message, when.fact, unless=unless)


def _judge_recall(
    history: History, repeat: Execution, lineage: list[Execution], source: Execution
) -> None:
    call, prior, setup = repeat.first, source.attempts[-1], history.setup
    answer = call.answer
    if answer is None or history.past_deadline(call, call.end):
        return
    last_use = max(
        *(caller.end.at for execution in lineage for caller in execution.calls),
        *(attempt.exit.at for execution in lineage for attempt in execution.attempts),
    )
    shed = history.was_shed(call)
    if call.start.at > last_use + _LIFETIMES_UNTIL_GONE * setup.key_lifetime_ms and not shed:
        message = f"{told(answer)} from key {call.request.key!r}, which has long expired"
        fix = "Store an expiry with each key, and treat a key that is past it as absent."
        history.fail(rules.KEY_EXPIRES, message, call.end.fact, fix=fix)
    elif _is_fresh(history, source, call.end.at):
        rule = _memory_rule(source, prior, call.end)
        stored = answer.kind is None and prior.returned(answer.result)
        if rule is not None and not (shed and rule is rules.KEY_REMEMBERS_SUCCESS):
            holds = stored or rule is rules.KEY_REMEMBERS_UNKNOWN
            message = f"{told(answer)}, not the result that is stored under its key"
            unless = (rules.ENVELOPE_TRUTHFUL, rules.KEY_COLLAPSES)
            history.check(rule, holds, message, call.end.fact, unless=unless)
        if stored and history.undisturbed(source, prior.exit):
            made = len(source.attempts)
            message = f"call #{answer.call} reports {answer.attempts} attempts, not 0 or {made}"
            holds = answer.attempts in (0, made, None)
            history.check(rules.ENVELOPE_TRUTHFUL, holds, message, call.end.fact, source.shared)


def _memory_rule(source: Execution, prior: Attempt, when: When) -> Rule | None:
    """The rule by which a key must remember how `prior` ended, if there is one."""
    outcomes = prior.outcomes(when)
    delivered = any(call.answer is not None and call.answer.kind is None for call in source.calls)
    if outcomes == {None} and delivered:
        return rules.KEY_REMEMBERS_SUCCESS
    if prior.tool.idempotent or Kind.TRANSIENT in outcomes:
        return None
    return rules.KEY_REMEMBERS_UNKNOWN


def _is_fresh(history: History, source: Execution, at: int) -> bool:
    """The key has not expired, even counting from the earliest moment that one could."""
    while source.inherits and source.previous is not None:
        source = source.previous
    return at < source.first.start.at + history.setup.key_lifetime_ms - history.setup.slack_ms


def _before(execution: Execution) -> Iterator[Execution]:
    while execution.previous is not None:
        execution = execution.previous
        yield execution
