"""Judges what each caller was told against what really ran."""

from harness_spec._json import canonical
from harness_spec._judges.dispatch.attempts import finality, retryable
from harness_spec._judges.dispatch.history import NEVER, Attempt, Call, Execution
from harness_spec._judges.dispatch.monitor import Hearing
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch._trace import Answered, Manner
from harness_spec.dispatch._values import CODES, Kind

_CODES = {kind.value: code for kind, code in CODES.items()}
_REFUSALS = {
    Kind.NOT_FOUND.value: (rules.UNKNOWN_TOOL, "the tool is not registered"),
    Kind.SCHEMA.value: (rules.SCHEMA_BEFORE_HANDLER, "the arguments do not fit the schema"),
}


def told(answer: Answered) -> str:
    if answer.kind is None:
        return f"call #{answer.call} gets a result"
    foreign = "" if answer.kind in _CODES else " (not one of the spec's kinds)"
    return f"call #{answer.call} gets `{answer.kind}`{foreign}"


def judge_answered(hearing: Hearing, call: Call, all_released: bool) -> None:
    history, answer = hearing.history, call.answer
    if call.cancelled or (call.end is NEVER and not all_released):
        return
    when = min(call.end, history.last)
    fate = f"raises {call.error}" if call.error else "waits for ever, with no handler running"
    message = f"call #{call.request.call} {fate}"
    situations = hearing.situations(when)
    if rules.CANCEL_ISOLATED in situations:
        hearing.judgement.check(
            rules.CANCEL_ISOLATED,
            answer is not None,
            when.fact,
            f"{message}; another caller had cancelled",
            within=situations,
            unless=(rules.ALWAYS_ANSWERS,),
        )
    else:
        hearing.check(rules.ALWAYS_ANSWERS, answer is not None, when, message)
    if answer is not None and answer.kind in _CODES:
        code = _CODES[answer.kind]
        message = f"`{answer.kind}` comes with the code {answer.code}, not {code}"
        hearing.check(rules.ERROR_CODES, answer.code == code, when, message)


def judge_refusal(hearing: Hearing, execution: Execution, owed: Kind) -> None:
    """A call to an unknown tool, or with invalid arguments."""
    call, (rule, reason) = execution.first, _REFUSALS[owed]
    if execution.attempts:
        hearing.check(rule, False, execution.attempts[0].start, f"it runs, although {reason}")
    elif (answer := call.answer) is not None:
        also_fits = (call.contested and answer.kind is not None) or _over_budget(hearing, call)
        message = f"{told(answer)}, although {reason}"
        if hearing.check(rule, answer.kind == owed or also_fits, call.end, message):
            _counts_truly(hearing, execution, call, answer, made=0)


def judge_envelopes(hearing: Hearing, execution: Execution) -> None:
    """For an execution whose attempts were all legal."""
    shared: list[tuple[Call, Answered]] = []
    for call in execution.calls:
        answer = call.answer
        if answer is None or not hearing.history.is_calm(execution, call.end):
            continue
        made = [attempt for attempt in execution.attempts if attempt.start < call.end]
        if _over_budget(hearing, call, charged=bool(made)):
            hearing.check(rules.BUDGET_YIELDS, True, call.end, "")
        elif not made:
            _judge_unattempted(hearing, execution, call, answer)
        elif _judge_attempted(hearing, execution, call, answer, made):
            shared.append((call, answer))
    if len(shared) > 1:
        outcomes = {(answer.kind, canonical(answer.result)) for _, answer in shared}
        when = max(call.end for call, _ in shared)
        hearing.check(rules.KEY_COLLAPSES, len(outcomes) == 1, when, "one key, different outcomes")


def _over_budget(hearing: Hearing, call: Call, charged: bool = False) -> bool:
    exceeded = call.answer is not None and call.answer.kind == Kind.BUDGET_EXCEEDED
    return exceeded and hearing.budget_may_be_spent(call.end, charged)


def _judge_unattempted(
    hearing: Hearing, execution: Execution, call: Call, answer: Answered
) -> None:
    if answer.kind == Kind.BUDGET_EXCEEDED:
        rule, reason = rules.BUDGET_YIELDS, "some of the budget is left"
    elif call.contested or execution.previous is not None:
        return  # it may be answered from what its key remembers, which is judged with the keys
    elif answer.kind in _REFUSALS:
        rule, reason = _REFUSALS[answer.kind][0], "its tool exists and its arguments are valid"
    elif answer.kind == Kind.TIMEOUT and answer.at > call.start.at:
        rule, reason = rules.TIMEOUT_ENFORCED, "it was only queued"
    elif hearing.history.families[call.family][0] is not execution and (
        answer.kind is None or answer.kind in _CODES
    ):
        rule, reason = rules.KEY_IS_CALLERS, "it never ran, and shares no key with its twin"
    else:
        rule, reason = rules.ENVELOPE_TRUTHFUL, "its handler never ran"
    hearing.check(rule, False, call.end, f"{told(answer)}, although {reason}", execution)


