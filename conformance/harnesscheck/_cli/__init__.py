"""The `harnesscheck` command. Each subcommand is a module, imported only when it is run."""

import argparse
import importlib
import io
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

from harnesscheck._core.errors import AdapterError, UsageError, explain

COMMANDS = {
    "verify": "search a harness for sequences that break the rules",
    "replay": "run one saved scenario again",
    "rules": "list the rules, or explain one",
    "init": "write an adapter to start from",
    "prove": "prove the spec's theorems with CrossHair",
    "audit": "hold traces, transcripts and session logs against the rules",
    "keys": "list a key store's unknown outcomes, or settle one",
    "tasks": "validate, render and score task files",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Status 1 accuses the target, so no fault of ours or of the machine's may end in it."""
    words = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(words)
    except (UsageError, AdapterError) as error:
        return _fail(explain(error))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        _flush(sys.stdout)
        return 141
    except OSError as error:  # a full disk, above all
        place = f"cannot use {error.filename}" if error.filename else "cannot write the output"
        return _fail(f"{place}: {error.strerror or error}")
    except Exception:
        return _fail(f"this is a fault in harnesscheck itself\n{traceback.format_exc()}")


def _run(words: Sequence[str]) -> int:
    if sys.stdout is None:
        raise UsageError("there is no standard output; to discard it, send it to the null device")
    try:
        args = build_parser(words[:1]).parse_args(words)
    except SystemExit:  # after --help, say
        sys.stdout.flush()
        raise
    status: int = args.run_command(args)
    sys.stdout.flush()
    return status


def _fail(message: str) -> int:
    _flush(sys.stdout)
    with suppress(OSError):
        print(f"harnesscheck: {message}", file=sys.stderr)
    _flush(sys.stderr)
    return 2


def _flush(stream: TextIO | None) -> None:
    """Drops what cannot be written. Python would try again as it exits, and change the status."""
    if stream is not None:
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def build_parser(loaded: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="harnesscheck",
        description="Check an LLM agent harness against its contract, without a model.",
    )
    parser.add_argument("--version", action="version", version=_version(loaded))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        command.formatter_class = argparse.RawDescriptionHelpFormatter  # for the epilogs' tables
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
