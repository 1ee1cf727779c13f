"""Stops a function that never returns. The solver looks at its own clock only when it branches."""

import _thread
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Overdue(Exception):
    """The work was interrupted because its time was up."""


@contextmanager
def stopped_after(seconds: float) -> Iterator[None]:
    """Python can interrupt only its main thread, so in any other this does nothing."""
    finished, fired = threading.Event(), threading.Event()

    def watch() -> None:
        wait = min(seconds, threading.TIMEOUT_MAX)
        while not finished.wait(wait):
            fired.set()
            _thread.interrupt_main()
            wait = 1.0  # and again, in case a finaliser swallowed it

    in_main = threading.current_thread() is threading.main_thread()
    # A shell's background job ignores SIGINT, and then `interrupt_main` would do nothing.
    ignored = in_main and signal.getsignal(signal.SIGINT) is signal.SIG_IGN
    if ignored:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if in_main:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    except KeyboardInterrupt:
        if fired.is_set():
            raise Overdue from None
        raise
    finally:
        finished.set()
        if ignored:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
