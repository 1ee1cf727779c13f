"""Judges what each caller was told against what really ran."""

from harness_spec._json import canonical
from harness_spec._judges.dispatch.attempts import retryable, rule_against_retry
from harness_spec._judges.dispatch.history import NEVER, Attempt, Call, Execution, History
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch._trace import Answered, Manner
from harness_spec.dispatch._values import CODES, Kind

_CODES = {kind.value: code for kind, code in CODES.items()}
_ADMIT_VALID_CALLS = (
    "Refuse only what the tool's name or schema rules out. If your schemas come from signatures "
    "and refuse undeclared arguments, declare the feature `derived-schemas`."
)
_REFUSALS = {
    Kind.NOT_FOUND.value: (rules.UNKNOWN_TOOL, "the tool is not registered"),
    Kind.SCHEMA.value: (rules.SCHEMA_BEFORE_HANDLER, "the arguments do not fit the schema"),
}


def told(answer: Answered) -> str:
    if answer.kind is None:
        return f"call #{answer.call} gets a result"
    foreign = "" if answer.kind in _CODES else " (not one of the spec's kinds)"
    return f"call #{answer.call} gets `{answer.kind}`{foreign}"


def judge_answered(history: History, call: Call, all_released: bool) -> None:
    answer = call.answer
    if call.cancelled or (call.end is NEVER and not all_released):
        return
    when = min(call.end, history.last)
    fate = f"raises {call.error}" if call.error else "waits for ever, with no handler running"
    message = f"call #{call.request.call} {fate}"
    answered = history.check(rules.ALWAYS_ANSWERS, answer is not None, message, when.fact)
    if answered and history.checker.in_force(rules.CANCEL_ISOLATED, when.fact):
        history.check(rules.CANCEL_ISOLATED, True, "", when.fact)
    if answer is not None and answer.kind in _CODES:
        code = _CODES[answer.kind]
        message = f"`{answer.kind}` comes with the code {answer.code}, not {code}"
        history.check(rules.ERROR_CODES, answer.code == code, message, when.fact)


def judge_refusal(history: History, execution: Execution, owed: Kind) -> None:
    """A call to an unknown tool, or with invalid arguments."""
    call, (rule, reason) = execution.first, _REFUSALS[owed]
    if execution.attempts:
        history.fail(rule, f"it runs, although {reason}", execution.attempts[0].start.fact)
    elif (answer := call.answer) is not None:
        also_fits = (call.contested and answer.kind is not None) or _over_budget(history, call)
        also_fits = also_fits or history.was_shed(call)
        message = f"{told(answer)}, although {reason}"
        if history.check(rule, answer.kind == owed or also_fits, message, call.end.fact):
            _counts_truly(history, execution, call, answer, made=0)


def judge_envelopes(history: History, execution: Execution) -> None:
    """For an execution whose attempts were all legal."""
    shared: list[tuple[Call, Answered]] = []
    for call in execution.calls:
        answer = call.answer
        if answer is None or not history.undisturbed(execution, call.end):
            continue
        made = [attempt for attempt in execution.attempts if attempt.start < call.end]
        if _over_budget(history, call, charged=bool(made)):
            history.check(rules.BUDGET_YIELDS, True, "", call.end.fact)
        elif history.was_shed(call) and (not made or call is not execution.first):
            continue
        elif not made:
            _judge_unattempted(history, execution, call, answer)
        elif _judge_attempted(history, execution, call, answer, made):
            shared.append((call, answer))
    if len(shared) > 1:
        outcomes = {(answer.kind, canonical(answer.result)) for _, answer in shared}
        when = max(call.end for call, _ in shared)
        history.check(
            rules.KEY_COLLAPSES, len(outcomes) == 1, "one key, different outcomes", when.fact
        )


def _over_budget(history: History, call: Call, charged: bool = False) -> bool:
    exceeded = call.answer is not None and call.answer.kind == Kind.BUDGET_EXCEEDED
    return exceeded and history.budget_may_be_spent(call.end, charged)


def _judge_unattempted(
    history: History, execution: Execution, call: Call, answer: Answered
) -> None:
    fix, follows_twin = "", history.families[call.family][0] is not execution
    if answer.kind == Kind.BUDGET_EXCEEDED:
        rule, reason = rules.BUDGET_YIELDS, "some of the budget is left"
    elif call.contested or execution.previous is not None:
        return  # it may be answered from what its key remembers, which is judged with the keys
    elif answer.kind == Kind.SCHEMA and _may_refuse_arguments(history, call):
        return
    elif answer.kind in _REFUSALS:
        rule, reason = _REFUSALS[answer.kind][0], "its tool exists and its arguments are valid"
        fix = _ADMIT_VALID_CALLS
    elif answer.kind == Kind.TIMEOUT and answer.at > call.start.at:
        rule, reason = rules.TIMEOUT_ENFORCED, "it was only queued"
    elif follows_twin and (answer.kind is None or (answer.kind in _CODES and answer.attempts)):
        rule, reason = rules.KEY_IS_CALLERS, "it never ran, and shares no key with its twin"
    else:
        rule, reason = rules.ENVELOPE_TRUTHFUL, "its handler never ran"
        fix = "Answer a valid call only from an attempt of its own, or from its key."
        if answer.kind is not None:
            reason += "; if it was turned away on purpose, declare the feature `sheds-load`"
    # An error that was remembered under a key made from the arguments would look the same.
    unless = (rules.KEY_IS_CALLERS,) if follows_twin and rule is rules.ENVELOPE_TRUTHFUL else ()
    message = f"{told(answer)}, although {reason}"
    history.fail(rule, message, call.end.fact, execution.shared, unless, fix)


