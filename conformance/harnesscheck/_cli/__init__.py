"""The `harnesscheck` command. Each subcommand is a module, imported only when it is run."""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from harnesscheck._core.errors import AdapterError, UsageError, explain

COMMANDS = {
    "verify": "search a harness for sequences that break the rules",
    "replay": "run one saved scenario again",
    "rules": "list the rules, or explain one",
    "init": "write an adapter to start from",
    "prove": "prove the spec's decisions with CrossHair",
    "audit": "hold a session's log against the rules",
    "tasks": "validate, render and score task files",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    args = build_parser(words[:1]).parse_args(words)
    try:
        status: int = args.run_command(args)
        sys.stdout.flush()
    except (UsageError, AdapterError) as error:
        print(f"harnesscheck: {explain(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status


def build_parser(loaded: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="harnesscheck",
        description="Check an LLM agent harness against its contract, without a model.",
    )
    parser.add_argument("--version", action="version", version=_version(loaded))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if name in loaded:
            module = importlib.import_module(f"harnesscheck._cli.{name}")
            module.configure(command)
            command.set_defaults(run_command=module.run)
    return parser


def _version(words: Sequence[str]) -> str:
    if "--version" not in words:
        return ""
    from importlib.metadata import version

    return f"harnesscheck {version('harnesscheck')}"
