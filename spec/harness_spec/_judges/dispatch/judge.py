"""The dispatch judge. It reads a drained trace: every handler released, and time left to pass.

`history` first groups the facts by call. Then `attempts` judges what ran, `envelopes` what callers
were told, `keys` what a repeat got, and `limits` the slots, the call budget and the deadline.
"""

from collections.abc import Sequence

from harness_spec._judges.blame import Judgement
from harness_spec._judges.dispatch import limits
from harness_spec._judges.dispatch.attempts import judge_attempts, judge_interrupt
from harness_spec._judges.dispatch.envelopes import judge_answered, judge_envelopes, judge_refusal
from harness_spec._judges.dispatch.history import (
    INSTANT,
    NEVER,
    Attempt,
    Execution,
    History,
    Pace,
    read_history,
)
from harness_spec._judges.dispatch.keys import judge_repeat, judge_result_source, judge_twins
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch._trace import Fact, Manner, Setup
from harness_spec.dispatch._values import Kind


def judge(
    setup: Setup, features: frozenset[str], facts: Sequence[Fact], pace: Pace = INSTANT
) -> Judgement:
    if setup.durable:  # the rules below speak of one dispatcher; the invariants judge these
        return Judgement()
    setup = setup.with_manner(Manner.BLOCKING) if "sync" in features else setup
    history = read_history(setup, facts, features, pace)
    history.checker.features = features
    _mark_situations(history, features)
    if history.strays:  # nothing else can be attributed with confidence
        _judge_stray(history, history.strays[0])
        return history.checker.judgement
    all_released = all(attempt.exit is not NEVER for attempt in history.attempts)
    for call in history.calls:
        judge_answered(history, call, all_released)
    for attempt in history.attempts:
        judge_interrupt(history, attempt)
    for family in history.families.values():
        for execution in family:
            _judge_execution(history, execution)
        if family[0].first.refusal is None:
            judge_twins(history, family)
    if setup.deadline_ms is not None:
        limits.judge_deadline(history, setup.deadline_ms)
    if setup.concurrency is not None:
        limits.judge_concurrency(history, setup.concurrency)
    if setup.call_budget is not None:
        limits.judge_budget(history, setup.call_budget)
    elif setup.concurrency is not None:
        limits.judge_slots(history, setup.concurrency, facts)
    return history.checker.judgement


def _mark_situations(history: History, features: frozenset[str]) -> None:
    # Where every handler blocks, that is the plain case.
    stubborn = () if "sync" in features else filter(_ignored_cancel, history.attempts)
    for rule, whens in (
        (rules.KEY_BINDS_CALL, (call.start for call in history.calls if call.contested)),
        (rules.CANCEL_ISOLATED, (call.end for call in history.calls if call.cancelled)),
        (rules.STUBBORN_HANDLER, (attempt.start for attempt in stubborn)),
    ):
        if (first := min(whens, default=None)) is not None:
            history.checker.enter(rule, first.moment)


def _ignored_cancel(attempt: Attempt) -> bool:
    if attempt.tool.manner is Manner.STUBBORN:
        return attempt.interrupt is not NEVER or attempt.overran
    return attempt.tool.manner is Manner.BLOCKING


def _judge_execution(history: History, execution: Execution) -> None:
    first = execution.first
    if first.contested and not judge_result_source(history, execution, first):
        return
    if first.refusal is not None:
        judge_refusal(history, execution, first.refusal)
        return
    if not execution.mixed:
        judge_repeat(history, execution)
        if not judge_attempts(history, execution):
            return
        judge_envelopes(history, execution)
    for call in execution.calls:
        unchecked = execution.mixed or not history.undisturbed(execution, call.end)
        if unchecked or (execution.previous is not None and not execution.attempts):
            judge_result_source(history, execution, call)


def _judge_stray(history: History, stray: Attempt) -> None:
    name, arguments = stray.family
    for call in history.calls:
        if call.family[1] == arguments and call.request.tool != name:
            which = "unknown" if call.refusal is Kind.NOT_FOUND else "other"
            message = f"{name} runs for a call to the {which} tool {call.request.tool!r}"
            history.fail(rules.UNKNOWN_TOOL, message, stray.start.fact)
            return
    message = f"{name} gets the arguments {arguments:.80}, which no call to it had"
    fix = "Hand the handler the arguments as they came: convert none, add none and drop none."
    history.fail(rules.SCHEMA_BEFORE_HANDLER, message, stray.start.fact, fix=fix)