def _may_refuse_arguments(history: History, call: Call) -> bool:
    tool = next(tool for tool in history.setup.tools if tool.name == call.request.tool)
    declared = tool.schema.get("properties")
    known = isinstance(declared, dict) and call.request.arguments.keys() <= declared.keys()
    return "derived-schemas" in history.features and not known


def _judge_attempted(
    history: History, execution: Execution, call: Call, answer: Answered, made: list[Attempt]
) -> bool:
    last = made[-1]
    if call is execution.first:
        history.check(rules.SCHEMA_BEFORE_HANDLER, True, "", call.end.fact)
    retry_was_due = len(made) < history.setup.max_attempts and (
        last.outcomes(call.end) & retryable(last)
    )
    if retry_was_due and history.may_shed(answer):
        return _counts_truly(history, execution, call, answer, len(made))
    return (
        _names_the_outcome(history, execution, call, answer, last)
        and _stops_rightly(history, execution, call, answer, made)
        and _counts_truly(history, execution, call, answer, len(made))
        and _is_on_time(history, execution, call, last)
    )


def _names_the_outcome(
    history: History, execution: Execution, call: Call, answer: Answered, last: Attempt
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
        return history.fail(rule, message, call.end.fact, execution.shared)
    if timed_out:
        history.check(rules.TIMEOUT_ENFORCED, True, "", call.end.fact, execution.shared)
    truthful = answer.kind is not None or last.returned(answer.result)
    message = f"{told(answer)} that its last attempt did not return"
    fix = "Put the value that the handler returned into the envelope, unchanged."
    return history.check(
        rules.ENVELOPE_TRUTHFUL, truthful, message, call.end.fact, execution.shared, fix=fix
    )


def _stops_rightly(
    history: History, execution: Execution, call: Call, answer: Answered, made: list[Attempt]
) -> bool:
    last, limit = made[-1], history.setup.max_attempts
    outcomes = last.outcomes(call.end)
    if not outcomes & retryable(last):
        return history.check(
            rule_against_retry(outcomes)[0], True, "", call.end.fact, execution.shared
        )
    if len(made) >= limit:
        return history.check(rules.ATTEMPTS_BOUNDED, True, "", call.end.fact, execution.shared)
    # A dispatcher need not begin a back-off that its deadline would cut short.
    excused = history.setup.deadline_ms is not None or history.budget_may_be_spent(call.end, True)
    if excused or not outcomes <= retryable(last):
        return True
    timed_out = answer.kind == Kind.TIMEOUT
    rule = rules.IDEMPOTENT_TIMEOUT_RETRIES if timed_out else rules.TRANSIENT_RETRIES
    message = f"{told(answer)} after {len(made)} of its {limit} attempts"
    return history.fail(rule, message, call.end.fact, execution.shared)


def _counts_truly(
    history: History, execution: Execution, call: Call, answer: Answered, made: int
) -> bool:
    # Any caller of a shared execution may be the one that reports its attempts.
    others = [other.answer for other in execution.calls if other is not call]
    borrowed = answer.attempts == 0 and any(o is None or o.attempts for o in others)
    message = f"call #{answer.call} reports {answer.attempts} attempts, and there were {made}"
    holds = answer.attempts in (made, None) or borrowed
    unless = (rules.KEY_COLLAPSES,) if others else ()  # each may be counting a run of its own
    return history.check(rules.ENVELOPE_TRUTHFUL, holds, message, call.end.fact, unless=unless)


def _is_on_time(history: History, execution: Execution, call: Call, last: Attempt) -> bool:
    final = len(execution.attempts) >= history.setup.max_attempts or not last.tool.idempotent
    if last.tool.manner is Manner.COOPERATIVE or not last.overran or not final:
        return True
    late = call.end.at - max(last.due, call.start.at)
    message = f"call #{call.request.call} is answered {late} ms after its timeout"
    unless = (rules.TIMEOUT_ENFORCED,)
    on_time = late <= history.grace_ms
    return history.check(
        rules.STUBBORN_HANDLER, on_time, message, call.end.fact, execution.shared, unless
    )
