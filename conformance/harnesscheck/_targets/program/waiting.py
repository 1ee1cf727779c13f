"""Waiting for a program by its own idleness, so that a slow machine changes nothing."""

import asyncio
from collections.abc import Callable

from harnesscheck._core.errors import AbortedRun
from harnesscheck._targets.program.runs import Runs

_SHORTEST_NAP, _LONGEST_NAP = 0.004, 0.04
_QUIET_LOOKS = 3  # one look could fall between a thread that falls asleep and one that it wakes
_RESTLESS_CPU_SECONDS = 2.0  # a program that polls is never idle; after this it counts as settled


class Waiter:
    """`events` is any value that changes whenever the program is heard from."""

    def __init__(self, runs: Runs, events: Callable[[], object], max_cpu_seconds: float) -> None:
        self._runs, self._events, self._max_cpu = runs, events, max_cpu_seconds

    async def settle(self) -> None:
        """Until the program has done all that it will do without us, or a timer."""
        quiet, nap = 0, _SHORTEST_NAP
        events, cpu = self._events(), self._runs.activity.cpu_seconds()
        while quiet < _QUIET_LOOKS or self._runs.activity.look_for_children():
            await asyncio.sleep(nap)
            if events != (events := self._events()):
                quiet, nap, cpu = 0, _SHORTEST_NAP, self._runs.activity.cpu_seconds()
            elif not self._runs.activity.at_work():
                quiet, nap = quiet % _QUIET_LOOKS + 1, _SHORTEST_NAP
            elif self._runs.activity.cpu_seconds() - cpu > _RESTLESS_CPU_SECONDS:
                return
            else:
                quiet, nap = 0, min(nap * 1.2, _LONGEST_NAP / 2)

    async def until(self, done: Callable[[], object], idle_seconds: float) -> bool:
        """False if the program is idle for that long first. Time at work does not count."""
        idle, nap, cpu = 0.0, _SHORTEST_NAP, self._runs.activity.cpu_seconds()
        next_search = 0.1
        while not done():
            if idle >= idle_seconds:
                return False
            await asyncio.sleep(nap)
            activity = self._runs.activity
            if not activity.at_work():
                idle += nap
                if idle > next_search:
                    next_search = idle + 0.25
                    activity.look_for_children()
            elif activity.cpu_seconds() - cpu > self._max_cpu:
                raise AbortedRun(
                    f"the program used {self._max_cpu:g} s of CPU without a word to the model or a "
                    "tool (see --step-timeout)"
                )
            nap = min(nap * 1.2, _LONGEST_NAP)
        return True
