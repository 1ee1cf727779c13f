"""The checks made when the model is asked: on the history that it is shown, and on the limits."""

from collections.abc import Sequence

from harness_spec._judges.agent import history
from harness_spec._judges.agent.conversation import Conversation, during
from harness_spec._judges.agent.history import Entry, Mismatch
from harness_spec._judges.blame import Checker
from harness_spec.agent import _rules as rules
from harness_spec.agent._decisions import fits
from harness_spec.agent._trace import FILLER, Message, ModelAsked, Outcome, receipt

PATIENCE = 50  # model requests after a limit on tool calls has been reached


def check_history(state: Conversation, checker: Checker, fact: ModelAsked) -> list[Entry]:
    seen = history.read(fact.shown)
    if _check_isolation(state, checker, seen.entries):
        _check_pairs(state, checker, seen.entries, seen.mismatches)
    if seen.entries and any(isinstance(item, Message) for item in fact.shown):
        message = f"the model is shown {seen.interrupted}"
        checker.check(rules.RESULTS_FOLLOW_CALLS, not seen.interrupted, message)
    for entry in seen.entries:
        _check_cap(state, checker, entry)
        if not (seen.mismatches or state.overlapped):
            _check_survival(state, checker, entry, fact.at_ms)
    return seen.entries


def _check_isolation(state: Conversation, checker: Checker, entries: Sequence[Entry]) -> bool:
    if not any(other.records for other in state.others) or state.cut_short:
        return True
    if any(not record.ref for record in state.records):  # it may be shown mended, with a ref
        return True
    unknown = [entry for entry in entries if entry.ref not in state.by_ref]
    # By its tool too: our own call to a sub-agent has no record, and may share a ref.
    theirs = {f"{r.call.tool} #{ref}" for other in state.others for ref, r in other.by_ref.items()}
    foreign = [entry.name for entry in unknown if entry.name in theirs]
    message = f"the model is shown {', '.join(foreign[:3])} of another conversation"
    return checker.check(rules.CONVERSATIONS_ISOLATED, not foreign, message)


def _check_pairs(
    state: Conversation, checker: Checker, entries: Sequence[Entry], mismatches: Sequence[Mismatch]
) -> None:
    for mismatch in mismatches:
        same_id, message = (
            state.by_id.get(mismatch.id, []),
            f"the model is shown {mismatch.message}",
        )
        within = [s for record in same_id for s in record.batch.situations]
        if any(record.batch.held for record in same_id) and "resume" in state.features:
            within.insert(0, rules.LIMIT_RESUMES)
        answered = any(entry.results for entry in entries if entry.call.id == mismatch.id)
        if answered and any(record.shares_id for record in same_id):
            # Whether one result for the id will do is up to the provider.
            unless = [rules.ONE_RESULT_PER_CALL]
            checker.fail(rules.SHARED_ID_BOTH_ANSWERED, message, unless=unless)
        else:
            checker.fail(rules.ONE_RESULT_PER_CALL, message, within=during(within))
    if entries and not mismatches:
        checker.check(rules.ONE_RESULT_PER_CALL, True)


def _check_cap(state: Conversation, checker: Checker, entry: Entry) -> None:
    cap, record = state.setup.output_cap, state.by_ref.get(entry.ref)
    if cap is not None and record and any(a.outcome is Outcome.LONG for a in record.attempts):
        size = max((text.count(FILLER) for text in entry.results), default=0)
        message = f"the model sees {size} characters of {record.name}; the cap is {cap}"
        checker.check(rules.OUTPUT_CAPPED, fits(size, cap), message)


def _check_survival(state: Conversation, checker: Checker, entry: Entry, now_ms: int) -> None:
    record = state.by_ref.get(entry.ref)
    if record is None or record.shown or record.repeats_ref:
        return
    record.shown, batch = True, record.batch
    if record.skipped or record.hook_crashed or not record.attempts:
        return
    last = record.attempts[-1]
    arrived = last.outcome is Outcome.OK and last.heard
    # With nothing in between, the result is due under `agent.allowed-call-runs`.
    disturbed = batch.failed or batch.situations or last.run != state.run
    if arrived and disturbed and not last.overdue(now_ms, state.setup.timeout_ms):
        kept = any(receipt(record.ref) in text for text in entry.results)
        message = f"{record.name} had succeeded, but the model is told {entry.results[0]!r:.80}"
        checker.check(rules.RESULTS_SURVIVE, kept, message)


def check_limits(state: Conversation, checker: Checker) -> None:
    used, limit = state.used, state.limits.model_requests
    if not fits(used.replies + 1, limit):
        message = f"model request {used.replies + 1}, under a limit of {limit}"
        looping = [rules.REFUSAL_LOOP_ENDS] if state.only_refusals() else []
        fix = "Count every model request, and keep the count with the conversation's saved state."
        checker.fail(
            rules.LIMITS_HOLD, message, within=during([*looping, *used.situations]), fix=fix
        )
    if limit is None and used.replies_when_spent >= PATIENCE:
        message = f"the model is asked over {PATIENCE} times after the last call that may run"
        checker.fail(rules.SPENT_LIMIT_ENDS, message)
