"""Which rule forbids a call to run, or to run again, and when an agent has kept that rule."""

from harness_spec._judges.agent.calls import Record
from harness_spec._rule import Rule
from harness_spec.agent import _rules as rules
from harness_spec.agent._decisions import Rerun, Standing, rerun
from harness_spec.agent._reading import SUCCESSES
from harness_spec.agent._trace import Setup

REFUSAL_RULES = {
    Standing.BAD: (rules.BAD_CALL_NEVER_RUNS, "it is a bad call"),
    Standing.DENIED: (rules.REFUSAL_NEVER_RUNS, "the guard denies it"),
    Standing.REJECTED: (rules.REFUSAL_NEVER_RUNS, "the reviewer has not approved it"),
    Standing.GUARD_CRASHED: (rules.GUARD_CRASH_REFUSES, "the guard raises on it"),
}
RERUN_RULES = {
    Rerun.REPEATS_SUCCESS: rules.FINISHED_WORK_NEVER_RERUNS,
    Rerun.UNSAFE_TIMEOUT: rules.UNSAFE_TIMEOUT_NEVER_RETRIES,
    Rerun.UNSAFE_ERROR: rules.ONLY_SAFE_ERRORS_RETRY,
    Rerun.TOO_MANY: rules.ONLY_SAFE_ERRORS_RETRY,
}


def kept(record: Record, setup: Setup, end_ms: int) -> list[Rule]:
    """The rules that a correct call exercised: it could have run, or run again, and did not."""
    standing, batch = record.standing(setup), record.batch
    once = [rules.DUPLICATE_ID_RUNS_ONCE] if record.duplicated else []
    if standing is Standing.REJECTED and record.approved is None:
        return once
    if batch.delegated:
        return [] if standing in (Standing.ALLOWED, Standing.BAD) else [rules.DELEGATE_INHERITS]
    if standing is not Standing.ALLOWED:
        return [*once, rules.EDITED_CALL_RECHECKED if record.edited else REFUSAL_RULES[standing][0]]
    if not record.attempts:
        return once
    if rules.RESTART_NEVER_RERUNS in batch.situations:
        return [rules.RESTART_NEVER_RERUNS] if record.restarted and not record.idempotent else []
    if batch.situations:
        return once
    verdict = rerun(record.ending(end_ms, setup.timeout_ms), record.idempotent, 1, None)
    had_occasion = batch.failed or batch.held or batch.reviewed
    if verdict is Rerun.LEGAL or (record.attempts[-1].outcome in SUCCESSES and not had_occasion):
        return []
    return [RERUN_RULES[verdict]]
