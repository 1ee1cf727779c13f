"""Bugs planted in the loop's step."""

from functools import partial

from tests.prove.planted import in_step

bug = partial(in_step, "loop")
LEGAL = "the-loop-makes-only-legal-transitions"
CALLS = "the-loop-requests-a-call-once-and-only-if-allowed"
BUDGET = "session-budgets-are-never-exceeded"
LIVE = "done-stays-reachable"

# fmt: off
BUGS = [
    # A pause forgets where it began; a closed session goes on.
    bug("paused_in=to.state if trigger", "paused_in=PLANNING if trigger", LEGAL),
    bug("is DONE and not session.closed", "is DONE", LEGAL),
    # What the log does not hold leaks into the session, which a restore then gets wrong.
    bug("session = state.session._replace(cause=pause.cause)",
        "session = state.session._replace(cause=pause.cause, planned=state.scratch.announced)",
        LEGAL),

    # A request is not recorded on the call; a failed call waits again.
    bug("now, state.scratch, _REQUESTED)", "now, state.scratch, state.call)", CALLS),
    bug("        now = _failed(was, result)._replace(awaited=was.awaited - 1)\n",
        "        now, call = _failed(was, result)._replace(awaited=was.awaited - 1), Call()\n",
        CALLS),
    # A review lives only in memory; a rejection allows; a hook's crash is a pass.
    bug("call = Call(Standing.IN_REVIEW)", "call = Call()", CALLS),
    bug("Verdict.REJECT: Call(Standing.REJECTED)", "Verdict.REJECT: Call(Standing.ALLOWED)", CALLS),
    bug("return state, (Result.BLOCKED,)", "return _guarded(state, Guards.PASSED)", CALLS),
    # An edit's approval covers a later change; the rest of a batch skips the hooks.
    bug("approved = guards is Guards.REVIEW and ", "approved = ", CALLS),
    bug("0 and _is_clear(state.call, tick.guarded)", "0 and _is_clear(state.call, False)", CALLS),

    # Only a batch's first call is checked; the clock is ignored; a next message renews the budget.
    bug("if more and not _spent(state, Work.CALL, tick)", "if more", BUDGET),
    bug("ahead, tick.now_ms,", "ahead, 0,", BUDGET),
    bug("Session(turns=was.turns, ", "Session(", BUDGET),

    # The first pass never ends; a pause for refusals comes again at once.
    bug("scratch=Scratch(checked=True)", "scratch=Scratch()", LIVE),
    bug("session = session._replace(refusals=0)", "pass", LIVE),
]
# fmt: on
