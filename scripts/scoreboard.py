"""Verifies every column's target and writes docs/scoreboard.md, and the README's short table.

To add a column, add it to FRAMEWORKS, and explain each of its violations in
scoreboard_findings.toml. A violation with no finding, or a finding with no violation, is an error.
"""

import argparse
import json
import posixpath
import re
import subprocess
import sys
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from harness_spec import RULES, Level

ROOT = Path(__file__).resolve().parent.parent
AGENT_RULES = [rule for rule in RULES.values() if rule.part == "agent"]
README_TABLE = re.compile(r"(?<=<!-- scoreboard -->\n).*?(?=<!-- /scoreboard -->)", re.DOTALL)

Verdicts = Mapping[str, str]  # by rule id


@dataclass(frozen=True)
class Column:
    name: str
    about: str
    arguments: tuple[str, ...] = ()  # for `verify` in place of the name, such as ("--cmd", "...")


@dataclass(frozen=True)
class Framework:
    name: str
    versions: Callable[[], str]
    columns: Sequence[Column]
    script: str = ""  # under scripts/, with the functions that confirm its findings


@dataclass(frozen=True)
class Finding:
    framework: str
    what: str
    rules: Mapping[str, Sequence[str]]
    fix: str
    confirmed_by: str
    documented: str = ""

    def cells(self) -> set[tuple[str, str]]:
        return {(column, f"agent.{rule}") for column, ids in self.rules.items() for rule in ids}


def installed(*packages: str) -> Callable[[], str]:
    return lambda: ", ".join(f"{package} {version(package)}" for package in packages)


def locked(*packages: str) -> Callable[[], str]:
    def versions() -> str:
        lock = json.loads((ROOT / "examples/typescript/package-lock.json").read_bytes())["packages"]
        return ", ".join(f"{name} {lock[f'node_modules/{name}']['version']}" for name in packages)

    return versions


def ai_sdk(name: str, about: str) -> Column:
    command = f"node examples/typescript/dist/ai-sdk/adapter.js {name.partition(':')[2]}".strip()
    return Column(name, f"{about} (`--cmd '{command}'`)", ("--cmd", command))


FRAMEWORKS = (
    Framework(
        "LangChain",
        installed("langchain", "langchain-core", "langgraph"),
        (
            Column(
                "langchain", "`create_agent` with the stock approval and `run_limit` middleware"
            ),
            Column("langchain:retry", "the same, with `ToolRetryMiddleware()`"),
            Column("langchain:hardened", "the fixes below that need no outside service"),
        ),
        "confirm/on_langchain.py",
    ),
    Framework(
        "LangGraph",
        installed("langgraph", "langgraph-prebuilt"),
        (
            Column("langgraph", "a model node, a review node and one `ToolNode`"),
            Column("langgraph:retry", "the same, with `RetryPolicy()` on the `ToolNode`"),
            Column("langgraph:hardened", "the fixes below that need no outside service"),
        ),
        "confirm/on_langgraph.py",
    ),
    Framework(
        "Pydantic AI",
        installed("pydantic-ai-slim"),
        (
            Column("pydantic-ai", "`Agent`; its `retries` ask the model again, and rerun nothing"),
            Column("pydantic-ai:hardened", "the same, with a hook of ours that counts failures"),
        ),
        "confirm/on_pydantic_ai.py",
    ),
    Framework(
        "OpenAI Agents",
        installed("openai-agents", "mcp"),
        (
            Column("openai-agents", "`Runner` with function tools, guardrails and a session"),
            Column("openai-agents:retry", "tools on an MCP server, with `max_retry_attempts=2`"),
            Column("openai-agents:hardened", "function tools; an unknown one gets an error result"),
        ),
        "confirm/on_openai_agents.py",
    ),
    Framework(
        "AI SDK",
        locked("ai", "zod"),
        (
            ai_sdk(
                "ai-sdk",
                "Vercel's `generateText` with Zod schemas and `stepCountIs`, in the approval loop "
                "of its manual. The caller keeps the history, and ours drops a run that throws",
            ),
            ai_sdk("ai-sdk:json-schema", "the same, with each schema in a bare `jsonSchema()`"),
            ai_sdk("ai-sdk:hardened", "Zod schemas, and the fixes below"),
        ),
        "../examples/typescript/src/ai-sdk/confirm.ts",
    ),
)

INTRODUCTION = """\
# Scoreboard

The [agent rules](rules.md#agent) against agent frameworks, each on its real package with a scripted
model. `make scoreboard` generates this page with `harnesscheck verify TARGET --part agent`, at
effort `{effort}` and seed 0.

A verdict speaks of one configuration. [Verify your own](adapters/agent.md): it takes about ten
lines. Many violations are behaviour that the framework documents, and are marked so; where no place
is given, we found none. Each was also confirmed on the real clock by a plain script that does not
use harnesscheck. `holds` means that the search found no violation, which is no proof.
`inconclusive` means that the rule failed only where another violation in its column would look the
same.

A dash is `unsupported`: the target does not declare the rule's feature, because we found no setting
for it that works in one process with no outside service, or because these adapters do not stream,
show messages or delegate. A guard or a hook is the suite's function,
called from the extension point that the framework documents for it.
"""


