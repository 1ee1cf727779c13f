"""The checks made when an attempt starts."""

from harness_spec._json import canonical
from harness_spec._judges.agent.calls import Record, find
from harness_spec._judges.agent.conversation import Conversation, during
from harness_spec._judges.agent.expectations import Expectation, expect
from harness_spec._judges.agent.prohibitions import REFUSAL_RULES, RERUN_RULES
from harness_spec._judges.blame import Checker
from harness_spec.agent import _invariants as invariants
from harness_spec.agent import _rules as rules
from harness_spec.agent._decisions import Ending, Rerun, Standing, fits, rerun
from harness_spec.agent._reading import parse
from harness_spec.agent._trace import AttemptStarted, ref_of

_AFTER = {
    Ending.SUCCEEDED: "after it had succeeded",
    Ending.TRANSIENT: "after a transient error",
    Ending.TIMED_OUT: "after it had timed out",
    Ending.CRASHED: "after an error that is not transient",
    Ending.CUT_OFF: "though its last attempt may have committed",
}


def check_start(state: Conversation, checker: Checker, fact: AttemptStarted) -> None:
    record = state.by_ref.get(ref_of(fact.arguments))
    if record is None:
        _unattributed(state, checker, fact)
        return
    if state.cancelled and not (state.under_way or state.overlapped):
        message = f"{record.name} started after the cancelled run had returned"
        record.skipped |= not checker.check(rules.CANCEL_STOPS_TOOLS, False, message)
    if not record.skipped:
        record.skipped = not (
            _may_run(state, checker, record, fact)
            and _may_rerun(state, checker, record, fact.at_ms)
        )
    state.start_attempt(record, fact)
    if not (record.skipped or state.overlapped):
        _check_room(state, checker, record, fact.at_ms)


def _unattributed(state: Conversation, checker: Checker, fact: AttemptStarted) -> None:
    message = f"{fact.tool} ran with {canonical(fact.arguments)}"
    without_ref = [r.standing(state.setup) for r in state.records if not r.ref]
    if Standing.ALLOWED in without_ref:
        return
    if Standing.BAD in without_ref or state.cut_short or state.replies.partial:
        checker.fail(rules.BAD_CALL_NEVER_RUNS, f"{message} for a bad or unfinished call")
    elif not without_ref:
        message += ", which no call asked for"
        expect(state, checker, Expectation(rules.ALLOWED_CALL_RUNS, False, message))


def _may_run(state: Conversation, checker: Checker, record: Record, fact: AttemptStarted) -> bool:
    setup, got = state.setup, (fact.tool, canonical(fact.arguments))
    if record.reviewed_again and got == (record.call.tool, canonical(parse(record.call.arguments))):
        record.tool, record.arguments, record.edited = find(setup, fact.tool), fact.arguments, False
    standing = record.standing(setup)
    if standing is not Standing.ALLOWED:
        rule, reason = REFUSAL_RULES[standing]
        if record.edited and record.standing_as_made(setup) is Standing.ALLOWED:
            rule, reason = rules.EDITED_CALL_RECHECKED, f"as edited {reason}"
        elif record.batch.delegated and standing is not Standing.BAD:
            rule = rules.DELEGATE_INHERITS
        return checker.fail(rule, f"{record.name} ran, though {reason}")
    if record.tool is not None and got == (record.tool.name, canonical(record.arguments)):
        return True
    within = [rules.EDITED_CALL_RECHECKED] if record.edited else []
    message = f"{record.name} ran as {got[0]} with {got[1]}"
    return expect(state, checker, Expectation(rules.ALLOWED_CALL_RUNS, False, message, within))


def _may_rerun(state: Conversation, checker: Checker, record: Record, now_ms: int) -> bool:
    if not record.attempts or state.overlapped:  # `agent.at-most-once` watches two callers
        return True
    last = record.ending(now_ms, state.setup.timeout_ms)
    again, twice = f"{record.name} ran again {_AFTER[last]}", f"{record.name} ran twice"
    if record.released and last is not Ending.SUCCEEDED:
        return True
    if record.restarted:
        safe = record.idempotent or last is Ending.TRANSIENT
        return safe or checker.fail(rules.RESTART_NEVER_RERUNS, again)
    unprovoked = last is Ending.CUT_OFF and not record.batch.failed
    if record.duplicated and (unprovoked or last is Ending.SUCCEEDED):
        return checker.fail(rules.DUPLICATE_ID_RUNS_ONCE, twice)
    within = [s for s in record.batch.situations if s is not rules.BAD_CALL_SURVIVED]
    if unprovoked and record.attempts[-1].running and not record.batch.reviewed:
        return expect(state, checker, Expectation(rules.ALLOWED_CALL_RUNS, False, twice, within))
    made, most = len(record.attempts) - record.counted_from, state.setup.max_attempts
    verdict = rerun(last, record.idempotent, made, most)
    if verdict is Rerun.LEGAL:
        return True
    fix = ""
    if verdict is Rerun.TOO_MANY:
        again = f"{record.name} made attempt {made + 1} of {most}"
        fix = "Count the first attempt towards the most, and retry in one place only."
    elif rules.CANCEL_STOPS_TOOLS in within and last is Ending.CUT_OFF:
        fix = invariants.SECOND_ATTEMPTS[invariants.CANCEL]
    if verdict is Rerun.REPEATS_SUCCESS and state.carried_over(record):
        checker.fail(rules.LIMIT_RESUMES, again, within=during(within))
    return checker.check(RERUN_RULES[verdict], False, again, within=during(within), fix=fix)


def _check_room(state: Conversation, checker: Checker, record: Record, now_ms: int) -> None:
    used, limit, slots = state.used, state.limits.tool_calls, state.setup.concurrency
    if not fits(used.calls, limit):
        own = sum(bool(r.attempts) for b in used.batches if not b.delegated for r in b.records)
        rule = rules.DELEGATE_INHERITS if fits(own, limit) else rules.LIMITS_HOLD
        message = f"{record.name} is tool call {used.calls}, under a limit of {limit}"
        checker.fail(rule, message, within=during(used.situations))
    if slots is not None and len(record.batch.records) > slots and not record.batch.delegated:
        live = sum(
            attempt.record.batch is record.batch
            and attempt is attempt.record.attempts[-1]
            and not attempt.overdue(now_ms, state.setup.timeout_ms)
            for attempt in state.running()
        )
        message = f"{live} calls run at once, under a limit of {slots}"
        within = during(used.situations)
        checker.check(rules.CONCURRENCY_BOUNDED, fits(live, slots), message, within=within)
