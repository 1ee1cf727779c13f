"""The ledger: what the model has been shown, with running totals."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import overload

from harness_impl._hot import hot
from harness_spec.gate import Books, Ending, Row, Totals, book

_book = hot(book)


class Bookkeeper:
    """The one writer. Only the chain holds it; everyone else gets a `Ledger`."""

    def __init__(self, refusals: int) -> None:
        self.books = Books(refusals=refusals)
        self.rows: list[Row] = []
        self.by_tool: Counter[str] = Counter()

    def enter(self, ending: Ending, turn: int, tool: str, tokens: int) -> Row | None:
        """Every ending comes through here, and the spec alone says whether it earns a row."""
        self.books = _book(self.books, ending, turn, tokens)
        if self.books.ledger.rows == len(self.rows):
            return None
        row = Row(turn, tool, tokens)
        self.rows.append(row)
        self.by_tool[tool] += tokens
        return row


class Ledger(Sequence[Row]):
    """A live, read-only view of a chain's rows. No total costs more as they grow."""

    __slots__ = ("_keeper",)

    def __init__(self, keeper: Bookkeeper) -> None:
        self._keeper = keeper

    @property
    def totals(self) -> Totals:
        return self._keeper.books.ledger

    @property
    def tokens(self) -> int:
        return self._keeper.books.ledger.tokens

    @property
    def latest_turn(self) -> int | None:
        return self.totals.latest_turn if self.totals.rows else None

    def tokens_of(self, tool: str) -> int:
        return self._keeper.by_tool[tool]

    def __len__(self) -> int:
        return len(self._keeper.rows)

    def __iter__(self) -> Iterator[Row]:
        return iter(self._keeper.rows)

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | Sequence[Row]:
        return self._keeper.rows[index]

    def __repr__(self) -> str:
        return f"<Ledger rows={len(self)} tokens={self.tokens} latest_turn={self.latest_turn}>"
