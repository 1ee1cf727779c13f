"""What the user says of a program: on the command line, in an agent.toml, or by a preset's name."""

import os
import re
import shlex
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path, PurePosixPath

from harness_spec import Json
from harnesscheck._core.errors import UsageError
from harnesscheck._targets.program import own_tools
from harnesscheck._targets.program.table import TomlTable, checked

FORMAT = 1
_PRESETS = Path(__file__).with_name("presets")
_MAX_BYTES = 2**20
_MAX_TIMEOUT, _MAX_LIMIT = 600, 100
_HARD_TO_SEE = {
    "\xa0": "that is a no-break space",
    "\r": "end its lines with LF or CRLF",
    "`": "leave out the Markdown fence",
    **dict.fromkeys("\u201c\u201d\u2018\u2019", "use straight quotes"),
}
_ASSIGNMENT = re.compile(r"\w+=")
_SHELL_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>&1"}


@dataclass(frozen=True)
class Service:
    """How a long-lived program is asked to make a run: a POST to 127.0.0.1:{port}."""

    path: str
    body: str


@dataclass(frozen=True)
class Program:
    folder: str  # the user's own, to which the command's paths are relative
    command: tuple[str, ...]
    resume: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str] = field(default_factory=dict)
    cwd: str = ""  # none: a scratch directory with a link to each entry of `folder`
    fork: bool = True
    service: Service | None = None
    # Its own settings, against which it is judged.
    tool_timeout: float | None = None
    max_tool_calls: int | None = None
    max_model_requests: int | None = None
    denied_tools: tuple[str, ...] = ()
    # Its own tools. With none, the suite serves test tools in their place.
    tools: tuple[own_tools.OwnTool, ...] = ()
    backend: Mapping[str, Json] = field(default_factory=dict)  # fixed replies, by route
    mcp_server: tuple[str, ...] = ()  # the command or the URL of the one that lists those tools
    allow_ports: tuple[int, ...] | None = ()  # those that it may reach beside the suite; None: all

    @property
    def confined(self) -> bool:
        """A tool that the suite serves whole runs none of the user's code, and needs no fence."""
        return any(not tool.mcp for tool in self.tools) and self.allow_ports is not None


def is_url(server: Sequence[str]) -> bool:
    return server[0].startswith(("http://", "https://"))


def presets() -> list[str]:
    return sorted(file.stem for file in _PRESETS.glob("*.toml"))


def names_a_program(target: str) -> bool:
    return target.lower().endswith(".toml") or target in presets()


def from_flags(run: str, resume: str | None) -> Program:
    """Variables before both commands, as in `A=b python ...`, become `env`, so that it can fork."""
    command = _words(run, "--run")
    again = () if resume is None else _words(resume, "--resume-run")
    given = _assignments(command)
    if not given or (again and _assignments(again) != given):
        return Program(os.getcwd(), command, again)
    env = {name: value for name, _, value in (word.partition("=") for word in given)}
    return Program(os.getcwd(), command[len(given) + 1 :], again[len(given) + 1 :], env)


def _assignments(words: Sequence[str]) -> list[str]:
    """Those that hold for every run, before a command."""
    given = list(takewhile(_ASSIGNMENT.match, words[1:])) if words[0] == "env" else []
    each_run = any(re.search(r"\{(prompt|conversation)\}", word) for word in given)
    return [] if each_run or len(given) == len(words) - 1 else given


def load(target: str) -> Program:
    """Raises UsageError."""
    file = _PRESETS / f"{target}.toml" if target in presets() else Path(target)
    try:
        with file.open("rb") as stream:
            data = stream.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise UsageError("it is too large: the limit is 1 MiB")
        table = _parsed(data.decode("utf-8-sig"))
        return _program(TomlTable(table), os.path.dirname(os.path.abspath(file)))
    except OSError as error:
        raise UsageError(f"cannot read {target}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{target} is not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{target} is not valid TOML: {error}") from None
    except UsageError as error:
        raise UsageError(f"{target}: {error}") from None


def _parsed(text: str) -> Mapping[str, object]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+), column (\d+)", str(error))
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1] if place else ""
        if found in _HARD_TO_SEE:
            raise UsageError(f"it is not valid TOML: {error}: {_HARD_TO_SEE[found]}") from None
        raise