def load_findings() -> list[Finding]:
    text = (ROOT / "scripts/scoreboard_findings.toml").read_text(encoding="utf-8")
    return [Finding(**entry) for entry in tomllib.loads(text)["finding"]]


def verify(column: Column, effort: str) -> Verdicts:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "harnesscheck", "verify"]
        command += column.arguments or [column.name]
        command += ["--part", "agent", "--effort", effort, "--out", folder, "--json", "-"]
        started = time.monotonic()
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"{column.name} could not be verified (exit {done.returncode}):\n{done.stderr}")
    print(f"{column.name}: {time.monotonic() - started:.0f} s", file=sys.stderr)
    return {rule["id"]: rule["verdict"] for rule in json.loads(done.stdout)["rules"]}


def mismatches(verdicts: Mapping[str, Verdicts], findings: Sequence[Finding]) -> list[str]:
    violated = {(c, r) for c, row in verdicts.items() for r, v in row.items() if v == "violated"}
    explained = {cell for f in findings for cell in f.cells() if cell[0] in verdicts}
    return [
        *(f"no finding explains {c}'s violation of {r}" for c, r in sorted(violated - explained)),
        *(f"{c} does not violate {r}, as a finding says" for c, r in sorted(explained - violated)),
    ]


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    for row in (header, ["---"] * len(header), *rows):
        yield f"| {' | '.join(row)} |"


def summary(verdicts: Mapping[str, Verdicts]) -> Iterator[str]:
    def row(name: str, results: Verdicts) -> list[str]:
        broken = [rule for rule in AGENT_RULES if results[rule.id] == "violated"]
        musts = [rule.id.removeprefix("agent.") for rule in broken if rule.level is Level.MUST]
        counts = [sum(v == kind for v in results.values()) for kind in ("holds", "unsupported")]
        return [f"`{name}`", *map(str, (*counts, len(broken) - len(musts))), ", ".join(musts)]

    header = ("target", "hold", "unsupported", "SHOULDs violated", "MUSTs violated")
    return table(header, [row(name, results) for name, results in verdicts.items()])


def section(
    framework: Framework, verdicts: Mapping[str, Verdicts], findings: Sequence[Finding]
) -> Iterator[str]:
    def cell(column: str, rule: str) -> str:
        causes = {n: f for n, f in enumerate(findings, 1) if (column, rule) in f.cells()}
        if not causes:
            return verdicts[column][rule].replace("unsupported", "-")
        notes = (f"{n}{' documented' if f.documented else ''}" for n, f in causes.items())
        return f"**violated** ({', '.join(notes)})"

    names = [column.name for column in framework.columns]
    yield from (f"## {framework.name}", "", f"On {framework.versions()}.", "")
    yield from (f"- `{column.name}`: {column.about}." for column in framework.columns)
    yield ""
    rows = [
        [rule.id.removeprefix("agent."), rule.level, *(cell(name, rule.id) for name in names)]
        for rule in AGENT_RULES
    ]
    yield from table(["rule", "level", *(f"`{name}`" for name in names)], rows)
    yield ""
    for number, finding in enumerate(findings, 1):
        yield f"{number}. {finding.what}"
        if finding.documented:
            yield f"    - Documented in {finding.documented}."
        yield f"    - Fix: {finding.fix}"
        link = posixpath.normpath(f"../scripts/{framework.script}")
        yield f"    - Confirmed by [`{finding.confirmed_by}`]({link})."
    if findings:
        yield ""


def page(verdicts: Mapping[str, Verdicts], findings: Sequence[Finding], effort: str) -> str:
    lines = [INTRODUCTION.format(effort=effort), *summary(verdicts), ""]
    for framework in FRAMEWORKS:
        own = [finding for finding in findings if finding.framework == framework.name]
        lines += section(framework, verdicts, own)
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--effort", choices=["quick", "normal", "deep"], default="normal")
    effort = parser.parse_args().effort
    findings = load_findings()
    verdicts = {c.name: verify(c, effort) for framework in FRAMEWORKS for c in framework.columns}
    if problems := mismatches(verdicts, findings):
        sys.exit("\n".join(problems))
    (ROOT / "docs/scoreboard.md").write_text(page(verdicts, findings, effort), encoding="utf-8")
    readme = ROOT / "README.md"
    before, short = readme.read_text(encoding="utf-8"), "\n".join(summary(verdicts)) + "\n"
    if (after := README_TABLE.sub(lambda _: short, before)) != before:
        readme.write_text(after, encoding="utf-8")


if __name__ == "__main__":
    main()
