"""The agent part's judge. It reads each conversation of a trace once, fact by fact.

Every call of the model carries a number of its own, `ref`, so each entry into a handler can be
traced to its call. `conversation.py` keeps the state: the calls, their attempts, the open batch and
what has been counted against the limits. Three kinds of check run against that state:

- When an attempt starts: may this call run, may it run again, is there room (`attempts.py`)?
- When the model is asked: is its history sound, and within the limits (`requests.py`)?
- When the model is asked, or a run ends: has all that was due been done (`expectations.py`)?

A rule that forbids something counts as exercised only if the agent had the occasion to break it,
which `prohibitions.py` works out at the end. Where the facts allow two readings, such as an attempt
that a timer may or may not have ended, the judge takes the one that favours the agent. While two
callers are served, it cannot tell whose a request is, so nothing is due and no limit is judged.

The invariants are not judged here: their monitors are in the contract's `_invariants.py`.
"""

from collections.abc import Sequence

from harness_spec._judges.agent import attempts, expectations, requests
from harness_spec._judges.agent.calls import find
from harness_spec._judges.agent.conversation import Conversation, during
from harness_spec._judges.agent.expectations import Expectation, expect
from harness_spec._judges.agent.prohibitions import kept
from harness_spec._judges.blame import Checker, Judgement
from harness_spec.agent import _rules as rules
from harness_spec.agent import _trace as trace
from harness_spec.agent._decisions import Standing, fits
from harness_spec.agent._trace import Fact, Outcome, Setup

# A step causes these, and a step comes only once the agent is idle.
_AFTER_IDLENESS = (
    *(trace.RunStarted, trace.ModelReplied, trace.Reviewed, trace.Waited, trace.ModelStreamed),
    *(trace.StreamEnded, trace.RequestFailed, trace.GuardAnswered, trace.DelegateReplied),
    trace.Rebuilt,
)
_SHORTEST_EXPIRY_MS = 30_000  # after which an agent may have given up on a review


def judge(setup: Setup, features: frozenset[str], facts: Sequence[Fact]) -> Judgement:
    judgement = Judgement()
    current = _Judge(Conversation(setup, features, setup.limits), judgement)
    judges = {0: current}
    for index, fact in enumerate(facts):
        if isinstance(fact, trace.InConversation):
            if fact.conversation not in judges:
                others = [each.state for each in judges.values()]
                state = Conversation(setup, features, setup.limits)
                state.join(others)
                judges[fact.conversation] = _Judge(state, judgement)
            current = judges[fact.conversation]
        else:
            current.read(index, fact)
    for each in judges.values():
        each.finish()
    return judgement


