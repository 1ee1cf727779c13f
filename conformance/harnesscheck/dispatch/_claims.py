"""Claims on retries, admission, keys and slots."""

from harness_spec._internal import implies
from harness_spec._internal.dispatch import (
    Admission,
    KeyEvent,
    KeyState,
    admit,
    busy_after_release,
    busy_after_request,
    is_retryable,
    keeps_outcome,
    may_have_committed,
    next_key_state,
    slots_are_sound,
    within_budget,
)
from harness_spec.dispatch import CODES, Kind, backoff_ms, should_retry
from harnesscheck._core.claim import assume, claim


@claim("dispatch.unsafe-timeout-never-retries")
def unsafe_timeouts_never_retry(attempts: int, max_attempts: int) -> bool:
    """A non-idempotent tool that has timed out is not tried again, whatever attempts remain."""
    assume(attempts >= 1 and max_attempts >= 1)
    return not should_retry(Kind.TIMEOUT, False, attempts, max_attempts)


@claim("dispatch.other-errors-never-retry")
def only_two_kinds_retry(kind: Kind, idempotent: bool, attempts: int, max_attempts: int) -> bool:
    """No failure but a transient error or a timeout is retryable, or is ever retried."""
    assume(attempts >= 1 and max_attempts >= 1 and kind not in (Kind.TRANSIENT, Kind.TIMEOUT))
    retried = should_retry(kind, idempotent, attempts, max_attempts)
    return not retried and not is_retryable(kind, idempotent)


@claim("dispatch.transient-retries", "dispatch.idempotent-timeout-retries")
def safe_failures_retry_while_attempts_remain(idempotent: bool, made: int, left: int) -> bool:
    """With an attempt left, any tool's transient error is retried, and so is an idempotent
    tool's timeout."""
    assume(made >= 1 and left >= 1)
    transient = should_retry(Kind.TRANSIENT, idempotent, made, made + left)
    return transient and should_retry(Kind.TIMEOUT, True, made, made + left)


@claim("dispatch.attempts-bounded")
def attempts_are_bounded(kind: Kind, idempotent: bool, attempts: int, max_attempts: int) -> bool:
    """By induction from the first attempt: a call makes at most `max_attempts` attempts."""
    assume(1 <= attempts <= max_attempts)
    if should_retry(kind, idempotent, attempts, max_attempts):
        attempts += 1
    return attempts <= max_attempts


@claim("dispatch.unsafe-timeout-never-retries", "dispatch.other-errors-never-retry")
def only_the_last_attempt_may_have_committed(kind: Kind, attempts: int, max_attempts: int) -> bool:
    """A non-idempotent call goes on only after a failure that committed nothing. So of all its
    attempts, only the last may have taken effect."""
    assume(attempts >= 1 and max_attempts >= 1)
    return not (should_retry(kind, False, attempts, max_attempts) and may_have_committed(kind))


@claim("dispatch.backs-off")
def back_off_is_positive_and_capped(retry: int, jitter: int) -> bool:
    """Before any retry, with any jitter, the wait is at least 0.1 s and at most 30 s."""
    assume(retry >= 1 and 0 <= jitter < 500)
    return 100 <= backoff_ms(retry, jitter) <= 30_000


@claim("dispatch.backs-off")
def back_off_grows_fourfold(retry: int, jitter: int) -> bool:
    """Without jitter the first wait is 0.1 s, and each is four times the last, up to the cap.
    Jitter never shortens a wait, and adds less than half."""
    assume(retry >= 1 and 0 <= jitter < 500)
    plain, jittered = backoff_ms(retry, 0), backoff_ms(retry, jitter)
    grows = backoff_ms(1, 0) == 100 and backoff_ms(retry + 1, 0) == min(4 * plain, 30_000)
    return grows and plain <= jittered and 2 * jittered < 3 * plain


@claim("dispatch.error-codes")
def each_kind_has_its_code(kind: Kind) -> bool:
    """`not_found` is -32601, `schema` is -32602, and every other kind is -32603."""
    return CODES[kind] == (
        -32601 if kind == "not_found" else -32602 if kind == "schema" else -32603
    )


@claim("dispatch.unknown-tool", "dispatch.schema-before-handler")
def bad_calls_are_never_admitted(valid: bool, key: KeyState, same_call: bool, funded: bool) -> bool:
    """An unknown tool, and then arguments that fail the schema, are refused as such, whatever
    the key and the budget say."""
    return (
        admit(False, valid, key, same_call, funded) is Admission.UNKNOWN_TOOL
        and admit(True, False, key, same_call, funded) is Admission.BAD_ARGUMENTS
    )


@claim("dispatch.budget-yields")
def the_call_budget_holds(key: KeyState, same_call: bool, used: int, budget: int) -> bool:
    """By induction from no calls: the calls charged never pass the budget. A call is refused for
    the budget exactly when it is new and all of the budget is used."""
    assume(0 <= used <= budget)
    admission = admit(True, True, key, same_call, within_budget(used, budget))
    charged = used + 1 if admission is Admission.EXECUTE else used
    refused = admission is Admission.OVER_BUDGET
    return charged <= budget and refused == (key is KeyState.FREE and used == budget)


