"""The two ways to make a run: start a process, or send a request to one that lives on."""

import asyncio
import json
import signal
import socket
from collections.abc import Sequence
from typing import Protocol

import aiohttp

from harnesscheck._core.errors import AbortedRun
from harnesscheck._targets.program.activity import Activity
from harnesscheck._targets.program.forking import PythonCommand, python_command
from harnesscheck._targets.program.launching import Launcher
from harnesscheck._targets.program.scratch import Scratch
from harnesscheck._targets.program.settings import Program, Service
from harnesscheck._targets.program.table import filled

# Harmless on purpose: nothing here can rule out that some real model gets to read it.
PROMPT = "This is a test by harnesscheck. Answer briefly."
RESUME_PROMPT = "Please go on."


class Runs(Protocol):
    @property
    def ending(self) -> str | None:
        """How the last run ended, in words; None while it is under way."""

    @property
    def activity(self) -> Activity: ...

    async def begin_scenario(self) -> None: ...

    async def start(self, conversation: str, resume: bool) -> None: ...

    def interrupt(self) -> None: ...

    async def kill(self) -> None: ...

    async def end_scenario(self, disturbed: bool) -> bool:
        """Whether the program is gone. `disturbed` says that the scenario may have damaged it."""


class Processes:
    """A process for each run, forked from a warm Python where `warm_up` has made one."""

    def __init__(self, program: Program, scratch: Scratch) -> None:
        self._program, self._scratch = program, scratch
        self._current = self._cold = Launcher(scratch)
        self._warm: Launcher | None = None
        self._python: PythonCommand | None = None
        self._imports = scratch.root / "imports.json"
        self._listing = False
        self.activity = self._cold.activity()

    @property
    def forks(self) -> bool:
        return self._warm is not None

    @property
    def ending(self) -> str | None:
        status = self._current.status
        if status is None:
            return None
        return next((s.name for s in signal.Signals if -s == status), f"exit status {status}")

    async def warm_up(self) -> None:
        """Preload the script's leading imports. The next run lists the rest for `preload_rest`."""
        self._python = python_command(self._scratch.words(self._program.command))
        if self._python is None or not self._program.fork:
            return
        try:
            self._warm = Launcher(self._scratch, self._python.interpreter)
        except OSError:
            return  # a cold start will say what is wrong
        self._listing = True
        await self._preload(self._python.leading_imports(self._scratch.cwd))

    async def preload_rest(self) -> bool:
        """Whether the forks will differ from the last one."""
        self._listing = False
        try:
            modules = json.loads(self._imports.read_bytes())
        except (OSError, ValueError):  # a service, which never exits, has listed nothing
            return False
        await self._preload(modules)
        return self.forks

    async def _preload(self, modules: Sequence[str]) -> None:
        if self._warm is None or self._python is None:
            return
        path = self._python.search_path(self._scratch.cwd)
        try:
            unsafe = await self._warm.preload(modules, path, self._python.own_package)
        except AbortedRun as error:
            unsafe = str(error)
        if unsafe:
            self.stop_forking()

    def stop_forking(self) -> None:
        if self._warm is not None:
            self._warm.abandon()
        self._warm, self._current = None, self._cold

    def close(self) -> None:
        if self._warm is not None:
            self._warm.close()
        self._cold.close()

    async def begin_scenario(self) -> None:
        self._scratch.renew()

    async def start(self, conversation: str, resume: bool) -> None:
        await self.kill()  # whatever the last run left behind
        command = self._program.resume if resume else self._program.command
        prompt = RESUME_PROMPT if resume else PROMPT
        words = self._scratch.words(command, prompt=prompt, conversation=conversation)
        takes_stdin = not self._program.service and not any("{prompt}" in w for w in command)
        stdin = prompt + "\n" if takes_stdin else ""
        python = python_command(words)
        if self._warm is not None and python is not None and self._is_preloaded(python):
            self._current = self._warm
            await self._warm.start(python.arguments, stdin, str(self._imports) * self._listing)
        else:
            self._current = self._cold
            await self._cold.start(words, stdin)
        self.activity = self._current.activity()

    def _is_preloaded(self, python: PythonCommand) -> bool:
        def traits(command: PythonCommand) -> object:
            return command.interpreter, command.own_package, command.search_path(self._scratch.cwd)

        return self._python is not None and traits(python) == traits(self._python)

    def interrupt(self) -> None:
        self._current.interrupt()

    async def kill(self) -> None:
        await self._current.kill()

    async def end_scenario(self, disturbed: bool) -> bool:
        await self.kill()
        return True


class ServiceRuns:
    """A POST for each run, to a service that is started again only if it may be damaged."""

    def __init__(self, service: Service, processes: Processes, port: int) -> None:
        self._service, self._processes, self._port = service, processes, port
        self._alive = False
        self._request: asyncio.Task[str] | None = None

    @property
    def activity(self) -> Activity:
        return self._processes.activity

    @property
    def ending(self) -> str | None:
        if self._request is None or not self._request.done():
            return None
        return self._request.result()

    async def begin_scenario(self) -> None:
        if not self._alive or self._processes.ending is not None:
            await self._processes.begin_scenario()
            await self._processes.start("", resume=False)
            self._alive = True

    async def start(self, conversation: str, resume: bool) -> None:
        values = {"prompt": PROMPT, "conversation": conversation}
        path, body = filled(self._service.path, values), filled(self._service.body, values)
        self._request = asyncio.create_task(self._post(path, body))

    async def _post(self, path: str, body: str) -> str:
        kind = "application/json" if body.lstrip().startswith(('{"', "[", "{ ")) else "text/plain"
        url, headers = f"http://127.0.0.1:{self._port}{path}", {"Content-Type": kind}
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=None)) as session:
            while self._processes.ending is None:
                try:
                    async with session.post(
                        url, data=body, headers=headers, allow_redirects=False
                    ) as response:
                        await response.read()
                        return f"HTTP {response.status}"
                except aiohttp.ClientConnectorError:
                    await asyncio.sleep(0.02)  # it is still starting
                except aiohttp.ClientError:
                    return "a dropped connection"
        return f"the service's {self._processes.ending}"

    def interrupt(self) -> None:
        raise AbortedRun("a service is not interrupted")

    async def kill(self) -> None:
        raise AbortedRun("a service is not killed")

    async def end_scenario(self, disturbed: bool) -> bool:
        if self._request is not None:
            self._request.cancel()
            await asyncio.gather(self._request, return_exceptions=True)
        self._request = None
        if disturbed:
            self._alive = False
            await self._processes.kill()
        return disturbed


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
        return port
