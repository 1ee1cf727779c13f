"""The programs on the scoreboard, and the agent.toml that each is judged with."""

import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from scripts.scoreboard.environments import ROOT

PRESETS = ROOT / "conformance/harnesscheck/_targets/program/presets"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    program: str  # its folder under programs/
    packages: tuple[str, ...]  # whose versions the page gives
    options: tuple[str, ...] = ()  # the program reads them from OPTIONS
    command: str = "python agent.py {prompt}"
    variant: bool = False  # another way to use a program that has a row of its own
    only: tuple[str, ...] = ()  # for `verify`, where one rule is the point of a variant
    service: Mapping[str, str] = field(default_factory=dict)
    # For a CLI, lines to put into its preset's files, each after the text that is its key.
    approval: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def is_cli(self) -> bool:
        return (PRESETS / f"{self.program}.toml").exists()


def _both_ways(row: Row) -> tuple[Row, Row]:
    return replace(row, name=f"{row.name}:stream", options=(*row.options, "stream")), row


def _framework(name: str, title: str, packages: str, options: str) -> Row:
    return Row(name, title, name, tuple(packages.split()), tuple(options.split()))


def _cli(name: str, title: str, package: str, file: str, after: str, setting: str) -> Row:
    options = ("storage", "approval", "stream")
    return Row(name, title, name, (package,), options, approval={file: (after, setting)})


_LANGCHAIN = _framework("langchain", "LangChain", "langchain langchain-openai", "storage approval")
_OPENAI_AGENTS = _framework("openai-agents", "OpenAI Agents", "openai-agents", "storage approval")
_AI_SDK = _framework("ai-sdk", "AI SDK", "ai @ai-sdk/openai @ai-sdk/mcp", "approval")
_LOST_TOOL = ("--rule", "agent.lost-tool-answered")

ROWS = (
    *_both_ways(replace(_AI_SDK, command="node agent.mjs {prompt}")),
    *_both_ways(_framework("adk", "Google ADK", "google-adk", "storage approval")),
    *_both_ways(_LANGCHAIN),
    *_both_ways(_framework("llamaindex", "LlamaIndex", "llama-index-core", "storage")),
    *_both_ways(_OPENAI_AGENTS),
    *_both_ways(_framework("pydantic-ai", "Pydantic AI", "pydantic-ai-slim", "approval")),
    *_both_ways(_framework("strands", "Strands", "strands-agents", "storage approval")),
    _cli(
        "codex",
        "Codex",
        "@openai/codex",
        ".codex/config.toml",
        'default_tools_approval_mode = "approve"\n',
        'tools.refund.approval_mode = "prompt"\n',
    ),
    _cli(
        "gemini-cli",
        "Gemini CLI",
        "@google/gemini-cli",
        ".gemini/policies/refund.toml",
        "",
        '[[rule]]\nmcpName = "bank"\ntoolName = "refund"\ndecision = "ask_user"\npriority = 999\n',
    ),
    _cli(
        "opencode",
        "opencode",
        "opencode-ai",
        ".config/opencode/opencode.json",
        '"share": "disabled",\n',
        '"permission": {"bank_refund": "ask"},\n',
    ),
    _cli(
        "qwen-code",
        "Qwen Code",
        "@qwen-code/qwen-code",
        ".qwen/settings.json",
        '"telemetry": {"enabled": false},\n',
        '"permissions": {"ask": ["mcp__bank__refund"]},\n',
    ),
    replace(
        _LANGCHAIN,
        name="langchain:bare-resume",
        options=("storage", "bare-resume"),
        variant=True,
    ),
    replace(
        _framework("langchain-mcp-adapters", "LangChain", "langchain-mcp-adapters", ""),
        name="langchain:mcp-adapters",
        only=_LOST_TOOL,
        variant=True,
    ),
    replace(
        _OPENAI_AGENTS,
        name="openai-agents:service",
        only=_LOST_TOOL,
        options=(),
        command="python service.py {port}",
        service={"path": "/chat", "body": "{prompt}"},
        variant=True,
    ),
)


def settings(row: Row) -> dict[str, object]:
    """What its agent.toml holds. Every row resumes alike: its conversation gets a new prompt."""
    if row.is_cli:
        found = tomllib.loads((PRESETS / f"{row.program}.toml").read_text(encoding="utf-8"))
        for name, (after, added) in row.approval.items() if "approval" in row.options else ():
            before, mark, rest = found["files"].get(name, "").partition(after or "\0")
            if after and not mark:
                raise ValueError(f"{name} in the preset {row.program} no longer holds {after!r}")
            found["files"][name] = before + mark + added + rest
    else:
        found = {"command": row.command, "env": {"OPTIONS": " ".join(row.options)}}
        found |= {"resume": row.command} if "storage" in row.options else {}
        found |= {"service": dict(row.service)} if row.service else {}
    return found | ({"denied-tools": ["refund"]} if "approval" in row.options else {})


def as_toml(table: Mapping[str, object]) -> str:
    def value(item: object) -> str:
        if isinstance(item, dict):
            return "{" + ", ".join(f"{json.dumps(k)} = {value(v)}" for k, v in item.items()) + "}"
        return json.dumps(item)

    return "".join(f"{key} = {value(item)}\n" for key, item in table.items())
