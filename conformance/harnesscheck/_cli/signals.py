"""Ctrl-C and SIGTERM, with which CI ends a job. Either deserves a partial report."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_GRACE = 10.0  # seconds for stopping the workers and writing the reports


@contextmanager
def first_signal_interrupts() -> Iterator[Callable[[], None]]:
    """Raise KeyboardInterrupt once, and then ignore signals for long enough to write reports.

    GNU `timeout` signals a process and then its group, so two arrive a moment apart. Call what is
    yielded when the search is over, so that not even a first signal cuts the reports short.
    """
    quiet_until = -math.inf

    def begin_grace() -> None:
        nonlocal quiet_until
        quiet_until = time.monotonic() + _GRACE

    def handle(number: int, frame: object) -> None:
        if time.monotonic() >= quiet_until:
            begin_grace()
            raise KeyboardInterrupt

    numbers = (signal.SIGINT, signal.SIGTERM)
    allowed = threading.current_thread() is threading.main_thread()
    # A job that a shell has put in the background ignores SIGINT, and must go on doing so.
    watched = [n for n in numbers if allowed and signal.getsignal(n) is not signal.SIG_IGN]
    before = {number: signal.signal(number, handle) for number in watched}
    try:
        yield begin_grace
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
