"""Judges spending. It counts twice: what was certainly used, and what the loop may have counted."""

from harness_spec._judges.loop.monitor import Monitor
from harness_spec.loop import _rules as rules
from harness_spec.loop._decisions import extended, forbidding
from harness_spec.loop._values import Budget, Limit, Usage, Work

_UNLIMITED = Budget()
_RESETS = (rules.ABORT_SKIPS_TOOL, rules.REJECTS_ILLEGAL_INPUT, rules.REPLAYS)


class Spending:
    def __init__(self, monitor: Monitor, budget: Budget) -> None:
        self.budget = budget
        self.turns = self.calls = self.requests = 0
        self.maybe_turns = self.maybe_calls = 0  # work that was stopped, and may have been counted
        self.resumed_bare = False  # at some time, without more budget
        self._had_to_pause_again = False  # the last resume was bare, and the budget spent
        self._monitor = monitor
        self.overspent = False  # after which the loop's counts are anybody's guess
        self._now_ms = 0
        self._ran_ms = 0  # of which the session's clock certainly ran
        self._running = False
        self._at_resume = Usage()

    def tick(self, at_ms: int, *, running: bool, idle: bool = False) -> None:
        """`running`: the clock must run from now on. `idle`: it need not have run until now."""
        if self._running and not idle:
            self._ran_ms += at_ms - self._now_ms
        self._now_ms, self._running = at_ms, running

    def resume(self, extra: Budget | None, was_spent: bool) -> None:
        self._at_resume = self._least()
        self.resumed_bare |= extra is None
        self._had_to_pause_again = was_spent and extra is None
        if extra is not None:
            self.budget = extended(self.budget, extra)
        if was_spent:
            self._monitor.enter(rules.PAUSE_RESUMES if extra else rules.RESUME_NEEDS_EXTENSION)

    def _least(self) -> Usage:
        # A millisecond less, since work may start at the very moment of the deadline.
        return Usage(self.turns, self.calls, self._ran_ms - 1, self.requests)

    def spend(self, work: Work, what: str) -> None:
        # A planner that is asked after the deadline is neither a step nor a tool call.
        limited = self.budget.model_requests is not None if work is Work.PLAN else True
        if limited and not self.overspent and self.budget != _UNLIMITED:
            self._check_start(work, what)
        self.turns += work is Work.STEP
        self.calls += work is Work.CALL
        self.requests += work is Work.PLAN

    def _check_start(self, work: Work, what: str) -> None:
        limit = forbidding(work, self._least(), self.budget)
        if work is Work.PLAN and limit is Limit.TIME:
            return
        message = f"{what} started although the limit on {limit} was reached"
        rule = rules.BUDGET_NEVER_OVERSPENT
        if limit and self.resumed_bare and self._renewed(work):
            unless = [] if self._had_to_pause_again else [rule]
            self._monitor.fail(rules.RESUME_NEEDS_EXTENSION, message, unless=unless)
            self.overspent = True
        else:
            self.overspent = not self._monitor.check(rule, not limit, message, symptom_of=_RESETS)

    def _renewed(self, work: Work) -> bool:
        """Whether the work would fit, had the last resume set the counters back to zero."""
        return not forbidding(work, self._since_resume(), self.budget)

    def _since_resume(self) -> Usage:
        now, then = self._least(), self._at_resume
        return Usage(
            # A step that showed only after the resume may have been counted before the pause.
            max(now.turns - then.turns - 1, 0),
            now.tool_calls - then.tool_calls,
            now.time_ms - then.time_ms - 1,
            now.model_requests - then.model_requests,
        )

    def allows(self, steps: int, calls: int) -> bool:
        """Whether this much more work fits, however strictly the target counts."""
        most = Usage(
            self.turns + self.maybe_turns + steps - 1,
            self.calls + self.maybe_calls + calls - 1,
            self._now_ms,
            self.requests,
        )
        return self.budget == _UNLIMITED or not any(
            forbidding(work, most, self.budget) for work in Work
        )

    def exactly_spent(self) -> bool:
        return self.turns == self.budget.turns or self.calls == self.budget.tool_calls
