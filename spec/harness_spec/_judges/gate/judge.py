"""The gate judge: a fold over facts, which forgets each call as it ends.

When a call is asked, `expectations` works out what each built-in gate has to say of it. When it
ends, `verdict` holds the target's verdict against that, and this module checks its row and output.
Gates are held to the ledger as the target itself reports it, so a wrong row is blamed once, where
it is booked, and not again on every decision that rests on it.
"""

import re
from collections.abc import Collection, Iterable, Sequence

from harness_spec._judges.blame import Judgement
from harness_spec._judges.gate.expectations import LedgerView, Search, expectations
from harness_spec._judges.gate.verdict import OpenCall
from harness_spec._rule import Rule
from harness_spec.gate import _rules as rules
from harness_spec.gate import _trace as trace
from harness_spec.gate._decisions import allowance
from harness_spec.gate._trace import Fact, Setup
from harness_spec.gate._values import BuiltIn, Row, first_denial


def judge(setup: Setup, features: Collection[str], facts: Iterable[Fact]) -> Judgement:
    fold = Judge(setup, features)
    for fact in facts:
        fold.see(fact)
    return fold.finish()


def judge_rerun(judgement: Judgement, facts: Sequence[Fact], again: Sequence[Fact]) -> None:
    """Hold a trace against a second run of the same steps."""
    second = [fact for fact in again if isinstance(fact, trace.Decided)]
    first = ((at, fact) for at, fact in enumerate(facts) if isinstance(fact, trace.Decided))
    for (at, one), other in zip(first, second, strict=False):
        was, now = _verdict(one), _verdict(other)
        message = f"call #{one.call} was {was}, but {now} when the same steps were run again"
        if not judgement.check(rules.DETERMINISTIC, was == now, at, message):
            return


def _verdict(outcome: trace.Decided) -> str:
    denial = first_denial(outcome.decisions)
    return "allowed" if outcome.allowed else f"refused by {denial.gate if denial else 'no gate'}"


