"""Processes race on the keys of one store while they are killed. No payment may be made twice.

Keys open a few at a time, and every process asks for every open key, so each kill falls among calls
that are starting, paying, saving or waiting. Half of the kills are aimed at the latest payer. The
bank is a file that is only appended to, and knows nothing of keys.
"""

import argparse
import asyncio
import multiprocessing
import os
import random
import shlex
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable
from ctypes import c_int
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path

from harness_impl.dispatch import Call, Dispatcher, Envelope, Error, Ok, Tool, TransientError
from harness_impl.dispatch._store.operator import unknown_outcomes

_WINDOW = 8  # of the latest keys, which a new process asks for
_FORK = multiprocessing.get_context("fork")


@dataclass
class Race:
    store: str | None
    folder: Path
    processes: int = 8
    keys: int = 1000
    kills: int = 500
    restart: Callable[[], object] = bool  # the database; every process is killed afterwards too
    name: str = field(default_factory=lambda: uuid.uuid4().hex[:8])

    def run(self) -> tuple[str, list[str]]:
        """A summary, and the faults."""
        for book in ("paid", "told"):
            (self.folder / book).touch()
        opened = _FORK.RawValue(c_int, 0)
        workers = [self._spawn(opened) for _ in range(self.processes)]
        try:
            for kill in range(1, self.kills + 1):
                before = (self.folder / "paid").stat().st_size
                opened.value = self.keys * kill // self.kills
                if kill == self.kills // 2:
                    self.restart()
                    workers = [self._replace(worker, opened) for worker in workers]
                place = self._victim(workers, before)
                workers[place] = self._replace(workers[place], opened)
        finally:
            for worker in workers:
                worker.kill()
                worker.join()
        return self._judge(
            asyncio.run(self._dispatcher().gather(map(self._call, range(self.keys))))
        )

    def _victim(self, workers: list[BaseProcess], before: int) -> int:
        patience = time.monotonic() + 1
        while (self.folder / "paid").stat().st_size == before and time.monotonic() < patience:
            time.sleep(0.002)
        time.sleep(random.uniform(0, 0.03))
        payers = [receipt.partition("-")[0] for _, receipt in self._read("paid")[-1:]]
        aimed = [place for place, worker in enumerate(workers) if str(worker.pid) in payers]
        return aimed[0] if aimed and random.random() < 0.5 else random.randrange(len(workers))

    def _replace(self, worker: BaseProcess, opened: c_int) -> BaseProcess:
        worker.kill()
        worker.join()
        if worker.exitcode != -9:
            raise RuntimeError(f"a process ended by itself, with status {worker.exitcode}")
        return self._spawn(opened)

    def _spawn(self, opened: c_int) -> BaseProcess:
        worker = _FORK.Process(target=lambda: asyncio.run(self._work(opened)), daemon=True)
        worker.start()
        return worker

    async def _work(self, opened: c_int) -> None:
        dispatcher, asked = self._dispatcher(), max(opened.value - _WINDOW, 0)
        async with asyncio.TaskGroup() as group:
            while True:
                until = opened.value
                for number in range(asked, until):
                    group.create_task(self._insist(dispatcher, number))
                asked = until
                await asyncio.sleep(0.01)

    async def _insist(self, dispatcher: Dispatcher, number: int) -> None:
        """Like a model, it asks again after any error."""
        while isinstance(answer := await dispatcher.submit(self._call(number)), Error):
            await asyncio.sleep(0.2)
        self._append("told", number, str(answer.result))

    def _call(self, number: int) -> Call:
        return Call("pay", {"order": number}, key=f"{self.name}/{number}")

    def _dispatcher(self) -> Dispatcher:
        return Dispatcher([Tool("pay", self._pay)], key_store=self.store, max_attempts=10)

    async def _pay(self, arguments: dict[str, int]) -> str:
        await asyncio.sleep(random.uniform(0, 0.01))
        if random.random() < 0.1:
            raise TransientError("busy")
        receipt = f"{os.getpid()}-{uuid.uuid4().hex[:8]}"
        self._append("paid", arguments["order"], receipt)
        await asyncio.sleep(random.uniform(0, 0.02))
        return receipt

    def _append(self, book: str, number: int, receipt: str) -> None:
        with open(self.folder / book, "ab", buffering=0) as file:
            file.write(f"{number} {receipt}\n".encode())

    def _read(self, book: str) -> list[tuple[int, str]]:
        *lines, _ = (self.folder / book).read_text().split("\n")
        return [(int(number), receipt) for number, receipt in map(str.split, lines)]

    def _judge(self, last: list[Envelope]) -> tuple[str, list[str]]:
        paid, told = self._read("paid"), set(self._read("told"))
        times = Counter(number for number, _ in paid)
        results = {
            (n, str(answer.result)) for n, answer in enumerate(last) if isinstance(answer, Ok)
        }
        errors = {n: answer for n, answer in enumerate(last) if isinstance(answer, Error)}
        listed = {call.key for call in unknown_outcomes(self.store)} if self.store else set()
        faults = [
            *(f"order {n} was paid {count} times" for n, count in times.items() if count > 1),
            *(f"the result of order {n} was told, and then lost" for n, _ in told - results),
            *(f"order {n} has a result, and no such payment" for n, _ in results - set(paid)),
            *(
                f"order {n} failed, and is not listed as unknown: {error.message}"
                for n, error in errors.items()
                if not (error.outcome_unknown and self._call(n).key in listed)
            ),
        ]
        summary = (
            f"{self.processes} processes, {self.keys:,} keys, {self.kills + self.processes} kills: "
            f"{len(paid):,} payments; {len(results):,} results, of which {len(told):,} were told "
            f"during the race; {len(errors)} unknown, of which {len(errors.keys() & times)} paid"
        )
        return summary, faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", metavar="URL", help="default: a new SQLite file")
    parser.add_argument("--restart", metavar="COMMAND", help="restarts the database, half way")
    for name, default in (("processes", 8), ("keys", 1000), ("kills", 500)):
        parser.add_argument(f"--{name}", type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        store = args.store or f"sqlite:///{folder}/keys.db"
        race = Race(store, Path(folder), args.processes, args.keys, args.kills)
        if args.restart:
            race.restart = lambda: subprocess.run(shlex.split(args.restart), check=True)
        summary, faults = race.run()
    print(summary, *faults, f"{len(faults)} faults", sep="\n")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
