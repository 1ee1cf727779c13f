"""The pool of slots, first come first served."""

from collections import OrderedDict
from collections.abc import Callable

from harness_impl.dispatch._decisions import busy_after_release, busy_after_request


class Slots:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.busy = 0
        self.waiting: OrderedDict[Callable[[], None], None] = OrderedDict()

    def request(self, start: Callable[[], None]) -> None:
        """Call `start` once it has a slot, which it must release."""
        before, self.busy = self.busy, busy_after_request(self.busy, self._limit)
        if self.busy == before:
            self.waiting[start] = None
        else:
            start()

    def withdraw(self, start: Callable[[], None]) -> None:
        self.waiting.pop(start, None)

    def release(self) -> None:
        before, self.busy = self.busy, busy_after_release(self.busy, bool(self.waiting))
        if self.busy == before:
            start, _ = self.waiting.popitem(last=False)
            start()
