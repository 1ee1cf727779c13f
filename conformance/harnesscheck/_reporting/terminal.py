"""Colour and progress, where there is a terminal to show them."""

import os
import sys
import time
from typing import Self, TextIO

WIDTH = 80
_COLOURS = {"red": "31;1", "green": "32", "yellow": "33", "dim": "2", "bold": "1"}


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def wants_colour() -> bool:
    return is_terminal(sys.stdout) and not os.environ.get("NO_COLOR")


def paint(text: str, colour: str, enabled: bool) -> str:
    return f"\x1b[{_COLOURS[colour]}m{text}\x1b[0m" if enabled else text


class ProgressLine:
    """One line on standard error, rewritten in place and wiped at the end. Silent in a pipe."""

    def __init__(self) -> None:
        self._enabled = is_terminal(sys.stderr)
        self._shown_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.wipe()

    def wipe(self) -> None:
        """Clear the line, so that other output can take its place."""
        if self._shown_at:
            self._shown_at = 0.0
            self._write("")

    def show(self, text: str) -> None:
        if self._enabled and time.monotonic() - self._shown_at > 0.1:
            self._shown_at = time.monotonic()
            self._write(text[: WIDTH - 1])

    def _write(self, text: str) -> None:
        print(f"\r{text:<{WIDTH - 1}}\r", end="", file=sys.stderr, flush=True)
