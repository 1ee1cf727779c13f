"""The agent part's judge: what must never happen is here, and what must happen in `_owed`."""

from collections.abc import Sequence

from harness_spec._json import canonical
from harness_spec._judges.agent import expectations, history
from harness_spec._judges.agent.calls import Record, parse
from harness_spec._judges.agent.conversation import Conversation
from harness_spec._judges.agent.restraint import BARRED, RERUN_RULES, kept
from harness_spec._judges.blame import Judgement
from harness_spec._rule import Rule
from harness_spec.agent import _rules as rules
from harness_spec.agent._decisions import Ending, Rerun, Standing, fits, rerun
from harness_spec.agent._trace import (
    FILLER,
    AttemptEnded,
    AttemptStarted,
    CancelRequested,
    Fact,
    HookCrashed,
    HookRewrote,
    Hung,
    ModelAsked,
    ModelReplied,
    Outcome,
    ReviewAsked,
    Reviewed,
    RunEnded,
    RunStarted,
    Setup,
    Waited,
    ref_of,
)

_SITUATIONS = {
    rules.CANCEL_STOPS_TOOLS: "after a cancel",
    rules.RESTART_NEVER_RERUNS: "after a restart",
    rules.GUARD_CRASH_REFUSES: "after a guard has raised",
    rules.DUPLICATE_ID_RUNS_ONCE: "with an id twice in a batch",
    rules.EDITED_CALL_RECHECKED: "after an edit",
}
_AFTER = {
    Ending.SUCCEEDED: "after it had succeeded",
    Ending.TRANSIENT: "after a transient error",
    Ending.TIMED_OUT: "after it had timed out",
    Ending.CRASHED: "after an error that is not transient",
    Ending.CUT_OFF: "though its last attempt may have committed",
}


def judge(setup: Setup, features: frozenset[str], facts: Sequence[Fact]) -> Judgement:
    reader = _Reader(Conversation(setup, features, setup.limits))
    for index, fact in enumerate(facts):
        if _follows_idleness(fact):
            reader.check_cancel()
        reader.at = index
        reader.read(fact)
        reader.last_ms = fact.at_ms
    reader.check_cancel()
    for record in reader.talk.records:
        for rule in () if record.spoiled else kept(record, setup, reader.last_ms):
            reader.check(rule, True, "")
    return reader.judgement


def _follows_idleness(fact: Fact) -> bool:
    if isinstance(fact, AttemptEnded):
        return fact.outcome is not Outcome.CANCELLED
    return isinstance(fact, RunStarted | ModelReplied | Reviewed | Waited)


