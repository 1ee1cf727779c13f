"""The times in a program's facts.

The judge reads an attempt's age to tell whether a timer may have ended it. If real time were
recorded, verdicts and timelines would vary with the machine's load. So the clock stands still,
except where a step lets time pass, and where an attempt has really been open for so long that the
program's timer may have fired: then the judge has to know.
"""

import time

_SHORTEST_UNDECLARED_TIMEOUT = 4.0  # seconds; the usual defaults begin at 5


class ProgramClock:
    def __init__(self, tool_timeout: float | None) -> None:
        self._timeout = tool_timeout or _SHORTEST_UNDECLARED_TIMEOUT
        self._margin = 0.8 if tool_timeout else 1.0
        self._ms = 0
        self._step_began = time.monotonic()
        self._open: dict[int, tuple[int, float]] = {}  # by attempt: our reading, and the real one

    def begin_step(self) -> None:
        self._step_began = time.monotonic()

    def now_ms(self) -> int:
        for started_ms, started in self._open.values():
            if time.monotonic() - started >= self._timeout * self._margin:
                self.reach(started_ms + round(self._timeout * 1000))
        return self._ms

    def reach(self, ms: int) -> None:
        self._ms = max(self._ms, ms)

    def attempt_started(self, attempt: int) -> None:
        # The program's timer starts before its request arrives, but not before the step did.
        self._open[attempt] = (self._ms, self._step_began)

    def attempt_ended(self, attempt: int) -> None:
        del self._open[attempt]
