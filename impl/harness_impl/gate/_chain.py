"""The chain: it decides on calls, and books their results."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from harness_impl._hot import hot
from harness_impl.gate._gates import Budget, Gate, PerToolBudget, Recency, Regex, Whitelist
from harness_impl.gate._ledger import Bookkeeper, Ledger
from harness_impl.gate._limits import texts, whole
from harness_impl.gate._tokens import cut, estimate_tokens
from harness_spec.gate import (
    ORDER,
    BuiltIn,
    Call,
    ChainOutcome,
    Ending,
    GateDecision,
    Row,
    allowance,
    consults_next,
    may_precede,
)
from harness_spec.gate._decisions import DEFAULT_CAP

_BUILT_IN = (Whitelist, Regex, Recency, Budget, PerToolBudget)

# Both have a handful of distinct arguments, and are on every call's path.
_consults_next = cache(consults_next)
_may_precede = cache(may_precede)

_allowance = hot(allowance)


@dataclass(frozen=True, slots=True)
class Observation:
    """What the model may be shown of one result."""

    text: str
    tokens: int  # of `text`
    output_tokens: int  # of the tool's whole output
    row: Row | None  # what the ledger gained: nothing for a failure

    @property
    def truncated(self) -> bool:
        return self.tokens < self.output_tokens


class GateChain:
    """One session's gates, ledger and refusal count. Use it from one thread.

    `decide` and `book` are apart so that a batch can be decided in order and then run at once.
    `rows` and `refusals` take up where an earlier chain left off.

    A batch's calls are all decided against the same ledger, so a late result may find the budget
    spent. It is then shown as an empty text, with `truncated` set. The chain keeps no outcomes: log
    those that you need.

    `cap` is the most tokens of one output. `count` is an estimate by default; pass your model's
    tokenizer where the limits must be exact. A cut keeps the start of the text, and ends in a line
    "[truncated]" if that fits. The mark is counted.

    These raise ValueError or TypeError, and change nothing: a negative limit, built-in gates out of
    order, two gates of one name, a turn lower than the last one decided, booking a refused call,
    and an output that is not a string.
    """

    def __init__(
        self,
        gates: Iterable[Gate] = (),
        *,
        cap: int = DEFAULT_CAP,
        count: Callable[[str], int] = estimate_tokens,
        rows: Iterable[Row] = (),
        refusals: int = 0,
    ) -> None:
        self._gates = tuple(gates)
        _check_chain(self._gates)
        self._passes = tuple(GateDecision(gate.name, True) for gate in self._gates)
        self._budget = next((gate for gate in self._gates if isinstance(gate, Budget)), None)
        self._cap = whole("the cap", cap)
        if not callable(count):
            raise TypeError(f"count must be a function from a text to its tokens, not {count!r}")
        self._counter = count
        self._keeper = Bookkeeper(whole("the refusal count", refusals))
        self._ledger = Ledger(self._keeper)
        for row in rows:
            turn, tokens = whole("a row's turn", row.turn), whole("a row's tokens", row.tokens)
            self._keeper.enter(Ending.SUCCEEDED, turn, row.tool, tokens)
        self._turn = self._ledger.totals.latest_turn

    @property
    def gates(self) -> Sequence[Gate]:
        return self._gates

    @property
    def cap(self) -> int:
        return self._cap

    @property
    def ledger(self) -> Ledger:
        return self._ledger

    @property
    def refusals(self) -> int:
        return self._keeper.books.refusals

    def decide(self, call: Call) -> ChainOutcome:
        """Ask the gates in order, up to the first denial. A refusal is counted here."""
        if whole("the turn", call.turn) < self._turn:
            raise ValueError(f"turns cannot run backwards: {call.turn} comes after {self._turn}")
        gates, asked, reason = self._gates, 0, None
        while _consults_next(asked, len(gates), reason is not None):
            reason = _ask(gates[asked], call, self._ledger)
            asked += 1
        self._turn = call.turn
        if reason is None:
            return ChainOutcome(call, self._passes)
        denial = GateDecision(gates[asked - 1].name, False, reason)
        self._keeper.enter(Ending.REFUSED, call.turn, call.tool, 0)
        return ChainOutcome(call, (*self._passes[: asked - 1], denial))

    def book(self, outcome: ChainOutcome, output: str, *, failed: bool = False) -> Observation:
        """Cut an allowed call's output to what may be shown, and give a success its row.

        Call it once for each call. An error text is not booked, so only the cap limits it.
        """
        call = outcome.call
        if outcome.decisions is not self._passes and not outcome.allowed:
            raise ValueError(f"the call of {call.tool!r:.100} was refused, so it has no result")
        if not isinstance(output, str):
            raise TypeError(f"the output must be a string, not {type(output).__name__}")
        budget = None if failed or self._budget is None else self._budget.tokens
        limit = _allowance(self._cap, self._ledger.tokens, budget)
        tokens = output_tokens = self._count(output)
        if tokens > limit:
            output = cut(output, limit, self._count)
            tokens = self._count(output) if output else 0  # some counters charge for nothing
        ending = Ending.FAILED if failed else Ending.SUCCEEDED
        row = self._keeper.enter(ending, call.turn, call.tool, tokens)
        return Observation(output, tokens, output_tokens, row)

    def run(self, call: Call, tool: Callable[[Call], str]) -> tuple[ChainOutcome, str]:
        """Decide, run `tool` if allowed, and book. Gives the outcome and the text for the model."""
        outcome = self.decide(call)
        if denial := outcome.denial:
            text = f"refused by {denial.gate}: {denial.reason}"
            too_long = self._count(text) > self._cap
            return outcome, cut(text, self._cap, self._count) if too_long else text
        try:
            output = tool(call)
        except Exception as error:
            return outcome, self.book(outcome, _describe(error), failed=True).text
        return outcome, self.book(outcome, output).text

    def _count(self, text: str) -> int:
        return whole("the token counter's answer", self._counter(text))


def _ask(gate: Gate, call: Call, ledger: Ledger) -> str | None:
    """The gate's reason to deny. Whatever is not a plain None denies."""
    try:
        answer: object = gate.check(call, ledger)
    except Exception as error:
        return f"the gate crashed: {_describe(error)}"
    if answer is None:
        return None
    if isinstance(answer, str):
        return answer if answer.strip() else "the gate gave no reason"
    return f"the gate returned {type(answer).__name__}, not a reason or None"


def _describe(error: Exception) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except (Exception, SystemExit):  # its own __str__ is broken
        return type(error).__name__


def _check_chain(gates: Sequence[Gate]) -> None:
    for gate in gates:
        if isinstance(gate, type) or not (hasattr(gate, "name") and hasattr(gate, "check")):
            raise TypeError(f"{gate!r:.60} is not a gate; wrap a function as CustomGate(name, it)")
        if inspect.iscoroutinefunction(gate.check) or not callable(gate.check):
            raise TypeError(f"the check of the gate {gate.name!r} must be a synchronous function")
        if gate.name in ORDER and not isinstance(gate, _BUILT_IN):
            raise ValueError(f"the name {gate.name!r} belongs to a built-in gate")
    names = texts("the gates' names", (gate.name for gate in gates))
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"the chain has two gates named {name!r}")
    for earlier, later in pairwise(BuiltIn(name) for name in names if name in ORDER):
        if not _may_precede(earlier, later):
            raise ValueError(
                f"the {later} gate must stand before the {earlier} gate: "
                f"the order is {', '.join(ORDER)}"
            )
