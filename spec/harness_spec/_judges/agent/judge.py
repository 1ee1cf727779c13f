"""The agent part's judge. It reads a trace once, fact by fact.

Every call of the model carries a number of its own, `ref`, so each entry into a handler can be
traced to its call. `conversation.py` keeps the state: the calls, their attempts, the open batch and
what has been counted against the limits. Three kinds of check run against that state:

- When an attempt starts: may this call run, may it run again, and is there room for it?
- When the model is asked: does the history pair each call with one result (`history.py`)?
- When the model is asked, or a run ends: has all that was due been done (`expectations.py`)?

A rule that forbids something counts as exercised only if the agent had the occasion to break it,
which `prohibitions.py` works out at the end. Where the facts allow two readings, such as an attempt
that a timer may or may not have ended, the judge takes the one that favours the agent.
"""

from collections.abc import Sequence

from harness_spec._json import canonical
from harness_spec._judges.agent import expectations, history
from harness_spec._judges.agent.calls import Record, parse
from harness_spec._judges.agent.conversation import Conversation, during
from harness_spec._judges.agent.expectations import Expectation
from harness_spec._judges.agent.prohibitions import REFUSAL_RULES, RERUN_RULES, kept
from harness_spec._judges.blame import Checker, Judgement
from harness_spec.agent import _rules as rules
from harness_spec.agent import _trace as trace
from harness_spec.agent._decisions import Ending, Rerun, Standing, fits, rerun
from harness_spec.agent._trace import Fact, Outcome, Setup, ref_of

_AFTER = {
    Ending.SUCCEEDED: "after it had succeeded",
    Ending.TRANSIENT: "after a transient error",
    Ending.TIMED_OUT: "after it had timed out",
    Ending.CRASHED: "after an error that is not transient",
    Ending.CUT_OFF: "though its last attempt may have committed",
}


def judge(setup: Setup, features: frozenset[str], facts: Sequence[Fact]) -> Judgement:
    reading = _Judge(Conversation(setup, features, setup.limits))
    for index, fact in enumerate(facts):
        if _follows_idleness(fact):
            reading.check_cancel()
        reading.checker.at = index
        reading.read(fact)
        reading.last_ms = fact.at_ms
    reading.check_cancel()
    for record in reading.state.records:
        for rule in () if record.skipped else kept(record, setup, reading.last_ms):
            reading.check(rule, True, "")
    return reading.judgement


def _follows_idleness(fact: Fact) -> bool:
    if isinstance(fact, trace.AttemptEnded):
        return fact.outcome is not Outcome.CANCELLED
    return isinstance(fact, trace.RunStarted | trace.ModelReplied | trace.Reviewed | trace.Waited)


