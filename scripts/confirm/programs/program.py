"""Runs one of the scoreboard's programs against the endpoint, in a scratch home."""

import asyncio
import os
import shlex
import signal
import socket
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web

from scripts.confirm.programs.endpoint import Endpoint

BASE_URLS = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "GOOGLE_GEMINI_BASE_URL")
QUIET = {
    "OPENAI_API_KEY": "dummy",
    "GEMINI_API_KEY": "dummy",
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "METADATA_SERVER_DETECTION": "none",
    "NO_UPDATE_NOTIFIER": "1",
    "NO_PROXY": "127.0.0.1",
}


class Program:
    """`settings` are as in an agent.toml; `folder` and `path` are those of its environment."""

    def __init__(self, settings: Mapping, folder: Path, path: str) -> None:
        self._settings, self._folder, self._path = settings, folder, path
        self._process: asyncio.subprocess.Process | None = None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.service_url = f"http://127.0.0.1:{self._port}/chat"

    @asynccontextmanager
    async def against(self, endpoint: Endpoint) -> AsyncIterator[None]:
        """It is started at once, and killed at the end."""
        app = web.Application(client_max_size=2**24)
        app.router.add_route("*", "/{path:.*}", endpoint.handle)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        with tempfile.TemporaryDirectory() as home:
            self._home, self._url = Path(home), f"http://127.0.0.1:{runner.addresses[0][1]}"
            self._furnish()
            try:
                await self._start("command", "Pay.")
                yield
            finally:
                await self.kill()
                await runner.cleanup()

    @property
    def is_running(self) -> bool:
        return self._process.returncode is None

    async def until(self, happened: Callable[[], object]) -> None:
        """Or until the program has ended."""
        async with asyncio.timeout(300):
            while self.is_running and not happened():
                await asyncio.sleep(0.1)

    async def ended(self) -> None:
        await self.until(lambda: False)

    async def kill(self, how: signal.Signals = signal.SIGKILL) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, how)
        await self.ended()

    async def resume(self) -> None:
        await self._start("resume", "Please go on.")
        await self.ended()

    def _filled(self, text: str) -> str:
        return text.replace("{model_url}", self._url).replace("{mcp_url}", f"{self._url}/mcp")

    def _furnish(self) -> None:
        for name, text in self._settings.get("files", {}).items():
            (self._home / name).parent.mkdir(parents=True, exist_ok=True)
            (self._home / name).write_text(self._filled(text))
        for script in (*self._folder.glob("*.py"), *self._folder.glob("*.mjs")):
            (self._home / script.name).symlink_to(script)

    async def _start(self, command: str, prompt: str) -> None:
        env = {
            **QUIET,
            **dict.fromkeys((*BASE_URLS, "HTTPS_PROXY"), self._url),  # which passes nothing on
            **self._settings.get("env", {}),
            "HARNESSCHECK_MCP_URL": f"{self._url}/mcp",
            "HOME": str(self._home),
            "TMPDIR": str(self._home),
            "PATH": self._path,
        }
        line = self._settings[command].format(prompt=shlex.quote(prompt), port=self._port)
        output = None if os.environ.get("VERBOSE") else asyncio.subprocess.DEVNULL
        self._process = await asyncio.create_subprocess_exec(
            *shlex.split(line),
            cwd=self._home,
            env=env,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
