"""What a worker is running right now, in memory that its supervisor can read after it has died."""

import io
import mmap
import pickle
import struct
from collections.abc import Sequence

from harnesscheck._core.errors import AbortedRun
from harnesscheck._core.part import Scenario, SomeScenario
from harnesscheck._search.run import Watch
from harnesscheck._search.tally import Lost

SIZE = 8 * 2**20
_REMEMBERED, _SMALL = 2000, 2000  # how many entries are kept pickled, and of how many bytes
_HEAD = struct.Struct("QQ")  # a pulse, and where the entries end; 0 between scenarios


class Journal(Watch):
    def __init__(self, path: str) -> None:
        with open(path, "r+b") as file:
            self._memory = mmap.mmap(file.fileno(), SIZE)
        self._pulse = self._end = 0
        self._entries: list[object] = []
        self._pickled: dict[int, tuple[object, bytes]] = {}  # by id, which holding it keeps unique
        self.fatal: Sequence[Lost] = ()  # these killed an earlier worker, so they are not run

    def begin(self, setup: object) -> None:
        self._end = _HEAD.size
        self._entries.clear()
        self.step(setup)

    def step(self, step: object) -> None:
        if self.fatal:
            self._entries.append(step)
            so_far = Scenario(self._entries[0], tuple(self._entries[1:]))
            for lost in self.fatal:
                if lost.scenario == so_far:
                    raise AbortedRun(lost.reason)
        _, entry = self._pickled.get(id(step)) or self._pickle(step)
        if self._end + len(entry) <= SIZE:
            self._memory[self._end : self._end + len(entry)] = entry
            self._end += len(entry)
        self.beat()

    def beat(self) -> None:
        self._pulse += 1
        _HEAD.pack_into(self._memory, 0, self._pulse, self._end)

    def end(self) -> None:
        self._end = 0
        self.beat()

    def pulse(self) -> tuple[int, bool]:
        """A number that changes with every step, and whether a scenario is under way."""
        pulse, end = _HEAD.unpack_from(self._memory)
        return pulse, end > 0

    def scenario(self) -> SomeScenario | None:
        _, end = _HEAD.unpack_from(self._memory)
        stream, entries = io.BytesIO(self._memory[_HEAD.size : end]), []
        while stream.tell() < end - _HEAD.size:
            entries.append(pickle.load(stream))
        return Scenario(entries[0], tuple(entries[1:])) if entries else None

    def close(self) -> None:
        self._memory.close()

    def _pickle(self, step: object) -> tuple[object, bytes]:
        """A search takes the same frozen steps again and again, and pickling one is slow."""
        pair = step, pickle.dumps(step)
        if len(self._pickled) == _REMEMBERED:
            self._pickled.clear()
        if len(pair[1]) <= _SMALL:
            self._pickled[id(step)] = pair
        return pair
