"""Runs a script's confirmations. Nothing in this folder imports harnesscheck, or fakes the clock.

A confirmation returns what it saw. The script exits 1 unless each sees what the scoreboard says.
"""

import asyncio
import os
import sys
from collections.abc import Callable, Coroutine
from typing import NoReturn, TypeAlias

os.environ.update(
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)

Confirmation: TypeAlias = Callable[[], Coroutine[object, None, str]]

_confirmations = []


def confirms(expected: str) -> Callable[[Confirmation], Confirmation]:
    def register(function: Confirmation) -> Confirmation:
        _confirmations.append((function, expected))
        return function

    return register


def main() -> NoReturn:
    failed = False
    for function, expected in _confirmations:
        seen = asyncio.run(function())
        failed |= seen != expected
        print(f"{'confirmed' if seen == expected else 'NOT SEEN ':9} {function.__name__}: {seen}")
    sys.exit(failed)
