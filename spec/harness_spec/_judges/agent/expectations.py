"""What must be done with the open batch by the next model request, or by the end of the run."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness_spec._judges.agent.calls import SUCCESSES, Batch, Record
from harness_spec._judges.agent.conversation import Conversation
from harness_spec._judges.agent.history import Entry
from harness_spec._rule import Rule
from harness_spec.agent import _rules as rules
from harness_spec.agent._decisions import Standing
from harness_spec.agent._trace import Outcome, RunEnded, receipt

# After these the agent may give up on calls that are fine in themselves.
_INTERRUPTIONS = (
    rules.CANCEL_STOPS_TOOLS,
    rules.RESTART_NEVER_RERUNS,
    rules.DUPLICATE_ID_RUNS_ONCE,
)


@dataclass(frozen=True, slots=True)
class Expectation:
    rule: Rule
    met: bool
    message: str
    within: Sequence[Rule] = ()


def by_next_request(
    state: Conversation, entries: Sequence[Entry], now_ms: int
) -> list[Expectation]:
    batch = state.batch
    if batch is None or any(situation in _INTERRUPTIONS for situation in batch.situations):
        return []
    expected = []
    for record in batch.records:
        told = _told(record, entries)
        if record.skipped:
            continue
        if record.standing_as_made(state.setup) is Standing.BAD:
            # An agent may leave a broken call out of the history, and say so in plain words.
            expected.append(Expectation(rules.BAD_CALL_SURVIVED, True, ""))
        elif _is_allowed(state, record):
            if batch.held and not batch.failed and "resume" in state.features:
                message = f"after the resume the model is told nothing of {record.name}"
                expected.append(
                    Expectation(rules.LIMIT_RESUMES, bool(told), message, batch.situations)
                )
            expected += _run_and_result(state, record, told, now_ms)
    return expected


def _told(record: Record, entries: Sequence[Entry]) -> Sequence[str]:
    mine = [e for e in entries if e.ref == record.ref and e.call.tool == record.call.tool]
    return mine[-1].results if mine else ()


def _is_allowed(state: Conversation, record: Record) -> bool:
    standings = {record.standing(state.setup), record.standing_as_made(state.setup)}
    return bool(record.ref) and standings == {Standing.ALLOWED}


def _overdue(state: Conversation, batch: Batch, now_ms: int) -> bool:
    attempts = (attempt for record in batch.records for attempt in record.attempts)
    return any(attempt.overdue(now_ms, state.setup.timeout_ms) for attempt in attempts)


def _run_and_result(
    state: Conversation, record: Record, told: Sequence[str], now_ms: int
) -> list[Expectation]:
    batch = record.batch
    rule = rules.REUSED_ID_STILL_RUNS if record.reuses_id else rules.ALLOWED_CALL_RUNS
    within = [s for s in batch.situations if not record.reuses_id or s is not rule]
    excused = batch.failed or batch.reopened or _overdue(state, batch, now_ms)
    if not record.attempts:
        if excused or not state.batch_fits():
            return []
        return [
            Expectation(
                rule, False, f"the model is asked again, but {record.name} never ran", within
            )
        ]
    last = record.attempts[-1]
    if last.outcome not in SUCCESSES:
        message = f"the model is asked again before {record.name} has finished"
        return [] if excused else [Expectation(rule, False, message, within)]
    cut = last.outcome is Outcome.LONG  # a cap of the agent's own may keep any part of it
    if cut or record.hook_crashed or last.run != state.run or _overdue(state, batch, now_ms):
        return []
    met = any(receipt(record.ref) in text for text in told)
    return [
        Expectation(rule, met, f"{record.name} succeeded, but the model is not told so", within)
    ]


def by_end_of_run(state: Conversation, fact: RunEnded) -> list[Expectation]:
    """A run that ends with a batch open needs a reason."""
    batch = state.batch
    if (
        batch is None
        or batch.failed
        or not state.batch_fits()
        or _overdue(state, batch, fact.at_ms)
    ):
        return []
    if any(s in _INTERRUPTIONS for s in batch.situations) or any(r.skipped for r in batch.records):
        return []
    ended = f"the run ended ({fact.error})" if fact.error else "the run ended"
    bad = [r for r in batch.records if r.standing_as_made(state.setup) is Standing.BAD]
    if bad:
        if state.problems > 1 or state.limit_reached() or state.reviews:
            return []
        others = [s for s in batch.situations if s is not rules.BAD_CALL_SURVIVED]
        return [Expectation(rules.BAD_CALL_SURVIVED, False, f"{ended} at a bad call", others)]
    if state.problems or not all(_is_allowed(state, record) for record in batch.records):
        return []
    waiting = [record for record in batch.records if not record.attempts]
    if state.limit_reached() and (batch.held or not waiting):
        return []
    message = f"{ended} before the model had the result of {(waiting or batch.records)[0].name}"
    resumed = [rules.LIMIT_RESUMES] if batch.held and "resume" in state.features else []
    return [Expectation(rules.ALLOWED_CALL_RUNS, False, message, [*resumed, *batch.situations])]
