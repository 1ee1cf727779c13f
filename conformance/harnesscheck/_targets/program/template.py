"""The agent.toml that `init` writes. Every tool is commented out: none is called unasked."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness_spec import Json
from harnesscheck._core.errors import UsageError
from harnesscheck._core.text import printable
from harnesscheck._dialects.history import OfferedTool
from harnesscheck._targets.program import settings
from harnesscheck._targets.program.answers import example, plain_answer
from harnesscheck._targets.program.subject import offered_tools
from harnesscheck._targets.program.toolbox import described

_SECONDS_OF_SILENCE = 20
_HEAD = """\
format = {format}
command = {command}
# resume = "python my_agent.py --resume"   # takes up the last conversation, after a kill
{env}   # it gets a clean environment, and these

# Its own settings, if it has them:
# tool-timeout = 2
# max-tool-calls = 10
# max-model-requests = 10

# With no tool listed below, the suite serves test tools over MCP, at HARNESSCHECK_MCP_URL.
# A listed tool is really called, with your examples. Only the effect that you name is replaced.
# Give it two examples or more, and under needs-approval those that must not run unattended.
"""
_TOOL = """
# [tools.{name}]
# idempotent = false
# examples = [{example}]
# needs-approval = []
# http = "POST /v1/..."   # or: patch = "module.function", or: mcp = true
# reply = {{ status = "succeeded" }}
"""
_SAMPLE_ENV = '# env = { PAYMENTS_URL = "{http_url}" }'
_SAMPLE = OfferedTool("refund_order", "", {"required": ["order_id"]})


def starting_file(command: str | None, path: Path) -> str:
    """With a command, the program is run as far as its first model request. Raises UsageError."""
    tools, env = [_SAMPLE], _SAMPLE_ENV
    if command is not None:
        if os.path.abspath(path.parent) != os.getcwd():
            raise UsageError(f"a command is relative to its file, so run this in {path.parent}")
        program = settings.from_flags(command, None)
        offered = offered_tools(program, _SECONDS_OF_SILENCE)
        if program.env:
            env, command = f"env = {_toml(dict(program.env))}", _line(program.command)
        suites = described("").partition("`")[0]
        tools = [tool for tool in offered if suites not in tool.description]
    line = _toml(command or "python my_agent.py {prompt}")
    return _HEAD.format(format=settings.FORMAT, command=line, env=env) + "".join(
        _TOOL.format(name=_key(tool.name), example=_arguments(tool)) for tool in tools
    )


def _arguments(tool: OfferedTool) -> str:
    return _toml(example(tool.schema, tool.schema) or {}).replace(plain_answer(None), "...")


def _line(words: Sequence[str]) -> str:
    return " ".join(word if re.fullmatch(r"\{\w+\}", word) else shlex.quote(word) for word in words)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: Json) -> str:
    """On one line. TOML has no null, so the user gets an empty string to fill in."""
    if isinstance(value, Mapping):
        return f"{{ {', '.join(f'{_key(k)} = {_toml(v)}' for k, v in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    text = json.dumps("" if value is None else value, ensure_ascii=False)
    return text if printable(text) == text else json.dumps(value)
