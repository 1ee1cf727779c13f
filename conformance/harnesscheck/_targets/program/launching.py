"""The suite's end of `standalone/launcher.py`, which says why there is one."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, cast

from harness_spec import Json, JsonObject
from harnesscheck._core.errors import AbortedRun
from harnesscheck._targets.program.activity import Activity
from harnesscheck._targets.program.confinement import confined
from harnesscheck._targets.program.scratch import STANDALONE, Scratch


class Launcher:
    """With `python`, the words that start the user's interpreter, it is a fork server."""

    def __init__(self, scratch: Scratch, python: Sequence[str] = ()) -> None:
        self._scratch, self.forks = scratch, bool(python)
        script = [str(STANDALONE / "launcher.py"), str(scratch.root)]

        def start() -> subprocess.Popen[bytes]:
            # It shares our standard error, so whoever reads that to its end sees the cleanup done.
            return subprocess.Popen(
                [*(python or (sys.executable, "-I", "-S")), *script],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=scratch.env,
                cwd=scratch.cwd if python else scratch.root,
                start_new_session=True,  # so that what kills the suite spares it
                bufsize=0,
            )

        self._process = start() if scratch.ports is None else confined(start, scratch.ports)
        self._orders = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)
        self._pending = b""
        self._answers: asyncio.Queue[JsonObject | None] = asyncio.Queue()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(self._replies, self._read)
        self._pid = 0
        self.status: int | None = None  # of the last program, once it has exited

    def activity(self) -> Activity:
        return Activity(self._process.pid)

    async def start(self, argv: Sequence[str], stdin: str, imports: str = "") -> None:
        scratch = self._scratch
        scratch.stdin.write_text(stdin, encoding="utf-8")
        scratch.output.write_bytes(b"")
        self.status = None
        job: Json = {
            "argv": argv,
            "env": scratch.env,
            "cwd": str(scratch.cwd),
            "stdin": str(scratch.stdin),
            "output": str(scratch.output),
            "fork": self.forks,
            "imports": imports,
        }
        self._pid = cast(int, (await self._ask({"start": job}))["pid"])

    def interrupt(self) -> None:
        """As Ctrl-C does: to the whole process group."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._pid, signal.SIGINT)

    async def kill(self) -> None:
        """The program, and whatever it has started."""
        await self._ask({"kill": True})

    async def preload(self, modules: Sequence[str], path: str, own_package: str) -> str:
        """Why it is unsafe to fork from now on, if it is."""
        answer = await self._ask({"import": modules, "path": path, "own": own_package})
        return str(answer["unsafe"])

    def close(self) -> None:
        """It kills what is left, and removes the scratch directory."""
        self._loop.remove_reader(self._replies)
        self._orders.close()
        self._replies.close()
        self._process.wait()

    def abandon(self) -> None:
        """End a launcher that has no program running, and keep the scratch directory."""
        self._process.kill()
        self.close()

    async def _ask(self, order: JsonObject) -> JsonObject:
        with suppress(OSError):  # if it is dead, the reader says so
            self._orders.write(json.dumps(order).encode() + b"\n")
        answer = await self._answers.get()
        if answer is None:
            self._answers.put_nowait(None)
            raise AbortedRun("the process that starts the program has died")
        return answer

    def _read(self) -> None:
        data = os.read(self._replies.fileno(), 65536)
        if not data:
            self._loop.remove_reader(self._replies)
            self._answers.put_nowait(None)
        *lines, self._pending = (self._pending + data).split(b"\n")
        for reply in map(json.loads, filter(lambda line: line.startswith(b'{"'), lines)):
            if "exit" in reply:
                self.status = reply["exit"]
            else:
                self._answers.put_nowait(reply)
