"""Bugs in a call's step, each with the theorems that it must refute."""

from functools import partial

from tests.prove.planted import Bug, in_step

bug = partial(in_step, "dispatch")

CALL, KEY = "a-call-commits-at-most-once", "a-key-commits-at-most-once"
STORE, CONSENT = "a-stored-key-commits-at-most-once", "no-attempt-without-consent"
LEDGER, RESULT = "a-refusal-never-enters-the-ledger", "a-recorded-result-is-never-lost"
ATTEMPTS, SLOTS = "attempts-stay-within-the-limit", "handlers-stay-within-the-slots"
TOKENS, CONTRACT = "tokens-stay-within-the-budget", "the-call-step-meets-its-contract"
ANSWERED = "no-call-waits-for-ever"

# fmt: off
BUGS = [
    # The handler is entered before its start is on disk.
    bug("return _to(call, Phase.STARTING, Effect.RECORD_START)",
        "return _to(call._replace(attempts=call.attempts + 1), Phase.RUNNING, "
        "Effect.ENTER_HANDLER)",
        f"{CALL} {STORE} {CONTRACT}"),
    # A timeout is taken for a transient error.
    bug("_failed(stray, Kind.TIMEOUT,", "_failed(stray, Kind.TRANSIENT,", f"{CALL} {ANSWERED}"),
    # So is an attempt that a crash interrupted.
    bug("Line.INTERRUPTED: (Event.RESTARTED,)", "Line.INTERRUPTED: (Event.RAISED_TRANSIENT,)",
        CALL),
    # A cancel in mid-attempt frees the key.
    bug("call._replace(unknown=True, strays=call.strays + 1)",
        "call._replace(strays=call.strays + 1)", f"{KEY} {STORE} {ANSWERED}"),
    # The key starts to age while a stray handler runs.
    bug("(Effect.KEEP_KEY,) if call.strays else (", "(", KEY),
    # A silent owner is taken for one that did nothing.
    bug("(row is Stored.IDLE and silent)", "(row <= Stored.STARTED and silent)", STORE),
    bug("return _told(call, Event.TOLD_UNKNOWN, *release)",
        "return _to(call, Phase.QUEUED, Effect.TAKE_OVER, Effect.REQUEST_SLOT)", STORE),
    # A call under review goes to the gates; a rejection counts as an approval.
    bug("return _to(call, Phase.IN_REVIEW)", "return _to(call, Phase.NEW)", CONSENT),
    bug("return _to(call, Phase.REFUSED)\n", "return _to(call, Phase.NEW)\n",
        f"{CONSENT} {LEDGER}"),
    # A refusal is booked; a result is booked again after a restore.
    bug("Phase.REFUSED, Effect.ANSWER)", "Phase.REFUSED, Effect.BOOK, Effect.ANSWER)",
        f"{LEDGER} {CONTRACT}"),
    bug("return call, (Effect.ANSWER,)", "return call, (Effect.BOOK, Effect.ANSWER)", LEDGER),
    # A restore reads a result as a failure; a result is not written.
    bug("Event.TOLD_RESULT, Event.RETURNED, Event.SAVED)",
        "Event.TOLD_RESULT, Event.RAISED_OTHER, Event.SAVED)", RESULT),
    bug("*key, Effect.BOOK, Effect.ANSWER,", "*key, Effect.BOOK,", f"{RESULT} {ANSWERED}"),
    # A restore counts the attempts afresh; the limit is one too high; retries are not counted.
    bug("return _to(lost, Phase.ALLOWED,", "return _to(lost._replace(attempts=0), Phase.ALLOWED,",
        ATTEMPTS),
    bug("call.attempts, call.max_attempts):", "call.attempts, call.max_attempts + 1):", CONTRACT),
    bug("call._replace(attempts=call.attempts + 1)", "call._replace(attempts=1)", ATTEMPTS),
    # A stray handler gives up its slot; a cancel loses one.
    bug("_abandoned(stray, Effect.CANCEL_HANDLER,",
        "_abandoned(stray, Effect.RELEASE_SLOT, Effect.CANCEL_HANDLER,", SLOTS),
    bug("case Phase.STARTING:\n            return _abandoned(call, Effect.RELEASE_SLOT)",
        "case Phase.STARTING:\n            return _abandoned(call)", f"{SLOTS} {ANSWERED}"),
    # One allowance is spent twice; the allowance is never nothing.
    bug("row = (Effect.BOOK,) if", "row = (Effect.BOOK, Effect.BOOK) if", TOKENS),
    Bug("gate.allowance", "max(0, min(", "max(1, min(", TOKENS),
    # No timer is set for the retry.
    bug("Effect.MARK_ROW_IDLE, Effect.BACK_OFF)", "Effect.MARK_ROW_IDLE)", ANSWERED),
]
# fmt: on