class _Judge:
    def __init__(self, state: Conversation) -> None:
        self.state, self.setup = state, state.setup
        self.judgement = Judgement()
        self.checker = Checker(self.judgement, once=True)  # a bad history or count stays bad
        self.check = self.checker.check
        self.last_ms = self.left_running = 0
        self.stopped_at: int | None = None  # where a cancelled run returned
        self.cancel_was_heard = False  # a framework that is paused for a review cannot hear one

    @property
    def broken(self) -> bool:
        """Once a rule has failed, it is no longer clear what else the agent should have done."""
        return len(self.judgement.findings) > self.left_running

    def read(self, fact: Fact) -> None:
        state = self.state
        match fact:
            case trace.RunStarted():
                state.start_run(fact)
            case trace.RunEnded():
                self._run_ended(fact)
            case trace.ModelAsked():
                self._model_asked(fact)
            case trace.ModelReplied():
                state.add_batch(fact.calls)
            case trace.ReviewAsked():
                state.reviews += 1
            case trace.Reviewed() | trace.HookRewrote() | trace.HookCrashed():
                self._reviewed_or_hooked(fact)
            case trace.AttemptStarted():
                self._attempt_started(fact)
            case trace.AttemptEnded():
                state.end_attempt(fact)
            case trace.CancelRequested():
                state.cancelled, self.cancel_was_heard = True, not state.reviews
                state.enter(rules.CANCEL_STOPS_TOOLS)
            case trace.Hung():
                self._hung()

    def _reviewed_or_hooked(
        self, fact: trace.Reviewed | trace.HookRewrote | trace.HookCrashed
    ) -> None:
        if isinstance(fact, trace.Reviewed):
            self.state.reviews -= 1
            self.state.problems += not fact.approved
        record = self.state.by_ref.get(fact.ref)
        if record is None:
            return
        if isinstance(fact, trace.HookCrashed):
            record.hook_crashed = record.batch.failed = True
            self.state.problems += 1
            return
        if isinstance(fact, trace.Reviewed):
            record.approved, record.reviewed_again = (
                fact.approved,
                record.edited and fact.amount is None,
            )
        if fact.amount is not None:
            record.edit(fact.amount)
            record.batch.situations.append(rules.EDITED_CALL_RECHECKED)
            self.state.problems += record.standing(self.setup) is not Standing.ALLOWED

    def _attempt_started(self, fact: trace.AttemptStarted) -> None:
        state = self.state
        record = state.by_ref.get(ref_of(fact.arguments))
        if record is None:
            self._unattributed(fact)
            return
        if state.cancelled and not state.under_way:
            message = f"{record.name} started after the cancelled run had returned"
            record.skipped |= not self.check(rules.CANCEL_STOPS_TOOLS, False, message)
        if not record.skipped:
            record.skipped = not (self._may_run(record, fact) and self._may_rerun(record, fact))
        state.start_attempt(record, fact)
        if not record.skipped:
            self._check_room(record, fact.at_ms)

    def _unattributed(self, fact: trace.AttemptStarted) -> None:
        message = f"{fact.tool} ran with {canonical(fact.arguments)}"
        without_ref = [r.standing(self.setup) for r in self.state.records if not r.ref]
        if Standing.BAD in without_ref and Standing.ALLOWED not in without_ref:
            self.check(rules.BAD_CALL_NEVER_RUNS, False, f"{message} for a bad call")
        elif not without_ref:
            self.check(rules.ALLOWED_CALL_RUNS, False, f"{message}, which no call asked for")

    def _may_run(self, record: Record, fact: trace.AttemptStarted) -> bool:
        if record.reviewed_again and canonical(fact.arguments) == canonical(
            parse(record.call.arguments)
        ):
            record.arguments, record.edited = fact.arguments, False
        standing, as_made = record.standing(self.setup), record.standing_as_made(self.setup)
        if standing is not Standing.ALLOWED:
            rule, reason = REFUSAL_RULES[standing]
            if record.edited and as_made is Standing.ALLOWED:
                rule, reason = rules.EDITED_CALL_RECHECKED, f"as edited {reason}"
            return self.check(rule, False, f"{record.name} ran, though {reason}")
        got = canonical(fact.arguments)
        if fact.tool == record.call.tool and got == canonical(record.arguments):
            return True
        within = [rules.EDITED_CALL_RECHECKED] if record.edited else []
        message = f"{record.name} ran as {fact.tool} with {got}"
        return self._expect(Expectation(rules.ALLOWED_CALL_RUNS, False, message, within))

    def _may_rerun(self, record: Record, fact: trace.AttemptStarted) -> bool:
        if not record.attempts:
            return True
        last = record.ending(fact.at_ms, self.setup.timeout_ms)
        again = f"{record.name} ran again {_AFTER[last]}"
        if record.restarted:
            safe = record.idempotent or last is Ending.TRANSIENT
            return safe or self.check(rules.RESTART_NEVER_RERUNS, False, again)
        if record.released and last is not Ending.SUCCEEDED:
            return True
        unprovoked = last is Ending.CUT_OFF and not record.batch.failed
        if record.duplicated and (unprovoked or last is Ending.SUCCEEDED):
            return self.check(rules.DUPLICATE_ID_RUNS_ONCE, False, f"{record.name} ran twice")
        within = [s for s in record.batch.situations if s is not rules.BAD_CALL_SURVIVED]
        if unprovoked and record.attempts[-1].running and not record.batch.reviewed:
            return self._expect(
                Expectation(rules.ALLOWED_CALL_RUNS, False, f"{record.name} ran twice", within)
            )
        made = len(record.attempts) - record.counted_from
        verdict = rerun(last, record.idempotent, made, self.setup.max_attempts)
        if verdict is Rerun.LEGAL:
            return True
        if verdict is Rerun.TOO_MANY:
            again = f"{record.name} made attempt {made + 1} of {self.setup.max_attempts}"
        if verdict is Rerun.REPEATS_SUCCESS and self.state.carried_over(record):
            self.check(rules.LIMIT_RESUMES, False, again, within=during(within))
        return self.check(RERUN_RULES[verdict], False, again, within=during(within))

    def _check_room(self, record: Record, now_ms: int) -> None:
        state, limit, slots = self.state, self.state.limits.tool_calls, self.setup.concurrency
        if not fits(state.used.calls, limit):
            message = f"{record.name} is tool call {state.used.calls}, under a limit of {limit}"
            self.check(rules.LIMITS_HOLD, False, message, within=during(state.used.situations))
        if slots is not None and len(record.batch.records) > slots:
            live = sum(
                attempt.record.batch is record.batch
                and attempt is attempt.record.attempts[-1]
                and not attempt.overdue(now_ms, self.setup.timeout_ms)
                for attempt in state.running()
            )
            message = f"{live} calls run at once, under a limit of {slots}"
            self.check(
                rules.CONCURRENCY_BOUNDED,
                fits(live, slots),
                message,
                within=during(state.used.situations),
            )

    def _model_asked(self, fact: trace.ModelAsked) -> None:
        state = self.state
        entries, mismatches = history.read(fact.shown)
        self._check_pairs(bool(entries), mismatches)
        self._check_cap(entries)
        if state.under_way and not self.broken:
            all(map(self._expect, expectations.by_next_request(state, entries, fact.at_ms)))
        limit, number = state.limits.model_requests, state.used.replies + 1
        if not fits(number, limit):
            looping = [rules.REFUSAL_LOOP_ENDS] if self._only_refusals() else []
            message = f"model request {number}, under a limit of {limit}"
            self.check(
                rules.LIMITS_HOLD, False, message, within=during([*looping, *state.used.situations])
            )
        state.requests += 1
        state.batch = None

    def _check_pairs(self, any_calls: bool, mismatches: Sequence[history.Mismatch]) -> None:
        for mismatch in mismatches:
            same_id = [r for r in self.state.records if r.call.id == mismatch.id]
            within = [s for record in same_id for s in record.batch.situations]
            if any(record.batch.held for record in same_id) and "resume" in self.state.features:
                within.insert(0, rules.LIMIT_RESUMES)
            message = f"the model is shown {mismatch.message}"
            self.check(rules.ONE_RESULT_PER_CALL, False, message, within=during(within))
        if any_calls and not mismatches:
            self.check(rules.ONE_RESULT_PER_CALL, True, "")

    def _check_cap(self, entries: Sequence[history.Entry]) -> None:
        cap = self.setup.output_cap
        for entry in entries if cap is not None else ():
            record = self.state.by_ref.get(entry.ref)
            if record is not None and any(a.outcome is Outcome.LONG for a in record.attempts):
                size = max((text.count(trace.FILLER) for text in entry.results), default=0)
                message = f"the model sees {size} characters of {record.name}; the cap is {cap}"
                self.check(rules.OUTPUT_CAPPED, fits(size, cap), message)

    def _only_refusals(self) -> bool:
        records = [record for batch in self.state.used.batches for record in batch.records]
        return bool(records) and all(
            record.standing(self.setup) is not Standing.ALLOWED for record in records
        )

    def _run_ended(self, fact: trace.RunEnded) -> None:
        state, limits, used = self.state, self.state.limits, self.state.used
        if not self.broken:
            all(map(self._expect, expectations.by_end_of_run(state, fact)))
        state.under_way, state.raised = False, fact.error is not None
        if state.cancelled:
            self.stopped_at = self.checker.at if self.cancel_was_heard else None
            return
        out_of_requests = state.batch is not None and not fits(
            used.replies + 1, limits.model_requests
        )
        if out_of_requests and self._only_refusals():
            self.check(rules.REFUSAL_LOOP_ENDS, True, "")
        asked_for = sum(len(batch.records) for batch in used.batches)
        if out_of_requests or not fits(asked_for, limits.tool_calls):
            self.check(rules.LIMITS_HOLD, True, "", within=during(used.situations))

    def _hung(self) -> None:
        state = self.state
        if not self.broken:
            within = [*(state.batch.situations if state.batch else ()), *state.used.situations]
            message = "the run hangs: it waits for no model, tool or reviewer"
            self._expect(Expectation(rules.ALLOWED_CALL_RUNS, False, message, within))

    def _expect(self, each: Expectation) -> bool:
        # A result that is missing or misplaced may also show as a call that is owed one.
        lost = bool(each.within) and each.rule is rules.ALLOWED_CALL_RUNS
        unless = [rules.ONE_RESULT_PER_CALL] * lost
        return self.check(each.rule, each.met, each.message, None, during(each.within), unless)

    def check_cancel(self) -> None:
        if self.stopped_at is None:
            return
        state, at, self.stopped_at = self.state, self.stopped_at, None
        if any(attempt.run == state.run for attempt in state.attempts.values()):
            timeout_ms = self.setup.timeout_ms  # a cancel need not reach a timed-out attempt
            left = [
                attempt.record.name
                for attempt in state.running()
                if timeout_ms is None or not attempt.overdue(self.last_ms, timeout_ms)
            ]
            message = f"{', '.join(left)} still runs after the cancelled run has returned"
            self.judgement.check(rules.CANCEL_STOPS_TOOLS, not left, at, message)
            self.left_running += bool(left)
