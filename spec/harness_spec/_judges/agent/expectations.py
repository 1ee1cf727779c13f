"""What an agent owes for the open batch, by its next model request or by the end of its run."""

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
_UPSETS = (rules.CANCEL_STOPS_TOOLS, rules.RESTART_NEVER_RERUNS, rules.DUPLICATE_ID_RUNS_ONCE)


@dataclass(frozen=True, slots=True)
class Debt:
    rule: Rule
    paid: bool
    message: str
    within: Sequence[Rule] = ()


def by_next_request(talk: Conversation, entries: Sequence[Entry], now_ms: int) -> list[Debt]:
    batch = talk.batch
    if batch is None or any(situation in _UPSETS for situation in batch.situations):
        return []
    debts = []
    for record in batch.records:
        told = _told(record, entries)
        if record.spoiled:
            continue
        if record.standing_as_made(talk.setup) is Standing.BAD:
            # An agent may leave a broken call out of the history, and say so in plain words.
            debts.append(Debt(rules.BAD_CALL_SURVIVED, True, ""))
        elif _is_allowed(talk, record):
            if batch.held and not batch.failed and "resume" in talk.features:
                message = f"after the resume the model is told nothing of {record.name}"
                debts.append(Debt(rules.LIMIT_RESUMES, bool(told), message, batch.situations))
            debts += _run_and_result(talk, record, told, now_ms)
    return debts


def _told(record: Record, entries: Sequence[Entry]) -> Sequence[str]:
    mine = [e for e in entries if e.ref == record.ref and e.call.tool == record.call.tool]
    return mine[-1].results if mine else ()


def _is_allowed(talk: Conversation, record: Record) -> bool:
    standings = {record.standing(talk.setup), record.standing_as_made(talk.setup)}
    return bool(record.ref) and standings == {Standing.ALLOWED}


def _overdue(talk: Conversation, batch: Batch, now_ms: int) -> bool:
    attempts = (attempt for record in batch.records for attempt in record.attempts)
    return any(attempt.overdue(now_ms, talk.setup.timeout_ms) for attempt in attempts)


def _run_and_result(
    talk: Conversation, record: Record, told: Sequence[str], now_ms: int
) -> list[Debt]:
    batch = record.batch
    rule = rules.REUSED_ID_STILL_RUNS if record.reuses_id else rules.ALLOWED_CALL_RUNS
    within = [s for s in batch.situations if not record.reuses_id or s is not rule]
    excused = batch.failed or batch.reopened or _overdue(talk, batch, now_ms)
    if not record.attempts:
        if excused or not talk.batch_fits():
            return []
        return [Debt(rule, False, f"the model is asked again, but {record.name} never ran", within)]
    last = record.attempts[-1]
    if last.outcome not in SUCCESSES:
        message = f"the model is asked again before {record.name} has finished"
        return [] if excused else [Debt(rule, False, message, within)]
    cut = last.outcome is Outcome.LONG  # a cap of the agent's own may keep any part of it
    if cut or record.hook_crashed or last.run != talk.run or _overdue(talk, batch, now_ms):
        return []
    paid = any(receipt(record.ref) in text for text in told)
    return [Debt(rule, paid, f"{record.name} succeeded, but the model is not told so", within)]


def by_end_of_run(talk: Conversation, fact: RunEnded) -> list[Debt]:
    """A run that ends with a batch open needs a reason."""
    batch = talk.batch
    if batch is None or batch.failed or not talk.batch_fits() or _overdue(talk, batch, fact.at_ms):
        return []
    if any(s in _UPSETS for s in batch.situations) or any(r.spoiled for r in batch.records):
        return []
    ended = f"the run ended ({fact.error})" if fact.error else "the run ended"
    bad = [r for r in batch.records if r.standing_as_made(talk.setup) is Standing.BAD]
    if bad:
        if talk.mishaps > 1 or talk.limit_reached() or talk.reviews:
            return []
        others = [s for s in batch.situations if s is not rules.BAD_CALL_SURVIVED]
        return [Debt(rules.BAD_CALL_SURVIVED, False, f"{ended} at a bad call", others)]
    if talk.mishaps or not all(_is_allowed(talk, record) for record in batch.records):
        return []
    waiting = [record for record in batch.records if not record.attempts]
    if talk.limit_reached() and (batch.held or not waiting):
        return []
    message = f"{ended} before the model had the result of {(waiting or batch.records)[0].name}"
    resumed = [rules.LIMIT_RESUMES] if batch.held and "resume" in talk.features else []
    return [Debt(rules.ALLOWED_CALL_RUNS, False, message, [*resumed, *batch.situations])]
