"""Where a program runs: a home and a working directory made anew for each scenario, and an
environment that holds none of the user's secrets."""

import json
import os
import re
import shlex
import shutil
import site
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from harnesscheck._core.errors import UsageError
from harnesscheck._targets.program.endpoint import Endpoint
from harnesscheck._targets.program.settings import Program
from harnesscheck._targets.program.table import filled

STANDALONE = Path(__file__).with_name("standalone")
DUMMY_KEY = "harnesscheck-dummy-key"

# All that is inherited: what finds programs and libraries. A list of what to withhold would miss
# a secret under a name of the user's own.
_INHERITED = re.compile(
    r"PATH|LANG|LANGUAGE|LC_\w+|TZ|USER|LOGNAME|SHELL|VIRTUAL_ENV|CONDA_PREFIX|PYENV_(ROOT|VERSION)"
    r"|PYTHON(PATH|HOME|UTF8|HASHSEED|DONTWRITEBYTECODE|PYCACHEPREFIX)|NODE_(PATH|OPTIONS)|NVM_DIR"
    r"|JAVA_HOME|DOTNET_ROOT|GOROOT|(DY)?LD_LIBRARY_PATH"
)
_BASE_URLS = ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL")
_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY")
_PROXIES = ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy")
# Telemetry, update checks and look-ups of cloud credentials, which would only time out.
_QUIET = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "METADATA_SERVER_DETECTION": "none",
    "NO_UPDATE_NOTIFIER": "1",
    "NO_COLOR": "1",
    "TERM": "dumb",
}
_MAX_LINKS = 2_000
_MAX_COPIED_BYTES = 64 * 2**20
_TAIL_BYTES, _TAIL_LINES = 8192, 20


class Scratch:
    """The paths stay the same from scenario to scenario; what is in them does not."""

    def __init__(self, program: Program, endpoint: Endpoint, port: int) -> None:
        self._program = program
        self.root = Path(tempfile.mkdtemp(prefix="harnesscheck-program-")).resolve()
        self._scenario = self.root / "scenario"
        self._home, self._work = self._scenario / "home", self._scenario / "work"
        self.stdin, self.output = self._scenario / "stdin", self._scenario / "output"
        relay = self.root / "mcp-server"
        words = [sys.executable, "-I", "-S", str(STANDALONE / "relay.py"), endpoint.mcp_url]
        relay.write_text(f"#!/bin/sh\nexec {shlex.join(words)}\n")
        relay.chmod(0o700)
        self.values = {
            "model_url": endpoint.model_url,
            "mcp_url": endpoint.mcp_url,
            "mcp_command": str(relay),
            "http_url": endpoint.http_url,
            "home": str(self._home),
            "port": str(port),
        }
        wanted = filled(program.cwd, self.values)
        self.cwd = Path(program.folder, wanted) if wanted else self._work
        self.env = {
            **self._environment(endpoint),
            **{name: filled(value, self.values) for name, value in program.env.items()},
        }
        allowed = (endpoint.port, port, *(program.allow_ports or ()))
        self.ports = allowed if program.confined else None
        self.patched = self.root / "patched"  # made by the hook, with a file for each function
        if functions := [tool.patch for tool in program.tools if tool.patch]:
            hook = {"functions": functions, "url": endpoint.http_url, "done": str(self.patched)}
            path = filter(None, (str(STANDALONE / "hook"), self.env.get("PYTHONPATH")))
            self.env |= {
                "HARNESSCHECK_PATCH": json.dumps(hook),
                "PYTHONPATH": os.pathsep.join(path),
            }

    def _environment(self, endpoint: Endpoint) -> Mapping[str, str]:
        return {
            **{name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)},
            **{name: DUMMY_KEY for name in os.environ if name.endswith("_API_KEY")},
            **dict.fromkeys(_KEYS, DUMMY_KEY),
            **dict.fromkeys(_BASE_URLS, endpoint.model_url),
            **dict.fromkeys(_PROXIES, endpoint.proxy_url),
            **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1,localhost,::1"),
            **_QUIET,
            "HARNESSCHECK_MCP_URL": endpoint.mcp_url,
            "HARNESSCHECK_MCP_COMMAND": self.values["mcp_command"],
            "HOME": str(self._home),
            "PWD": str(self.cwd),
            "TMPDIR": str(self._scenario / "tmp"),
            "PYTHONUSERBASE": site.getuserbase(),  # or `pip install --user` would move with HOME
        }

    def words(self, command: Sequence[str], **more: str) -> list[str]:
        """With its placeholders filled, and its program found as from the user's own folder."""
        first, *rest = (filled(word, {**self.values, **more}) for word in command)
        first = os.path.expanduser(first)
        if os.sep in first:
            return [os.path.join(self._program.folder, first), *rest]
        return [shutil.which(first, path=self.env.get("PATH")) or first, *rest]

    def renew(self) -> None:
        shutil.rmtree(self._scenario, ignore_errors=True)
        try:
            for folder in (self._home, self._work, self._scenario / "tmp"):
                folder.mkdir(parents=True)
            for name, text in self._program.files.items():
                (self._home / name).parent.mkdir(parents=True, exist_ok=True)
                (self._home / name).write_text(filled(text, self.values), encoding="utf-8")
            if not self._program.cwd:
                self._link_users_files()
        except OSError as error:
            raise UsageError(f"cannot prepare the program's scratch home: {error}") from None

    def _link_users_files(self) -> None:
        """Relative paths then work, and what the program saves beside them is scratch."""
        folder = self._program.folder
        names = os.listdir(folder)
        if len(names) > _MAX_LINKS:
            raise UsageError(
                f"{folder} has over {_MAX_LINKS:,} entries, too many to mirror for each scenario: "
                "run from the program's own directory, or set cwd in an agent.toml"
            )
        # A test's payment in the user's own key store would stand in for a real one ever after.
        databases = {name for name in names if _is_small_database(Path(folder, name))}
        for name in names:
            entry = Path(folder, name)
            if name in databases or re.sub("-(wal|journal)$", "", name) in databases:
                with suppress(FileNotFoundError):  # the user's own process may be using it
                    shutil.copyfile(entry, self._work / name)
            elif name.removesuffix("-shm") in databases:
                continue  # SQLite makes it anew
            elif not (re.fullmatch(r"\.env(\..*)?", name) and entry.is_file()):  # it holds keys
                (self._work / name).symlink_to(entry)

    def end_of_output(self) -> list[str]:
        """The last lines, with the scratch paths and the secret URL as the user knows them."""
        try:
            with self.output.open("rb") as file:
                file.seek(max(0, self.output.stat().st_size - _TAIL_BYTES))
                text = file.read().decode(errors="replace")
        except OSError:
            return []
        text = text.replace(f"{self._work}{os.sep}", "")
        for name in ("home", "model_url", "mcp_url", "mcp_command", "http_url"):
            text = text.replace(self.values[name], f"{{{name}}}")
        return [line.rstrip() for line in text.splitlines() if line.strip()][-_TAIL_LINES:]


def _is_small_database(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _MAX_COPIED_BYTES:
            with path.open("rb") as file:
                return file.read(16) == b"SQLite format 3\0"
    return False
