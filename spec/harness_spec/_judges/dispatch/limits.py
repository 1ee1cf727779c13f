"""Judges the limits that are set for all calls: the slots, the call budget and the deadline."""

from collections.abc import Sequence

from harness_spec._judges.dispatch.history import NEVER, Attempt, Call, Execution, History, When
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch import _trace as trace

# The longest back-off that the suite allows for is under this many lifetimes of a key.
LONG_REST = 10


def judge_concurrency(history: History, limit: int) -> None:
    live: list[Attempt] = []
    for attempt in history.attempts:
        live = [other for other in (*live, attempt) if _is_live(history, other, attempt.start)]
        if len(live) >= limit:
            message = f"{len(live)} attempts are live, and the limit is {limit}"
            history.check(
                rules.CONCURRENCY_BOUNDED, len(live) == limit, message, attempt.start.fact
            )


def _is_live(history: History, attempt: Attempt, when: When) -> bool:
    """At the end of that moment: a slot may change hands just before its handler has unwound."""
    if history.past_deadline(history.families[attempt.family][0].first, when):
        return False
    return attempt.exit.moment > when.moment and when.at < attempt.due - attempt.slack


def judge_slots(history: History, limit: int, facts: Sequence[trace.Fact]) -> None:
    """After a long rest, a burst of `limit` plain calls must all start.

    Only then is it certain that no back-off or abandoned call still holds a slot.
    """
    setup, judgement = history.setup, history.checker.judgement
    calls = {call.request.call: call for call in history.calls}
    unfinished = latest = started = 0
    in_burst = False
    burst: list[Call] = []
    for index, fact in enumerate(facts):
        if isinstance(fact, trace.Idle):
            waited = in_burst and fact.at - burst[-1].start.at >= setup.timeout_ms // 2
            if in_burst and len(burst) >= limit and (started >= limit or waited):
                if history.pace.throttled:  # it may take any time, so look ahead
                    started = sum(
                        bool(history.attempts_of(c.family)) or c.end is not NEVER for c in burst
                    )
                message = f"only {started} of {limit} slots can be used, with nothing else running"
                judgement.check(rules.SLOTS_RETURN, started >= limit, index, message)
                in_burst = False
            continue
        if isinstance(fact, trace.Submitted):
            if index and not unfinished and fact.at - latest >= _rest_ms(history, index):
                in_burst, burst, started = True, [], 0
            call = calls[fact.call]
            alone = len(history.families[call.family]) == 1
            in_burst = in_burst and alone and fact.key is None and call.refusal is None
            burst.append(call)
            unfinished += 1
        elif isinstance(fact, trace.Started):
            started, unfinished = started + 1, unfinished + 1
        else:
            in_burst = False
            unfinished -= not isinstance(fact, trace.Interrupted)
        latest = fact.at


def _rest_ms(history: History, fact: int) -> int:
    """A call that its callers have left may keep its slot, unseen, until its back-off is over."""
    ended = (call for call in history.calls if call.end.fact < fact)
    abandoned = any(call.cancelled or history.past_deadline(call, call.end) for call in ended)
    return history.setup.key_lifetime_ms * (LONG_REST if abandoned else 1)


def judge_budget(history: History, budget: int) -> None:
    families = history.families.values()
    ran = [execution for family in families for execution in family if _surely_ran(execution)]
    if len(ran) > budget:
        when = sorted(execution.attempts[0].start for execution in ran)[budget]
        message = f"this is call {budget + 1} to reach a handler, and the budget is {budget}"
        # Were twins merged, what looks like the run of one would be a retry of the other.
        unless = (rules.KEY_IS_CALLERS,) if any(execution.mixed for execution in ran) else ()
        history.fail(rules.BUDGET_YIELDS, message, when.fact, unless=unless)


def _surely_ran(execution: Execution) -> bool:
    answer = execution.first.answer
    may_share = execution.previous is not None or execution.first.contested
    succeeded = answer is not None and answer.kind is None and not may_share
    own_attempts = succeeded if execution.mixed else not execution.inherits
    return bool(execution.attempts) and own_attempts and execution.first.refusal is None


def judge_deadline(history: History, deadline: int) -> None:
    slack, rule = history.grace_ms, rules.DEADLINE_ENFORCED
    uncancellable = any(tool.manner is not trace.Manner.COOPERATIVE for tool in history.setup.tools)
    unless = (rules.STUBBORN_HANDLER,) if uncancellable else ()
    for call in history.calls:
        if call.answer is not None and history.past_deadline(call, call.end):
            took = call.end.at - call.start.at
            message = f"call #{call.request.call} takes {took} ms, and its deadline is {deadline}"
            history.check(rule, took <= deadline + slack, message, call.end.fact, unless=unless)
    for attempt in history.attempts:
        family = history.families[attempt.family]
        askers = [call for e in family for call in e.calls if call.start < attempt.start]
        late = attempt.start.at - max(call.start.at for call in askers) - deadline
        if late > slack and not any(call.cancelled for call in askers):
            message = f"{attempt.tool.name} starts {late} ms after the deadline"
            history.fail(rule, message, attempt.start.fact, unless=unless)
