"""A tool's result as text for the planner. By now the tool has run, so nothing may raise."""

import json
import logging
from collections.abc import Callable

from harness_impl.gate import estimate_tokens

_ENCODER = json.JSONEncoder(ensure_ascii=False, default=str)
_logger = logging.getLogger("harness_impl")


def as_text(result: object) -> str:
    if isinstance(result, str):
        return result
    for render in (_ENCODER.encode, repr):
        try:
            return render(result)
        except Exception:
            continue
    return f"<a {type(result).__name__} that cannot be shown>"


def forgiving(count: Callable[[str], int]) -> Callable[[str], int]:
    """A tokenizer may reject a tool's output, for a special token in it, say."""
    if count is estimate_tokens:
        return count
    if not callable(count) or type(count("text")) is not int:
        raise TypeError("count_tokens must be a function from a text to a whole number")

    def counted(text: str) -> int:
        try:
            tokens = count(text)
            if type(tokens) is not int or tokens < 0:
                raise ValueError(f"{tokens!r} is not a number of tokens")
        except Exception:
            _logger.exception("count_tokens failed, so the default counter stands in")
            return estimate_tokens(text)
        return tokens

    return counted
