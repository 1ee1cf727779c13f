"""Who is asked next, who denies, how much is shown, and what is booked."""

from harness_spec._contracts import ensure, implies, require
from harness_spec.gate._values import ORDER, Books, BuiltIn, Ending, Totals

DEFAULT_CAP = 8_000


@ensure(lambda earlier, later, result: implies(earlier is later, not result))
@ensure(lambda later, result: implies(later is BuiltIn.WHITELIST, not result))
@ensure(lambda earlier, result: implies(earlier is BuiltIn.PER_TOOL, not result))
@ensure(
    lambda earlier, later, result: implies(
        earlier is BuiltIn.BUDGET, result == (later is BuiltIn.PER_TOOL)
    )
)
@ensure(
    lambda earlier, later, result: implies(
        later is BuiltIn.REGEX, result == (earlier is BuiltIn.WHITELIST)
    )
)
def may_precede(earlier: BuiltIn, later: BuiltIn) -> bool:
    """Whether a chain may hold these two built-in gates in this order."""
    return ORDER.index(earlier) < ORDER.index(later)


@require(lambda consulted, gates: 0 <= consulted <= gates)
@ensure(lambda denied, result: not (denied and result))
@ensure(lambda consulted, gates, denied, result: denied or result == (consulted != gates))
def consults_next(consulted: int, gates: int, denied: bool) -> bool:
    """Whether a chain of `gates` gates asks another: the first denial wins."""
    return not denied and consulted < gates


@require(lambda window: window >= 0)
@ensure(
    lambda turn, ledger, window, refresher, result: (
        result != (refresher or ledger.rows <= 0 or turn <= ledger.latest_turn + window)
    )
)
def is_stale(turn: int, ledger: Totals, window: int, refresher: bool) -> bool:
    """Whether the recency gate denies a call in `turn`."""
    return ledger.rows > 0 and not refresher and turn - ledger.latest_turn > window


@require(lambda used, budget: used >= 0 and budget >= 0)
@ensure(lambda used, budget, result: result != (used + 1 <= budget))
def is_spent(used: int, budget: int) -> bool:
    """Whether a budget gate denies: not one more token fits. A tool's share is such a budget."""
    return used >= budget


@require(lambda cap, used: cap >= 0 and used >= 0)
@ensure(
    lambda cap, used, budget, result: (
        0 <= result <= cap
        and (budget is None or result == 0 or used + result <= budget)  # never overshot
        and (result == cap or (budget is not None and used + result >= budget))  # none withheld
    )
)
def allowance(cap: int, used: int, budget: int | None) -> int:
    """The most tokens of one result that the model may be shown."""
    return cap if budget is None else max(0, min(cap, budget - used))


@require(lambda turn, tokens: turn >= 0 and tokens >= 0)
@ensure(
    lambda books, ending, turn, tokens, result: (
        result.refusals - books.refusals == (1 if ending is Ending.REFUSED else 0)
        and (
            _gained_one_row(books.ledger, result.ledger, turn, tokens)
            if ending is Ending.SUCCEEDED
            else result.ledger == books.ledger
        )
    )
)
def book(books: Books, ending: Ending, turn: int, tokens: int) -> Books:
    """The books after a call has ended, the model having been told `tokens` tokens about it."""
    ledger = books.ledger
    match ending:
        case Ending.REFUSED:
            return Books(ledger, books.refusals + 1)
        case Ending.FAILED:
            return books
        case Ending.SUCCEEDED:
            latest = max(ledger.latest_turn, turn)  # results may come in out of order
            return Books(Totals(ledger.rows + 1, ledger.tokens + tokens, latest), books.refusals)


def _gained_one_row(before: Totals, after: Totals, turn: int, tokens: int) -> bool:
    return (
        after.rows - before.rows == 1
        and after.tokens - before.tokens == tokens
        and after.latest_turn in (before.latest_turn, turn)
        and after.latest_turn >= before.latest_turn
        and after.latest_turn >= turn
    )