def _counts_executions(key: KeyState, unfinished: int) -> bool:
    return unfinished == (1 if key is KeyState.EXECUTING else 0)


@claim("dispatch.key-collapses")
def a_key_has_at_most_one_execution(
    key: KeyState, unfinished: int, event: KeyEvent, same_call: bool, funded: bool
) -> bool:
    """By induction from a free key, over arrivals, endings, exits and expiries in any order: a
    key has one unfinished execution while it is EXECUTING, and otherwise none."""
    assume(_counts_executions(key, unfinished))
    if event is KeyEvent.RESERVED:  # a call arrives, and reserves the key if it is to execute
        assume(admit(True, True, key, same_call, funded) is Admission.EXECUTE)
        unfinished += 1
    elif event in (KeyEvent.OUTCOME_KEPT, KeyEvent.OUTCOME_DROPPED):
        assume(unfinished > 0)
        unfinished -= 1
    at_start = _counts_executions(KeyState.FREE, 0)
    return at_start and _counts_executions(next_key_state(key, event), unfinished)


@claim("dispatch.key-collapses")
def a_repeat_shares_the_unfinished_execution(funded: bool) -> bool:
    """From the moment that its key is reserved, a repeat of a call shares its execution, even
    with no budget left."""
    key = next_key_state(KeyState.FREE, KeyEvent.RESERVED)
    return admit(True, True, key, True, funded) is Admission.SHARE


def _recalls(key: KeyState, funded: bool) -> bool:
    return admit(True, True, key, True, funded) is Admission.RECALL


@claim("dispatch.key-remembers-success", "dispatch.key-remembers-unknown")
def what_may_have_committed_is_remembered(
    failure: Kind | None, idempotent: bool, funded: bool
) -> bool:
    """After a success, or a non-idempotent call's timeout or crash, a repeat is answered from
    memory. After any other failure the key is free at once."""
    unknown = failure is not None and may_have_committed(failure)
    kept = keeps_outcome(failure is None, unknown, idempotent)
    event = KeyEvent.OUTCOME_KEPT if kept else KeyEvent.OUTCOME_DROPPED
    key = next_key_state(KeyState.EXECUTING, event)
    if failure is None or (not idempotent and failure in ("timeout", "internal")):
        return _recalls(key, funded)
    return key is KeyState.FREE


@claim("dispatch.key-remembers-success", "dispatch.key-remembers-unknown")
def only_expiry_forgets(key: KeyState, event: KeyEvent, funded: bool) -> bool:
    """Once a repeat is answered from memory, it still is after any event but the key's expiry."""
    assume(_recalls(key, funded) and event is not KeyEvent.LIFETIME_OVER)
    return _recalls(next_key_state(key, event), funded)


@claim("dispatch.key-expires")
def keys_expire_after_their_handlers_exit(event: KeyEvent) -> bool:
    """No event moves a kept outcome towards expiry until its handlers have exited. After that and
    its lifetime, the key runs afresh."""
    kept = next_key_state(KeyState.EXECUTING, KeyEvent.OUTCOME_KEPT)
    held = implies(event is not KeyEvent.HANDLERS_EXITED, next_key_state(kept, event) is kept)
    aged = next_key_state(next_key_state(kept, KeyEvent.HANDLERS_EXITED), KeyEvent.LIFETIME_OVER)
    return held and admit(True, True, aged, True, True) is Admission.EXECUTE


@claim("dispatch.key-binds-call")
def a_key_answers_only_its_own_call(known: bool, valid: bool, key: KeyState, funded: bool) -> bool:
    """A key that comes with another tool or other arguments neither shares nor recalls."""
    return admit(known, valid, key, False, funded) not in (Admission.SHARE, Admission.RECALL)


def _accounted(busy: int, holders: int, waiting: int, limit: int) -> bool:
    return busy == holders and slots_are_sound(busy, waiting, limit)


@claim("dispatch.concurrency-bounded")
def slots_are_bounded(busy: int, holders: int, waiting: int, limit: int) -> bool:
    """By induction from an idle pool, the step for a request: the attempts that hold a slot are
    those counted busy and never pass the limit, and nobody waits beside a free slot."""
    assume(_accounted(busy, holders, waiting, limit))
    after = busy_after_request(busy, limit)
    holders, waiting = (holders, waiting + 1) if after == busy else (holders + 1, waiting)
    kept = _accounted(0, 0, 0, limit) and _accounted(after, holders, waiting, limit)
    return kept and holders <= limit


@claim("dispatch.concurrency-bounded", "dispatch.slots-return")
def slots_come_back(busy: int, holders: int, waiting: int, limit: int) -> bool:
    """The same invariant's steps for a release and for a waiter that leaves. So when the last
    holder has gone, no slot is busy and nobody waits."""
    assume(_accounted(busy, holders, waiting, limit) and holders >= 1)
    withdrawn = waiting == 0 or _accounted(busy, holders, waiting - 1, limit)
    after = busy_after_release(busy, waiting > 0)
    holders, waiting = (holders, waiting - 1) if after == busy else (holders - 1, waiting)
    idle = holders > 0 or (after == 0 and waiting == 0)
    return withdrawn and idle and _accounted(after, holders, waiting, limit)