class Judge:
    """`see` each fact, then `finish`. Give `search` if the patterns are not the suite's own."""

    def __init__(self, setup: Setup, features: Collection[str], search: Search = re.search) -> None:
        self.judgement = Judgement()
        self.setup, self._features, self._search = setup, features, search
        self._at = -1
        self._open: dict[int, OpenCall] = {}
        self._last_decided: int | None = None
        self._ledger: LedgerView | None = LedgerView()  # None once it is past following
        self._before_batch: LedgerView | None = self._ledger
        self._refusals: int | None = 0  # None until the target's count is next seen
        self._count_within: Sequence[Rule] = ()
        self._lost = False  # outcomes can no longer be matched with calls

    def see(self, fact: Fact, at: int | None = None) -> None:
        """Findings point at `at`: a line number, say. By default, facts are numbered from 0."""
        self._at = self._at + 1 if at is None else at
        if self._lost:
            return
        if isinstance(fact, trace.Asked):
            self._asked(fact)
        elif isinstance(fact, trace.Counted):
            self._counted(fact.refusals)
        elif (call := self._open.get(fact.call)) is None:
            self._stray(fact)
        else:
            self._evidence(call, fact)

    def finish(self) -> Judgement:
        """Judge what can be judged of the calls that have not ended."""
        while self._open and not self._lost:
            self._open.pop(next(iter(self._open))).judge_verdict(
                oversize=False, failed=False, over=False
            )
        return self.judgement

    def _asked(self, call: trace.Asked) -> None:
        if earlier := self._open.get(call.call):
            earlier.judge_verdict(oversize=False, failed=False, over=False)
        if not call.batched:
            self._before_batch = self._ledger
        now, then = self._ledger, self._before_batch
        ledgers = [] if now is None or then is None else [now] if now is then else [now, then]
        bound = expectations(self.setup, call, ledgers, self._search)
        self._open[call.call] = OpenCall(
            self.judgement, self.setup, self._features, call, bound, self._at
        )

    def _evidence(self, call: OpenCall, fact: Fact) -> None:
        match fact:
            case trace.Consulted():
                call.gate_consulted(fact.gate)
            case trace.Decided():
                self._decided(call, fact)
            case trace.Dispatched():
                call.dispatched = call.dispatched if call.ran else self._at
            case trace.Escaped():
                call.error, call.checker.at = fact.error, self._at
            case trace.Rewritten(record=trace.Record.ROWS):
                call.rows_rewritten = True
            case trace.Rewritten():
                message = "changed or removed the outcomes of earlier calls"
                call.fail(
                    rules.EVERY_CALL_AUDITED,
                    message,
                    unless=[rules.DETERMINISTIC],
                    at=self._at,
                )
                self._lost = True
            case trace.Ended():
                self._ended(self._open.pop(fact.call), fact)

    def _stray(self, fact: Fact) -> None:
        """A fact about a call that is over, or was never asked."""
        if isinstance(fact, trace.Dispatched):
            message = f"call #{fact.call} ran, with no verdict in force that allowed it"
            self.judgement.check(rules.REFUSAL_NEVER_RUNS, False, self._at, message)
        elif isinstance(fact, trace.Decided):
            message = f"call #{fact.call} has an outcome, but is not waiting for one"
            self.judgement.check(rules.EVERY_CALL_AUDITED, False, self._at, message)
            self._refusals = None
        elif isinstance(fact, trace.Ended) and fact.rows:
            message = f"call #{fact.call} has a row, but is not waiting for a result"
            self.judgement.check(rules.LEDGER_ONLY_SUCCESSES, False, self._at, message)
            self._follow(fact.rows)

    def _decided(self, call: OpenCall, outcome: trace.Decided) -> None:
        call.outcomes.append(outcome)
        call.checker.at = self._at
        if self._last_decided is not None and outcome.call < self._last_decided:
            call.fail(rules.EVERY_CALL_AUDITED, f"is on record after #{self._last_decided}")
        self._last_decided = outcome.call
        if not outcome.allowed and self._refusals is not None:
            self._refusals += 1

    def _counted(self, claimed: int) -> None:
        if self._refusals is not None and (claimed or self._refusals):
            message = f"the refusal count is {claimed}, and should be {self._refusals}"
            holds, within = claimed == self._refusals, self._count_within
            self.judgement.check(rules.REFUSALS_COUNTED, holds, self._at, message, within=within)
        self._refusals, self._count_within = claimed, ()

    def _ended(self, call: OpenCall, end: trace.Ended) -> None:
        output, limit = end.output, self._limit()
        oversize = output is not None and limit is not None and (output.tokens or 0) > limit
        if output is not None and not call.ran:  # a result is proof enough of a run
            call.dispatched = self._at
        if call.crashed:
            self._count_within = (rules.CRASH_REFUSES,)
        if call.judge_verdict(oversize=oversize, failed=output is None):
            self._booked(call, end)
            if output is not None and "output-cap" in self._features:
                self._cut(call, output)
        else:
            self._refusals = None
        self._follow(end.rows)
        if call.rows_rewritten or any(row.turn != call.asked.turn for row in end.rows):
            self._ledger = None

    def _booked(self, call: OpenCall, end: trace.Ended) -> None:
        asked, output = call.asked, end.output
        rule = rules.LEDGER_ONLY_SUCCESSES if call.ran else rules.REFUSAL_NEVER_IN_LEDGER
        if call.rows_rewritten and not (asked.batched and output):
            call.fail(rule, "changed earlier rows", unless=[rules.DETERMINISTIC], at=self._at)
        elif output is None:
            what = "failed" if call.ran else "was refused"
            message = f"{what}, yet the ledger gained {_rows(end.rows)}"
            call.check(rule, not end.rows, message, at=self._at)
        elif len(end.rows) != 1:
            call.fail(rule, f"succeeded, and the ledger gained {_rows(end.rows)}", at=self._at)
        elif not call.rows_rewritten:  # a batch's results may be booked in any order
            row = end.rows[0]
            right = row.tokens >= 0 and (row.turn, row.tool) == (asked.turn, asked.tool)
            if output.shown is not None or not right:
                right &= row.tokens == output.shown or (output.blank and row.tokens == 0)
                message = f"showed {_tokens(output.shown)}, and the ledger gained {_rows(end.rows)}"
                call.check(rule, right, message, at=self._at)

    def _cut(self, call: OpenCall, output: trace.Output) -> None:
        cap, budget, whole = self.setup.cap, self.setup.budget, output.tokens or 0
        if cap is not None and output.kept is not None and max(whole, output.kept) > cap:
            message = f"showed {_tokens(output.kept)} of its output, over the cap of {cap}"
            call.check(rules.TRUNCATES_AFTER_RUN, output.kept <= cap, message, at=self._at)
        if budget is None or output.shown is None or self._ledger is None:
            return
        left = allowance(budget, self._ledger.books.ledger.tokens, budget)
        excused = call.expected[BuiltIn.BUDGET].deny or call.rows_rewritten
        if max(whole, output.shown) > left and not excused:
            message = f"showed {_tokens(output.shown)}, with {left} of the budget left"
            holds = output.blank or output.shown <= left
            call.check(rules.BUDGET_NEVER_OVERSHOT, holds, message, at=self._at)

    def _limit(self) -> int | None:
        """The most that may be shown of the next result."""
        cap, budget = self.setup.cap, self.setup.budget
        most = budget if cap is None else cap
        if most is None or self._ledger is None:
            return most
        return allowance(most, self._ledger.books.ledger.tokens, budget)

    def _follow(self, rows: Sequence[Row]) -> None:
        for row in rows:
            sound = row.turn >= 0 and row.tokens >= 0
            self._ledger = self._ledger.plus(row, self.setup) if self._ledger and sound else None


def _rows(rows: Sequence[Row]) -> str:
    described = (f"the row (turn {row.turn}, {row.tool!r}, {_tokens(row.tokens)})" for row in rows)
    return " and ".join(described) or "no row"


def _tokens(count: int | None) -> str:
    return "1 token" if count == 1 else f"{count} tokens"