def _program(table: TomlTable, folder: str) -> Program:
    number = table.get("format", int, "a whole number")
    if number not in (None, FORMAT):
        raise UsageError(f"it has format {number}, and this release reads {FORMAT}")
    command, resume, service = table.text("command"), table.text("resume"), table.table("service")
    env, files = (t.texts() if (t := table.table(key)) else {} for key in ("env", "files"))
    seconds, count = f"seconds, above 0 and up to {_MAX_TIMEOUT}", f"from 1 to {_MAX_LIMIT}"
    timeout = table.get("tool-timeout", float, seconds, lambda s: 0 < s <= _MAX_TIMEOUT)
    calls, requests = (
        table.get(key, int, count, lambda n: 1 <= n <= _MAX_LIMIT)
        for key in ("max-tool-calls", "max-model-requests")
    )
    denied = table.get("denied-tools", list, 'a list, such as ["refund"]') or []
    tools = own_tools.read(table.table("tools"), denied)
    backend = own_tools.fixed_replies(table.table("backend"))
    server, ports = table.text("mcp-server"), _ports(table.take("allow-ports"))
    cwd, fork = table.text("cwd"), table.get("fork", bool, "true or false")
    table.finish()
    if command is None:
        raise UsageError('it needs a command, such as command = "python my_agent.py {prompt}"')
    if service is not None and resume is not None:
        raise UsageError("a service is not killed and resumed: leave out resume, or [service]")
    for name in env:
        if not name or "=" in name or "\0" in name:
            raise UsageError(f"env.{name!r} is not the name of a variable")
    for name in files:
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.parts or name.startswith("~"):
            raise UsageError(f"files.{name!r} must be a relative path, inside the scratch home")
    program = Program(
        folder,
        _words(command, "command"),
        () if resume is None else _words(resume, "resume"),
        env,
        files,
        cwd or "",
        fork is not False,
        None if service is None else _service(service),
        timeout,
        calls,
        requests,
        tuple(denied),
        tools,
        backend,
        () if server is None else _words(server, "mcp-server"),
        ports,
    )
    _check_stand_ins(program)
    return program


def _ports(value: object) -> tuple[int, ...] | None:
    if value in (None, "all"):
        return None if value else ()
    if isinstance(value, list) and all(type(port) is int and 0 < port < 2**16 for port in value):
        return tuple(value)
    raise UsageError(f'allow-ports must be a list, such as [5432], or "all", not {value!r:.60}')


def _check_stand_ins(program: Program) -> None:
    """Refuse what cannot take hold, before a real effect shows that it has not."""
    if program.mcp_server and not any(tool.mcp for tool in program.tools):
        raise UsageError("mcp-server is for tools with mcp = true, and none is listed")
    if program.allow_ports and not program.tools:
        raise UsageError("allow-ports has no effect: only a program with [tools] is confined")
    texts = (*program.command, *program.env.values(), *program.files.values())
    words = (*program.command, *program.resume)
    scripts = {"__main__", *words, *(Path(word).stem for word in words if word.endswith(".py"))}
    for tool in program.tools:
        if tool.http and not any("{http_url}" in text for text in texts):
            raise UsageError(
                f"tools.{tool.name} has `http`, but the program is never given {{http_url}}, so it "
                'would call its real backend. Set its variable: env = { API_URL = "{http_url}" }'
            )
        parts = tool.patch.split(".")
        modules = {".".join(parts[:end]) for end in range(1, len(parts))}
        if parts[0] == "__main__" or any(_is_script(name, program) for name in modules & scripts):
            raise UsageError(
                f"tools.{tool.name}.patch names a function of the script itself, which cannot be "
                "replaced before it runs. Move it to a module that the script imports"
            )


def _is_script(module: str, program: Program) -> bool:
    """`python -m billing` runs billing.py as the script, but imports the package billing/."""
    return not Path(program.folder, *module.split(".")).is_dir()


def _service(table: TomlTable) -> Service:
    path, body = table.text("path"), table.text("body")
    table.finish()
    if path is None or not path.startswith("/"):
        raise UsageError('service.path must be the path that makes a run, such as "/chat"')
    if body is None or "{prompt}" not in body:
        raise UsageError("""service.body must hold {prompt}, as in '{"message": "{prompt}"}'""")
    return Service(path, body)


def _words(line: str, where: str) -> tuple[str, ...]:
    try:
        words = tuple(shlex.split(checked(line, where)))
    except ValueError as error:
        raise UsageError(f"{where} cannot be split into words: {str(error).lower()}") from None
    if not words:
        raise UsageError(f"{where} needs a command, such as 'python my_agent.py {{prompt}}'")
    if "\xa0" in line:  # as text copied from a web page may
        raise UsageError(f"{where} holds a no-break space, which does not separate words")
    if operators := _SHELL_OPERATORS.intersection(words, line.split()):
        advice = "but is never given to a shell: put the line in a script"
        raise UsageError(f"{where} holds {min(operators)}, {advice}")
    return ("env", *words) if _ASSIGNMENT.match(words[0]) else words
