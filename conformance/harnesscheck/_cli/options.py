"""Arguments that several commands take."""

import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import TypeVar

from harnesscheck._core.errors import UsageError
from harnesscheck._isolation.pool import STEP_TIMEOUT
from harnesscheck._isolation.worker import Source
from harnesscheck._targets.program import settings as programs

_Number = TypeVar("_Number", int, float)


def add_target(parser: ArgumentParser) -> None:
    parser.add_argument(
        "target",
        nargs="?",
        metavar="TARGET",
        help="reference (the default), package.module:name, path/file.py:name, "
        "agent.toml, or a built-in such as langchain:retry or codex",
    )
    parser.add_argument(
        "--run",
        metavar="COMMAND",
        help="instead of TARGET: an unmodified agent program, such as 'python agent.py {prompt}'",
    )
    parser.add_argument(
        "--resume-run",
        metavar="COMMAND",
        help="with --run: the command that takes up its last conversation",
    )
    parser.add_argument(
        "--cmd",
        metavar="COMMAND",
        help="instead of TARGET: a shell command that speaks the wire protocol",
    )
    parser.add_argument(
        "--trace", action="store_true", help="print the traffic with --cmd to standard error"
    )
    parser.add_argument(
        "--step-timeout",
        type=positive(float),
        default=STEP_TIMEOUT,
        metavar="SECONDS",
        help=f"real time for one step before the target counts as hung (default: {STEP_TIMEOUT:g})",
    )


def source_of(args: Namespace) -> Source:
    if args.resume_run is not None and args.run is None:
        raise UsageError("--resume-run needs --run; in an agent.toml, the setting is `resume`")
    if args.cmd is None:
        if args.trace:
            raise UsageError("--trace prints the traffic with a command, so it needs --cmd")
        if args.run is not None:
            resume = () if args.resume_run is None else ("--resume-run", args.resume_run)
            program = programs.from_flags(args.run, args.resume_run)
            return Source(args.run, program=program, flags=("--run", args.run, *resume))
        if args.target is not None and programs.names_a_program(args.target):
            return Source(args.target, program=programs.load(args.target))
        return Source(args.target or "reference")
    if args.target is not None:
        raise UsageError("give a TARGET or --cmd, not both; a command's words go in quotes")
    if not args.cmd.strip():
        raise UsageError("--cmd needs a command, such as 'node adapter.js'")
    return Source(args.cmd, command=True, trace=args.trace)


def positive(kind: Callable[[str], _Number]) -> Callable[[str], _Number]:
    def number(text: str) -> _Number:
        value = kind(text)
        if not 0 < value < math.inf:
            raise ArgumentTypeError(f"must be above 0, not {text}")
        return value

    return number