def _judge_attempted(
    hearing: Hearing, execution: Execution, call: Call, answer: Answered, made: list[Attempt]
) -> bool:
    last = made[-1]
    if call is execution.first:
        hearing.check(rules.SCHEMA_BEFORE_HANDLER, True, call.end, "")
    return (
        _names_the_outcome(hearing, execution, call, answer, last)
        and _stops_rightly(hearing, execution, call, answer, made)
        and _counts_truly(hearing, execution, call, answer, len(made))
        and _is_on_time(hearing, execution, call, last)
    )


def _names_the_outcome(
    hearing: Hearing, execution: Execution, call: Call, answer: Answered, last: Attempt
) -> bool:
    outcomes = last.outcomes(call.end)
    timed_out = outcomes == {Kind.TIMEOUT}
    if answer.kind not in outcomes:
        cut_short = answer.kind == Kind.TIMEOUT and not outcomes
        rule = rules.ENVELOPE_TRUTHFUL
        if cut_short or last.ran_untimed(call.end):
            rule = rules.TIMEOUT_ENFORCED
        elif outcomes == {Kind.INTERNAL}:
            rule = rules.OTHER_ERRORS_NEVER_RETRY
        truth = " or ".join(sorted(f"`{kind}`" if kind else "a result" for kind in outcomes))
        truth = f"ended in {truth}" if outcomes else "is still within its time"
        if last.ran_untimed(call.end):
            truth = "ran past its timeout"
        elif answer.kind == Kind.INTERNAL and outcomes == {Kind.TRANSIENT}:
            truth += "; does the adapter declare your transient error?"
        message = f"{told(answer)}, but its last attempt {truth}"
        return hearing.check(rule, False, call.end, message, execution)
    if timed_out:
        hearing.check(rules.TIMEOUT_ENFORCED, True, call.end, "", execution)
    truthful = answer.kind is not None or last.returned(answer.result)
    message = f"{told(answer)} that its last attempt did not return"
    return hearing.check(rules.ENVELOPE_TRUTHFUL, truthful, call.end, message, execution)


def _stops_rightly(
    hearing: Hearing, execution: Execution, call: Call, answer: Answered, made: list[Attempt]
) -> bool:
    last, limit = made[-1], hearing.setup.max_attempts
    outcomes = last.outcomes(call.end)
    if not outcomes & retryable(last):
        return hearing.check(finality(outcomes)[0], True, call.end, "", execution)
    if len(made) >= limit:
        return hearing.check(rules.ATTEMPTS_BOUNDED, True, call.end, "", execution)
    # A dispatcher need not begin a back-off that its deadline would cut short.
    excused = hearing.setup.deadline_ms is not None or hearing.budget_may_be_spent(call.end, True)
    if excused or not outcomes <= retryable(last):
        return True
    timed_out = answer.kind == Kind.TIMEOUT
    rule = rules.IDEMPOTENT_TIMEOUT_RETRIES if timed_out else rules.TRANSIENT_RETRIES
    message = f"{told(answer)} after {len(made)} of its {limit} attempts"
    return hearing.check(rule, False, call.end, message, execution)


def _counts_truly(
    hearing: Hearing, execution: Execution, call: Call, answer: Answered, made: int
) -> bool:
    # Any caller of a shared execution may be the one that reports its attempts.
    others = [other.answer for other in execution.calls if other is not call]
    borrowed = answer.attempts == 0 and any(o is None or o.attempts for o in others)
    message = f"call #{answer.call} reports {answer.attempts} attempts, and there were {made}"
    holds = answer.attempts == made or borrowed
    unless = (rules.KEY_COLLAPSES,) if others else ()  # each may be counting a run of its own
    return hearing.check(rules.ENVELOPE_TRUTHFUL, holds, call.end, message, unless=unless)


def _is_on_time(hearing: Hearing, execution: Execution, call: Call, last: Attempt) -> bool:
    final = len(execution.attempts) >= hearing.setup.max_attempts or not last.tool.idempotent
    if last.tool.manner is Manner.COOPERATIVE or not last.overran or not final:
        return True
    late = call.end.at - max(last.due, call.start.at)
    message = f"call #{call.request.call} is answered {late} ms after its timeout"
    unless = (rules.TIMEOUT_ENFORCED,)
    on_time = late <= last.slack
    return hearing.check(rules.STUBBORN_HANDLER, on_time, call.end, message, execution, unless)