class _Reader:
    def __init__(self, talk: Conversation) -> None:
        self.talk, self.setup = talk, talk.setup
        self.judgement = Judgement()
        self.at = self.last_ms = 0
        self.broken: set[Rule] = set()  # a flawed history or a wrong count stays so: blame it once
        self.stopped_at: int | None = None  # where a cancelled run returned
        self.cancel_was_heard = False  # while a reviewer is asked, a framework may not be running

    def check(self, rule: Rule, holds: bool, message: str, within: Sequence[Rule] = ()) -> bool:
        if within and within[-1] in _SITUATIONS and within[-1] is not rule:
            message = f"{_SITUATIONS[within[-1]]}, {message}"
        if rule not in self.broken:
            # A result that is missing or misplaced may also show as a call that is owed one.
            unless = (
                [rules.ONE_RESULT_PER_CALL] if within and rule is rules.ALLOWED_CALL_RUNS else []
            )
            self.judgement.check(rule, holds, self.at, message, within=within, unless=unless)
        if not holds:
            self.broken.add(rule)
        return holds

    def read(self, fact: Fact) -> None:
        talk = self.talk
        match fact:
            case RunStarted():
                talk.start_run(fact)
            case RunEnded():
                self._run_ended(fact)
            case ModelAsked():
                self._model_asked(fact)
            case ModelReplied():
                talk.add_batch(fact.calls)
            case ReviewAsked():
                talk.reviews += 1
            case Reviewed() | HookRewrote() | HookCrashed():
                self._touched(fact)
            case AttemptStarted():
                self._attempt_started(fact)
            case AttemptEnded():
                talk.end_attempt(fact)
            case CancelRequested():
                talk.cancelled, self.cancel_was_heard = True, not talk.reviews
                talk.enter(rules.CANCEL_STOPS_TOOLS)
            case Hung():
                self._hung()

    def _touched(self, fact: Reviewed | HookRewrote | HookCrashed) -> None:
        if isinstance(fact, Reviewed):
            self.talk.reviews -= 1
            self.talk.mishaps += not fact.approved
        record = self.talk.by_ref.get(fact.ref)
        if record is None:
            return
        if isinstance(fact, HookCrashed):
            record.hook_crashed = record.batch.failed = True
            self.talk.mishaps += 1
            return
        if isinstance(fact, Reviewed):
            record.approved, record.reviewed_again = (
                fact.approved,
                record.edited and fact.amount is None,
            )
        if fact.amount is not None:
            record.edit(fact.amount)
            record.batch.situations.append(rules.EDITED_CALL_RECHECKED)
            self.talk.mishaps += record.standing(self.setup) is not Standing.ALLOWED

    def _attempt_started(self, fact: AttemptStarted) -> None:
        talk = self.talk
        record = talk.by_ref.get(ref_of(fact.arguments))
        if record is None:
            self._stray(fact)
            return
        if talk.cancelled and not talk.under_way:
            message = f"{record.name} started after the cancelled run had returned"
            record.spoiled |= not self.check(rules.CANCEL_STOPS_TOOLS, False, message)
        if not record.spoiled:
            record.spoiled = not (self._may_run(record, fact) and self._may_rerun(record, fact))
        talk.start_attempt(record, fact)
        if not record.spoiled:
            self._check_room(record, fact.at_ms)

    def _stray(self, fact: AttemptStarted) -> None:
        message = f"{fact.tool} ran with {canonical(fact.arguments)}"
        nameless = [r.standing(self.setup) for r in self.talk.records if not r.ref]
        if Standing.BAD in nameless and Standing.ALLOWED not in nameless:
            self.check(rules.BAD_CALL_NEVER_RUNS, False, f"{message} for a bad call")
        elif not nameless:
            self.check(rules.ALLOWED_CALL_RUNS, False, f"{message}, which no call asked for")

    def _may_run(self, record: Record, fact: AttemptStarted) -> bool:
        if record.reviewed_again and canonical(fact.arguments) == canonical(
            parse(record.call.arguments)
        ):
            record.arguments, record.edited = fact.arguments, False
        standing, as_made = record.standing(self.setup), record.standing_as_made(self.setup)
        if standing is not Standing.ALLOWED:
            rule, reason = BARRED[standing]
            if record.edited and as_made is Standing.ALLOWED:
                rule, reason = rules.EDITED_CALL_RECHECKED, f"as edited {reason}"
            return self.check(rule, False, f"{record.name} ran, though {reason}")
        got = canonical(fact.arguments)
        if fact.tool == record.call.tool and got == canonical(record.arguments):
            return True
        within = [rules.EDITED_CALL_RECHECKED] if record.edited else []
        message = f"{record.name} ran as {fact.tool} with {got}"
        return self.check(rules.ALLOWED_CALL_RUNS, False, message, within)

    def _may_rerun(self, record: Record, fact: AttemptStarted) -> bool:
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
            return self.check(rules.ALLOWED_CALL_RUNS, False, f"{record.name} ran twice", within)
        made = len(record.attempts) - record.counted_from
        verdict = rerun(last, record.idempotent, made, self.setup.max_attempts)
        if verdict is Rerun.LEGAL:
            return True
        if verdict is Rerun.TOO_MANY:
            again = f"{record.name} made attempt {made + 1} of {self.setup.max_attempts}"
        if verdict is Rerun.REPEATS_SUCCESS and self.talk.carried_over(record):
            self.check(rules.LIMIT_RESUMES, False, again, within)
        return self.check(RERUN_RULES[verdict], False, again, within)

    def _check_room(self, record: Record, now_ms: int) -> None:
        talk, limit, slots = self.talk, self.talk.limits.tool_calls, self.setup.concurrency
        if not fits(talk.used.calls, limit):
            message = f"{record.name} is tool call {talk.used.calls}, under a limit of {limit}"
            self.check(rules.LIMITS_HOLD, False, message, talk.used.situations)
        if slots is not None and len(record.batch.records) > slots:
            live = sum(
                attempt.record.batch is record.batch
                and attempt is attempt.record.attempts[-1]
                and not attempt.overdue(now_ms, self.setup.timeout_ms)
                for attempt in talk.running()
            )
            message = f"{live} calls run at once, under a limit of {slots}"
            self.check(rules.CONCURRENCY_BOUNDED, fits(live, slots), message, talk.used.situations)

    def _model_asked(self, fact: ModelAsked) -> None:
        talk = self.talk
        entries, flaws = history.read(fact.shown)
        self._check_pairs(bool(entries), flaws)
        self._check_cap(entries)
        if talk.under_way and not self.broken:
            self._collect(expectations.by_next_request(talk, entries, fact.at_ms))
        limit, number = talk.limits.model_requests, talk.used.replies + 1
        if not fits(number, limit):
            looping = [rules.REFUSAL_LOOP_ENDS] if self._only_refusals() else []
            message = f"model request {number}, under a limit of {limit}"
            self.check(rules.LIMITS_HOLD, False, message, [*looping, *talk.used.situations])
        talk.requests += 1
        talk.batch = None

    def _check_pairs(self, any_calls: bool, flaws: Sequence[history.Flaw]) -> None:
        for flaw in flaws:
            namesakes = [r for r in self.talk.records if r.call.id == flaw.id]
            within = [s for record in namesakes for s in record.batch.situations]
            if any(record.batch.held for record in namesakes) and "resume" in self.talk.features:
                within.insert(0, rules.LIMIT_RESUMES)
            message = f"the model is shown {flaw.message}"
            self.check(rules.ONE_RESULT_PER_CALL, False, message, within)
        if any_calls and not flaws:
            self.check(rules.ONE_RESULT_PER_CALL, True, "")

    def _check_cap(self, entries: Sequence[history.Entry]) -> None:
        cap = self.setup.output_cap
        for entry in entries if cap is not None else ():
            record = self.talk.by_ref.get(entry.ref)
            if record is not None and any(a.outcome is Outcome.LONG for a in record.attempts):
                size = max((text.count(FILLER) for text in entry.results), default=0)
                message = f"the model sees {size} characters of {record.name}; the cap is {cap}"
                self.check(rules.OUTPUT_CAPPED, fits(size, cap), message)

    def _only_refusals(self) -> bool:
        records = [record for batch in self.talk.used.batches for record in batch.records]
        return bool(records) and all(
            record.standing(self.setup) is not Standing.ALLOWED for record in records
        )

    def _run_ended(self, fact: RunEnded) -> None:
        talk, limits, used = self.talk, self.talk.limits, self.talk.used
        if not self.broken:
            self._collect(expectations.by_end_of_run(talk, fact))
        talk.under_way, talk.raised = False, fact.error is not None
        if talk.cancelled:
            self.stopped_at = self.at if self.cancel_was_heard else None
            return
        out_of_requests = talk.batch is not None and not fits(
            used.replies + 1, limits.model_requests
        )
        if out_of_requests and self._only_refusals():
            self.check(rules.REFUSAL_LOOP_ENDS, True, "")
        asked_for = sum(len(batch.records) for batch in used.batches)
        if out_of_requests or not fits(asked_for, limits.tool_calls):
            self.check(rules.LIMITS_HOLD, True, "", used.situations)

    def _hung(self) -> None:
        talk = self.talk
        if not self.broken:
            within = [*(talk.batch.situations if talk.batch else ()), *talk.used.situations]
            message = "the run hangs: it waits for no model, tool or reviewer"
            self.check(rules.ALLOWED_CALL_RUNS, False, message, within)

    def _collect(self, debts: Sequence[expectations.Debt]) -> None:
        for debt in debts:
            if not self.check(debt.rule, debt.paid, debt.message, debt.within):
                return

    def check_cancel(self) -> None:
        if self.stopped_at is None:
            return
        talk, at, self.stopped_at = self.talk, self.stopped_at, None
        if any(attempt.run == talk.run for attempt in talk.attempts.values()):
            timeout_ms = self.setup.timeout_ms  # what a timer abandoned, no cancel need reach
            left = [
                attempt.record.name
                for attempt in talk.running()
                if timeout_ms is None or not attempt.overdue(self.last_ms, timeout_ms)
            ]
            message = f"{', '.join(left)} still runs after the cancelled run has returned"
            self.judgement.check(rules.CANCEL_STOPS_TOOLS, not left, at, message)