class _Judge:
    def __init__(self, state: Conversation, judgement: Judgement) -> None:
        self.state, self.setup, self.judgement = state, state.setup, judgement
        self.checker = Checker(judgement, once=True)  # a bad history or count stays bad
        self.last_ms = 0
        self.asked_ms: dict[int, int] = {}  # since when each ref's review waits
        self.stopped_at: int | None = None  # where a cancelled run returned
        self.cancel_was_heard = False  # a framework that is paused for a review cannot hear one

    @property
    def judging_progress(self) -> bool:
        """Once a rule has failed, it is no longer clear what else the agent should have done."""
        return not (self.judgement.findings or self.state.overlapped)

    def read(self, index: int, fact: Fact) -> None:
        by_step = isinstance(fact, trace.AttemptEnded) and fact.outcome is not Outcome.CANCELLED
        if by_step or isinstance(fact, _AFTER_IDLENESS):
            self._check_cancel()
        state, self.checker.at = self.state, index
        state.notice_time(fact.at_ms)
        state.hear_model(fact)
        match fact:
            case trace.RunStarted():
                state.start_run(fact)
            case trace.Rebuilt():
                state.restart(fact.at_ms)
            case trace.RunEnded():
                self._run_ended(fact)
            case trace.ModelAsked():
                self._model_asked(fact)
            case trace.ReviewAsked():
                state.reviews += 1
                self.asked_ms.setdefault(fact.ref, fact.at_ms)
            case trace.Reviewed() | trace.HookRewrote() | trace.HookCrashed():
                self._reviewed_or_hooked(fact)
            case trace.GuardAsked():
                state.guards.setdefault(fact.ref, fact.at_ms)
            case trace.GuardAnswered():
                state.guards.pop(fact.ref, None)
            case trace.AttemptStarted():
                attempts.check_start(state, self.checker, fact)
            case trace.AttemptEnded():
                state.end_attempt(fact)
            case trace.CancelRequested():
                state.cancelled, self.cancel_was_heard = True, not state.reviews
                state.enter(rules.CANCEL_STOPS_TOOLS)
            case trace.SecondCallerStarted():
                state.overlapped = True
                state.problems += 1
            case trace.Hung():
                self._hung()
        self.last_ms = fact.at_ms

    def finish(self) -> None:
        self._check_cancel()
        for record in self.state.records:
            for rule in () if record.skipped else kept(record, self.setup, self.last_ms):
                self.checker.check(rule, True)

    def _reviewed_or_hooked(
        self, fact: trace.Reviewed | trace.HookRewrote | trace.HookCrashed
    ) -> None:
        state = self.state
        if isinstance(fact, trace.Reviewed):
            state.reviews -= 1
            state.problems += not fact.approved
        record = state.by_ref.get(fact.ref)
        if record is None:
            return
        if isinstance(fact, trace.HookCrashed):
            record.hook_crashed = record.batch.failed = True
            state.problems += 1
            return
        tool = fact.tool if isinstance(fact, trace.Reviewed) else None
        edits = fact.amount is not None or tool is not None
        if isinstance(fact, trace.Reviewed):
            record.approved, record.reviewed_again = fact.approved, record.edited and not edits
            if fact.at_ms - self.asked_ms.pop(fact.ref, fact.at_ms) >= _SHORTEST_EXPIRY_MS:
                record.may_have_expired = True
                state.problems += 1
        if tool is not None:
            record.tool, record.edited = find(self.setup, tool), True
        if fact.amount is not None:
            record.edit(fact.amount)
        if edits:
            record.batch.situations.append(rules.EDITED_CALL_RECHECKED)
            state.problems += record.standing(self.setup) is not Standing.ALLOWED

    def _model_asked(self, fact: trace.ModelAsked) -> None:
        state = self.state
        entries = requests.check_history(state, self.checker, fact)
        if state.under_way and self.judging_progress:
            expect(state, self.checker, *expectations.by_next_request(state, entries, fact.at_ms))
        if not state.overlapped:
            requests.check_limits(state, self.checker)
        self._survived_loss()
        state.requests += 1
        state.batch, state.asked = None, True

    def _run_ended(self, fact: trace.RunEnded) -> None:
        state, limits, used = self.state, self.state.limits, self.state.used
        if self.judging_progress:
            expect(state, self.checker, *expectations.by_end_of_run(state, fact))
        self._survived_loss()
        state.under_way, state.raised = False, fact.error is not None
        if state.overlapped:
            return
        if state.cancelled:
            self.stopped_at = self.checker.at if self.cancel_was_heard else None
            return
        stopped = state.batch is not None
        if state.batch is not None and any(record.shares_id for record in state.batch.records):
            self.checker.check(rules.SHARED_ID_BOTH_ANSWERED, True)
        out_of_requests = stopped and not fits(used.replies + 1, limits.model_requests)
        if out_of_requests and state.only_refusals():
            self.checker.check(rules.REFUSAL_LOOP_ENDS, True)
        if stopped and used.replies_when_spent and limits.model_requests is None:
            self.checker.check(rules.SPENT_LIMIT_ENDS, True)
        asked_for = sum(len(batch.records) for batch in used.batches)
        if out_of_requests or not fits(asked_for, limits.tool_calls):
            self.checker.check(rules.LIMITS_HOLD, True, within=during(used.situations))

    def _survived_loss(self) -> None:
        batch = self.state.batch
        if batch is not None and any(record.lost for record in batch.records):
            self.checker.check(rules.LOST_TOOL_ANSWERED, True)

    def _hung(self) -> None:
        state = self.state
        if not self.judgement.findings:
            within = [*(state.batch.situations if state.batch else ()), *state.used.situations]
            if state.batch is not None and any(record.lost for record in state.batch.records):
                within = []  # the dropped connection is the nearer cause
            message = "the run hangs: it waits for no model, tool or reviewer"
            expect(
                state, self.checker, Expectation(rules.ALLOWED_CALL_RUNS, False, message, within)
            )

    def _check_cancel(self) -> None:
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
            self.checker.check(rules.CANCEL_STOPS_TOOLS, not left, message, at)
