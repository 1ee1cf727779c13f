from itertools import combinations

import pytest
from icontract import ViolationError

from harness_spec._contracts import ensure, require
from harness_spec.gate import (
    ORDER,
    Books,
    Ending,
    Totals,
    allowance,
    book,
    consults_next,
    is_spent,
    is_stale,
    may_precede,
)
from tests.crosshair_support import confirmed


def keeps_refusals_out(booking):
    """For any books, turn and size: a refusal is counted, and the ledger is as it was."""

    @require(lambda turn, tokens: turn >= 0 and tokens >= 0)
    @ensure(lambda books, result: result.ledger == books.ledger)
    @ensure(lambda books, result: result.refusals == books.refusals + 1)
    def refuse(books: Books, turn: int, tokens: int) -> Books:
        return booking(books, Ending.REFUSED, turn, tokens)

    return refuse


def test_crosshair_confirms_that_refusals_never_enter_the_ledger():
    assert confirmed(book)  # the claim assumes its callee's contract, so that is proved too
    assert confirmed(keeps_refusals_out(book))


def test_crosshair_does_not_confirm_it_of_a_ledger_that_books_one_rare_refusal():
    def zero_row(books, ending, turn, tokens):
        old = books.ledger
        rows = old.rows + 1 if turn == 70_001 and old.tokens == 12_345 else old.rows
        return Books(Totals(rows, old.tokens, old.latest_turn), books.refusals + 1)

    assert not confirmed(keeps_refusals_out(zero_row))


@pytest.mark.slow
@pytest.mark.parametrize("decision", [may_precede, consults_next, is_stale, is_spent, allowance])
def test_crosshair_confirms_each_decisions_contract(decision):
    assert confirmed(decision)


def test_the_order_is_whitelist_regex_recency_budget_per_tool():
    assert ORDER == ("whitelist", "regex", "recency", "budget", "per-tool")
    assert all(may_precede(a, b) and not may_precede(b, a) for a, b in combinations(ORDER, 2))


@pytest.mark.parametrize(("turn", "stale"), [(5, False), (8, False), (9, True), (10, True)])
def test_window_3_after_turn_5_ends_with_turn_8(turn, stale):
    assert is_stale(turn, Totals(1, 0, 5), 3, False) is stale


def test_an_empty_ledger_and_a_refresher_are_never_stale():
    assert not is_stale(99, Totals(), 3, False)
    assert not is_stale(99, Totals(1, 0, 5), 3, True)


@pytest.mark.parametrize(
    ("used", "budget", "tokens"), [(0, None, 8), (0, 20, 8), (15, 20, 5), (20, 20, 0), (25, 20, 0)]
)
def test_the_allowance_is_the_lesser_of_the_cap_and_what_is_left(used, budget, tokens):
    assert allowance(8, used, budget) == tokens


def test_a_negative_row_breaks_the_contract():
    with pytest.raises(ViolationError):
        book(Books(), Ending.SUCCEEDED, 1, -1)
