"""The dispatch judge. It reads a drained trace: every handler released, and time left to pass."""

from collections.abc import Sequence

from harness_spec._judges.blame import Judgement
from harness_spec._judges.dispatch.attempts import judge_attempts, judge_interrupt
from harness_spec._judges.dispatch.envelopes import judge_answered, judge_envelopes, judge_refusal
from harness_spec._judges.dispatch.history import NEVER, Attempt, Execution, read_history
from harness_spec._judges.dispatch.keys import judge_provenance, judge_repeat, judge_twins
from harness_spec._judges.dispatch.limits import (
    judge_budget,
    judge_concurrency,
    judge_deadline,
    judge_slots,
)
from harness_spec._judges.dispatch.monitor import Hearing
from harness_spec.dispatch import _rules as rules
from harness_spec.dispatch._trace import Fact, Manner, Setup
from harness_spec.dispatch._values import Kind


def judge(setup: Setup, features: frozenset[str], facts: Sequence[Fact]) -> Judgement:
    setup = setup.with_manner(Manner.BLOCKING) if "sync" in features else setup
    history = read_history(setup, facts)
    hearing = Hearing(history, features)
    if history.strays:  # nothing else can be attributed with confidence
        _judge_stray(hearing, history.strays[0])
        return hearing.judgement
    all_released = all(attempt.exit is not NEVER for attempt in history.attempts)
    for call in history.calls:
        judge_answered(hearing, call, all_released)
    for attempt in history.attempts:
        judge_interrupt(hearing, attempt)
    for family in history.families.values():
        for execution in family:
            _judge_execution(hearing, execution)
        if family[0].first.refusal is None:
            judge_twins(hearing, family)
    if setup.deadline_ms is not None:
        judge_deadline(hearing, setup.deadline_ms)
    if setup.concurrency is not None:
        judge_concurrency(hearing, setup.concurrency)
    if setup.call_budget is not None:
        judge_budget(hearing, setup.call_budget)
    elif setup.concurrency is not None:
        judge_slots(hearing, setup.concurrency, facts)
    return hearing.judgement


def _judge_execution(hearing: Hearing, execution: Execution) -> None:
    first = execution.first
    if first.contested and not judge_provenance(hearing, execution, first):
        return
    if first.refusal is not None:
        judge_refusal(hearing, execution, first.refusal)
        return
    if not execution.mixed:
        judge_repeat(hearing, execution)
        if not judge_attempts(hearing, execution):
            return
        judge_envelopes(hearing, execution)
    for call in execution.calls:
        unchecked = execution.mixed or not hearing.history.is_calm(execution, call.end)
        if unchecked or (execution.previous is not None and not execution.attempts):
            judge_provenance(hearing, execution, call)


def _judge_stray(hearing: Hearing, stray: Attempt) -> None:
    name, arguments = stray.family
    for call in hearing.history.calls:
        if call.refusal is Kind.NOT_FOUND and call.family[1] == arguments:
            message = f"{name} runs for a call to the unknown tool {call.request.tool!r}"
            hearing.check(rules.UNKNOWN_TOOL, False, stray.start, message)
            return
    message = f"{name} gets the arguments {arguments:.80}, which no call to it had"
    hearing.check(rules.SCHEMA_BEFORE_HANDLER, False, stray.start, message)
