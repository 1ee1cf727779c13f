"""What must be done with the open batch by the next model request, or by the end of the run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from harness_spec._judges.agent.calls import Batch, Record
from harness_spec._judges.agent.conversation import Conversation, during
from harness_spec._judges.agent.history import Entry
from harness_spec._judges.blame import Checker
from harness_spec._rule import Rule
from harness_spec.agent import _rules as rules
from harness_spec.agent._decisions import Standing
from harness_spec.agent._reading import SUCCESSES
from harness_spec.agent._trace import Limits, Outcome, RunEnded, Start, receipt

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


def expect(state: Conversation, checker: Checker, *expected: Expectation) -> bool:
    """Check these, up to the first that is not met."""
    for each in expected:
        rule, within = each.rule, during(each.within)
        # A result that is missing or misplaced may also show as a call that is owed one.
        unless = [rules.ONE_RESULT_PER_CALL] if within and rule is rules.ALLOWED_CALL_RUNS else []
        if rule is rules.ALLOWED_CALL_RUNS and not within and (narrower := _narrower(state)):
            rule, unless = narrower, [rules.ALLOWED_CALL_RUNS]
        elif state.batch is not None and state.batch.streamed:
            unless.append(rules.STREAM_ASSEMBLES)  # a call that was garbled seems to be lost
        if not checker.check(rule, each.met, each.message, within=within, unless=unless):
            return False
    return True


def _narrower(state: Conversation) -> Rule | None:
    """The rule which says that, in this situation too, calls must work as they always do."""
    if state.lost or any(other.lost for other in state.others):
        return rules.LOST_TOOL_ANSWERED
    if state.batch is not None and state.batch.streamed:
        return rules.STREAM_ASSEMBLES
    return rules.CONVERSATIONS_ISOLATED if state.others else None


def by_next_request(
    state: Conversation, entries: Sequence[Entry], now_ms: int
) -> list[Expectation]:
    batch = state.batch
    if batch is None or batch.incomplete:
        return []
    if any(situation in _INTERRUPTIONS for situation in batch.situations):
        return _shared_ids(state, batch, entries, now_ms)
    expected = _twins(state, batch, now_ms)
    # After a failure or a bad call, it may not have been the limit that ended the run.
    stopped = batch.held and not batch.failed and rules.BAD_CALL_SURVIVED not in batch.situations
    for record in batch.records:
        told = _told(record, entries)
        if record.skipped:
            continue
        if record.standing_as_made(state.setup) is Standing.BAD:
            # An agent may leave a broken call out of the history, and say so in plain words.
            expected.append(Expectation(rules.BAD_CALL_SURVIVED, True, ""))
        elif _is_allowed(state, record):
            if stopped and "resume" in state.features:
                message = f"after the resume the model is told nothing of {record.name}"
                expected.append(
                    Expectation(rules.LIMIT_RESUMES, bool(told), message, batch.situations)
                )
            expected += _run_and_result(state, record, told, now_ms)
    return expected


def _undisturbed(state: Conversation, batch: Batch, now_ms: int) -> bool:
    troubled = batch.failed or batch.reopened or _overdue(state, batch, now_ms)
    return not troubled and state.batch_fits() and all(_is_allowed(state, r) for r in batch.records)


def _shared_ids(
    state: Conversation, batch: Batch, entries: Sequence[Entry], now_ms: int
) -> list[Expectation]:
    """If one of two calls under an id ran, the model must hear of both."""
    sharing = [record for record in batch.records if record.shares_id]
    if {*batch.situations} != {rules.DUPLICATE_ID_RUNS_ONCE} or not any(
        r.attempts for r in sharing
    ):
        return []
    if not _undisturbed(state, batch, now_ms):
        return []
    expected = []
    for record in sharing:
        told = _told(record, entries)
        ran = bool(record.attempts) and record.attempts[-1].outcome is Outcome.OK
        met = any(receipt(record.ref) in text for text in told) if ran else bool(told)
        message = f"{record.name} shares its id with another call, and gets no result of its own"
        expected.append(Expectation(rules.SHARED_ID_BOTH_ANSWERED, met, message))
    return expected


def _twins(state: Conversation, batch: Batch, now_ms: int) -> list[Expectation]:
    """Equal calls under different ids are different calls. Their attempts can only be counted."""
    asked = Counter(record.ref for record in batch.records)
    if max(asked.values()) < 2 or batch.situations or not _undisturbed(state, batch, now_ms):
        return []
    expected = []
    for ref, times in asked.items():
        twins = [record for record in batch.records if record.ref == ref]
        ran = sum(len(record.attempts) for record in twins)
        message = f"{twins[0].name} was called under {times} ids, and ran fewer times"
        expected += [Expectation(rules.ALLOWED_CALL_RUNS, ran >= times, message)] * (times > 1)
    return expected


def _told(record: Record, entries: Sequence[Entry]) -> Sequence[str]:
    tools = (record.call.tool, record.tool.name if record.tool else "")
    mine = [e for e in entries if e.ref == record.ref and e.call.tool in tools]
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
        if excused or record.may_have_expired or not state.batch_fits():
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
    cut = last.outcome is not Outcome.OK  # a cap of the agent's own may keep any part of a long one
    if cut or record.hook_crashed or last.run != state.run or _overdue(state, batch, now_ms):
        return []
    met = any(receipt(record.ref) in text for text in told)
    return [
        Expectation(rule, met, f"{record.name} succeeded, but the model is not told so", within)
    ]


def by_end_of_run(state: Conversation, fact: RunEnded) -> list[Expectation]:
    """A run that ends with a batch open needs a reason."""
    batch = state.batch
    ended = f"the run ended ({fact.error})" if fact.error else "the run ended"
    if state.by is Start.PROMPT and not (state.asked or state.cancelled):
        first = state.run == 1 and state.others
        if first or (state.lost and state.limits == Limits() and not state.limit_reached()):
            return [Expectation(rules.ALLOWED_CALL_RUNS, False, f"{ended} with no model request")]
    if (
        batch is None
        or batch.incomplete
        or batch.failed
        or not state.batch_fits()
        or _overdue(state, batch, fact.at_ms)
    ):
        return []
    if any(s in _INTERRUPTIONS for s in batch.situations) or any(r.skipped for r in batch.records):
        return []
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
