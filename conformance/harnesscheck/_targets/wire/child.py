"""An adapter's process: a line in, a line out, never a hang, and nothing of it left behind."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO, cast

from harnesscheck._targets.wire.messages import MAX_LINE

_TAIL_BYTES, _TAIL_LINES = 2000, 12
_POLL = 0.1  # seconds
# Leads the child's process group, and kills it once our end of the pipe closes. That needs no
# help from us, so it also works when we are killed.
_TETHER = "read line; kill -s KILL 0"


class Gone(Exception):
    """The process has ended or stalled, and has been killed."""


class Child:
    """`overhear` is given what the process writes to standard error, as it comes."""

    def __init__(self, command: str, overhear: Callable[[bytes], object]) -> None:
        self._tether = None
        if sys.platform != "win32":
            self._tether = subprocess.Popen(
                _TETHER,
                shell=True,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                process_group=0,
            )
        self._process = subprocess.Popen(
            command,
            shell=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            process_group=self._tether.pid if self._tether else None,
        )
        self.killed = False
        self._overhear = overhear
        self._tail = b""
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._threads = [
            threading.Thread(target=work, daemon=True) for work in (self._carry, self._drain)
        ]
        for thread in self._threads:
            thread.start()

    def exchange(self, line: bytes, timeout: float) -> bytes:
        """The next line that is not blank, cut after MAX_LINE + 1 bytes. Raises Gone."""
        try:
            self._requests.put(line)
            return self._reply(timeout)
        except BaseException:  # Ctrl-C too: the lock step is lost
            self.kill()
            raise

    def kill(self) -> None:
        if self.killed:
            return
        self.killed = True
        if sys.platform == "win32":
            tree = ["taskkill", "/F", "/T", "/PID", str(self._process.pid)]
            subprocess.run(tree, capture_output=True, check=False)
        elif self._tether is not None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._tether.pid, signal.SIGKILL)
            self._tether.communicate()
        self._process.kill()  # in case it has left its group
        self._process.wait()
        self._requests.put(b"")
        for thread in self._threads:
            thread.join(timeout=1)

    def last_words(self) -> str:
        """The end of its standard error, to add to a message. Kill it first."""
        lines = self._tail.decode(errors="replace").strip().splitlines()[-_TAIL_LINES:]
        if not lines:
            return "\nits standard error is empty"
        return "\nthe end of its standard error:" + "".join(f"\n| {line}" for line in lines)

    def _reply(self, timeout: float) -> bytes:
        deadline, ended = time.monotonic() + timeout, False
        while time.monotonic() < deadline:
            try:
                line = self._replies.get(timeout=_POLL)
            except queue.Empty:
                if ended:  # and a process that it started holds the pipe open
                    raise Gone(self._ending()) from None
                ended = self._process.poll() is not None
            else:
                if line.endswith(b"\n") or len(line) > MAX_LINE:
                    return line
                raise Gone(self._ending() + (" in the middle of a line" if line else ""))
        raise Gone(
            f"did not finish a line of output in {timeout:g} s of real time (it hangs, does not "
            "flush, or needs a longer --step-timeout)"
        )

    def _ending(self) -> str:
        try:
            code = self._process.wait(timeout=1)
        except subprocess.TimeoutExpired:
            return "closed its standard output"
        return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"

    def _carry(self) -> None:
        """In a thread, as both the write and the read may block for good."""
        stdin, stdout = cast(IO[bytes], self._process.stdin), cast(IO[bytes], self._process.stdout)
        with contextlib.suppress(OSError), stdin, stdout:
            while request := self._requests.get():
                with contextlib.suppress(OSError):  # what it wrote before it went still counts
                    stdin.write(request)
                    stdin.flush()
                line = b"\n"
                while line in (b"\n", b"\r\n"):
                    line = stdout.readline(MAX_LINE + 1)
                self._replies.put(line)

    def _drain(self) -> None:
        with cast(IO[bytes], self._process.stderr) as pipe:
            while chunk := os.read(pipe.fileno(), 65536):
                self._tail = (self._tail + chunk)[-_TAIL_BYTES:]
                self._overhear(chunk)
