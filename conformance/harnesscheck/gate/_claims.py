"""Claims on the chain, the boundaries of its gates, the ledger and the output cap."""

from harness_spec.gate import (
    Books,
    BuiltIn,
    Ending,
    Totals,
    allowance,
    book,
    consults_next,
    is_spent,
    is_stale,
    may_precede,
)
from harnesscheck._core.claim import assume, claim


@claim("gate.order")
def built_in_gates_have_one_order(earlier: BuiltIn, later: BuiltIn) -> bool:
    """Two built-in gates may stand only as in whitelist, regex, recency, budget, per-tool."""
    order = "whitelist regex recency budget per-tool"
    return may_precede(earlier, later) == (order.find(earlier.value) < order.find(later.value))


def _on_course(consulted: int, denied: bool, gates: int, first: int) -> bool:
    return 0 <= consulted <= gates and consulted <= first + 1 and denied == (consulted > first)


@claim("gate.order", "gate.short-circuits")
def the_first_denial_wins(consulted: int, denied: bool, gates: int, first: int) -> bool:
    """By induction along a chain of any length: it consults each gate up to the first that
    denies, and none after it. If none denies, it consults them all."""
    # `first` is the place of the first gate that would deny, or `gates` if none would.
    assume(0 <= first <= gates and _on_course(consulted, denied, gates, first))
    if not _on_course(0, False, gates, first):
        return False
    if consults_next(consulted, gates, denied):
        return _on_course(consulted + 1, consulted == first, gates, first)
    return denied == (first < gates) and consulted == (first + 1 if denied else gates)


@claim("gate.recency")
def recency_turns_at_the_window(ledger: Totals, window: int, distance: int) -> bool:
    """Every turn up to the ledger's latest plus the window passes, and every later one is
    denied."""
    assume(ledger.rows >= 1 and window >= 0 and distance >= 0)
    last = ledger.latest_turn + window
    passes = not is_stale(last - distance, ledger, window, False)
    return passes and is_stale(last + 1 + distance, ledger, window, False)


@claim("gate.recency", "gate.recency-recovers")
def recency_never_locks_out(books: Books, turn: int, window: int, tokens: int) -> bool:
    """An empty ledger passes, a refresher always passes, and after a success every tool passes
    for a whole window."""
    assume(turn >= 0 and window >= 0 and tokens >= 0)
    refreshed = book(books, Ending.SUCCEEDED, turn, tokens).ledger
    return not (
        is_stale(turn, Totals(), window, False)
        or is_stale(turn, books.ledger, window, True)
        or is_stale(turn + window, refreshed, window, False)
    )


@claim("gate.budget", "gate.per-tool-budget")
def a_budget_turns_when_it_is_reached(tokens: int, gap: int) -> bool:
    """A budget, or a tool's share, passes while one token is left, and denies from the moment
    that it is reached."""
    assume(tokens >= 0 and gap >= 0)
    return not is_spent(tokens, tokens + 1 + gap) and is_spent(tokens + gap, tokens)


@claim("gate.refusal-never-in-ledger")
def refusals_never_enter_the_ledger(books: Books, turn: int, tokens: int) -> bool:
    """For any books, turn and size, a refusal leaves the ledger's totals as they were."""
    assume(turn >= 0 and tokens >= 0)
    return book(books, Ending.REFUSED, turn, tokens).ledger == books.ledger


def _tallies(books: Books, refusals: int, successes: int, shown: int) -> bool:
    ledger = books.ledger
    return books.refusals == refusals and ledger.rows == successes and ledger.tokens == shown


@claim("gate.refusals-counted", "gate.ledger-only-successes")
def the_books_tally_with_what_happened(
    books: Books, refusals: int, successes: int, shown: int, ending: Ending, turn: int, tokens: int
) -> bool:
    """By induction from empty books: the refusal count equals the refusals, the rows equal the
    successes, and the tokens equal those that the successes showed."""
    assume(turn >= 0 and tokens >= 0 and _tallies(books, refusals, successes, shown))
    if ending is Ending.REFUSED:
        refusals += 1
    if ending is Ending.SUCCEEDED:
        successes, shown = successes + 1, shown + tokens
    after = book(books, ending, turn, tokens)
    return _tallies(Books(), 0, 0, 0) and _tallies(after, refusals, successes, shown)


@claim("gate.ledger-only-successes")
def totals_only_grow(books: Books, ending: Ending, turn: int, tokens: int) -> bool:
    """However a call ends, and in whatever order results come, no total falls: not the rows, the
    tokens, the latest turn or the refusals."""
    assume(turn >= 0 and tokens >= 0)
    after = book(books, ending, turn, tokens)
    return (
        after.refusals >= books.refusals
        and after.ledger.rows >= books.ledger.rows
        and after.ledger.tokens >= books.ledger.tokens
        and after.ledger.latest_turn >= books.ledger.latest_turn
    )


@claim("gate.truncates-after-run")
def truncation_keeps_to_the_cap(cap: int, used: int, budget: int | None, size: int) -> bool:
    """The tokens allowed for a result are never negative or above the cap, and a result that
    fits both the cap and the budget is allowed whole."""
    assume(cap >= 0 and used >= 0 and size >= 0)
    allowed = allowance(cap, used, budget)
    fits = size <= cap and (budget is None or used + size <= budget)
    return 0 <= allowed <= cap and (size <= allowed or not fits)


@claim("gate.budget-never-overshot")
def the_token_budget_is_never_overshot(
    books: Books, budget: int, cap: int, ending: Ending, turn: int, shown: int
) -> bool:
    """By induction from empty books: while each result is cut to its allowance, the ledger's
    tokens never pass the budget."""
    assume(0 <= books.ledger.tokens <= budget and cap >= 0 and turn >= 0)
    assume(0 <= shown <= allowance(cap, books.ledger.tokens, budget))
    after = book(books, ending, turn, shown)
    return Books().ledger.tokens == 0 and 0 <= after.ledger.tokens <= budget
