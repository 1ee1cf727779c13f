"""Counting tokens, and cutting a text to a number of them."""

from collections.abc import Callable

MARK = "\n[truncated]"


def estimate_tokens(text: str) -> int:
    """A quarter of a token for each ASCII character, rounded up, and one for any other."""
    narrow = len(text) if text.isascii() else len(text.encode("ascii", "ignore"))
    return (narrow + 3) // 4 + len(text) - narrow


def cut(text: str, limit: int, count: Callable[[str], int]) -> str:
    """The start of a text that is over `limit`, with the mark if that fits, within `limit`.

    Only a length that has been counted is chosen, so the limit holds even for a tokenizer that
    counts a longer text lower. The search doubles first, so its cost follows the limit.
    """
    mark = MARK if count(MARK) <= limit else ""

    def fits(length: int) -> bool:
        return length < len(text) and count(text[:length] + mark) <= limit

    good, bad = 0, max(limit, 1)
    while fits(bad):
        good, bad = bad, bad * 2
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if fits(middle) else (good, middle)
    return text[:good] + mark
