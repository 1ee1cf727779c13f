"""Keeps one worker process: hands it jobs, and ends it when it hangs."""

import contextlib
import math
import os
import pickle
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from typing import IO, cast

from harnesscheck._core.errors import UsageError
from harnesscheck._core.location import location_in_output
from harnesscheck._isolation.journal import SIZE, Journal
from harnesscheck._isolation.worker import Hello, Order, Source
from harnesscheck._search.tally import Lost

OUT_OF_TIME = "the search ran out of real time (see --part-timeout)"

_BETWEEN_SCENARIOS = 180.0  # seconds for loading a target, or for the suite's own work
_STACK_SAMPLES = 4  # one may fall between two of a slow target's calls
_TAIL_BYTES = 8192
_START = "from harnesscheck._isolation.worker import main; main()"
_GONE = object()


@dataclass(frozen=True)
class Patience:
    step: float  # seconds
    deadline: float = math.inf  # by `time.monotonic`, for the whole job


class Died(Exception):
    def __init__(self, lost: Lost, output: str, hung: bool = False) -> None:
        super().__init__(lost.reason)
        self.lost, self.output, self.hung = lost, output, hung


class Worker:
    def __init__(self, source: Source) -> None:
        self._folder = tempfile.mkdtemp(prefix="harnesscheck-")
        journal = os.path.join(self._folder, "journal")
        with open(journal, "wb") as file:
            file.truncate(SIZE)
            if sys.platform == "linux":  # or a full disk would kill the worker, as if by the target
                os.posix_fallocate(file.fileno(), 0, SIZE)
        self._journal = Journal(journal)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # A fixed hash seed keeps the order of a target's sets the same from run to run.
            env={"PYTHONHASHSEED": "0", **os.environ, "HYPOTHESIS_STORAGE_DIRECTORY": self._folder},
            start_new_session=True,
        )
        self._replies: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._tail = b""
        self._echo = source.trace
        self._readers = [
            threading.Thread(target=read, daemon=True) for read in (self._read, self._read_output)
        ]
        for reader in self._readers:
            reader.start()
        self._send(Hello(source, journal, tuple(sys.path)))

    def ask(self, order: Order, patience: Patience) -> object:
        self._send(order)
        return self.reply(patience)

    def reply(self, patience: Patience) -> object:
        """Raises Died if the worker crashes, or spends too long on one step or on the whole."""
        pulse, since = self._journal.pulse(), time.monotonic()
        while True:
            with contextlib.suppress(queue.Empty):
                reply = self._replies.get(timeout=0.1)
                if reply is _GONE:
                    raise self._died(f"the process ended with {self._exit_status()}")
                if isinstance(reply, UsageError):
                    raise reply
                return reply
            if pulse != (pulse := self._journal.pulse()):
                since = time.monotonic()
            limit = patience.step if pulse[1] else max(patience.step, _BETWEEN_SCENARIOS)
            if time.monotonic() - since > limit:
                self._ask_for_stack()
                raise self._died(f"the target did not yield for {limit:g} s of real time", True)
            if time.monotonic() > patience.deadline:
                self._ask_for_stack()
                raise Died(Lost(None, self._died(OUT_OF_TIME).lost.reason), "")

    def kill(self) -> None:
        """Safe from any thread."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self._stop()
        with contextlib.suppress(OSError):
            cast(IO[bytes], self._process.stdin).close()
        self._journal.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _stop(self) -> None:
        self.kill()
        self._process.wait()
        for reader in self._readers:
            reader.join(timeout=1)

    def _send(self, message: object) -> None:
        pipe = cast(IO[bytes], self._process.stdin)
        with contextlib.suppress(OSError):  # if it is dead, `reply` will say so
            pipe.write(pickle.dumps(message))
            pipe.flush()

    def _read(self) -> None:
        with (
            cast(IO[bytes], self._process.stdout) as pipe,
            contextlib.suppress(EOFError, pickle.UnpicklingError),
        ):
            while True:
                self._replies.put(pickle.load(pipe))
        self._replies.put(_GONE)

    def _read_output(self) -> None:
        with cast(IO[bytes], self._process.stderr) as pipe:
            while chunk := os.read(pipe.fileno(), 65536):
                self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
                if self._echo:
                    with contextlib.suppress(OSError):
                        sys.stderr.buffer.write(chunk)
                        sys.stderr.flush()

    def _ask_for_stack(self) -> None:
        if sys.platform == "win32":
            return
        for _ in range(_STACK_SAMPLES):
            self._process.send_signal(signal.SIGUSR1)
            time.sleep(0.3)
            if location_in_output(self._tail.decode(errors="replace")):
                return

    def _exit_status(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=2)
        code = self._process.returncode
        return next((s.name for s in signal.Signals if -s == code), f"status {code}")

    def _died(self, what: str, hung: bool = False) -> Died:
        self._stop()
        output = self._tail.decode(errors="replace")
        return Died(Lost(self._journal.scenario(), what + location_in_output(output)), output, hung)
