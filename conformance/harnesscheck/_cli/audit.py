"""`harnesscheck audit FILE...`: hold logs, traces and transcripts against the rules."""

import argparse
import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from harness_impl._log.records import Header
from harnesscheck._audit import files, reading, report
from harnesscheck._audit.log.reading import audit_log
from harnesscheck._audit.log.values import AuditedCall
from harnesscheck._cli.config import load_config
from harnesscheck._core.errors import UsageError
from harnesscheck._core.files import write_json
from harnesscheck._core.text import printable
from harnesscheck._reporting.terminal import ProgressLine, paint, wants_colour
from harnesscheck._targets.program import settings

_EPILOG = """\
Files are told apart by their content, and gzip is unpacked. In a folder,
hidden files are skipped, and a file of another kind is only noted, unless its
name says that it holds data (.json, .gz, .pb and the like). A damaged line is
named, and the rest is read; in a session log it ends that log's audit.

A tool is also idempotent if [tool.harnesscheck] lists it under `idempotent`,
or if an agent.toml says so: one among the files, or else the `target` there.

A session log's header says which tools were idempotent, so there --idempotent
only silences suspects.

the JSON:
  kind, verdict   "audit"; passed, failed, incomplete or nothing to judge
  exit_status     as below
  violations, suspects, unread, notes
                  up to 10,000 of each (the text shows 100): a text, and where
                  known its rule, file, line, conversation, trace, span and
                  message index
  totals          how many there are of those four
  read            counts of logs, spans, conversations, tool runs and calls
  checked         for each rule, the calls checked in traces and histories
  not_shown, missing_evidence
                  the rules that they cannot show, and what they lacked

exit status:
  0  no violation, though there may be suspects, or nothing to judge
  1  a rule is violated
  2  no violation, but a line or a file could not be read, or no span is a
     tool's or a model's
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.add_argument(
        "log",
        metavar="LOG",
        nargs="+",
        help="a file or folder of OpenTelemetry spans, message histories or session logs; or -",
    )
    parser.add_argument(
        "--idempotent",
        metavar="NAME",
        action="append",
        default=[],
        help="a tool that is safe to run twice; may be repeated",
    )
    parser.add_argument("--json", metavar="FILE", help="write the findings as JSON; - for stdout")


def run(args: argparse.Namespace) -> int:
    programs = [path for path in args.log if _is_toml(path)]
    paths = [path for path in args.log if path not in programs]
    if not paths:
        raise UsageError(f"{programs[0]} only says which tools are idempotent; name what to audit")
    idempotent = frozenset((*args.idempotent, *_idempotent_in_settings(programs)))
    if args.json and files.holds_evidence(args.json):  # as in `--json traces/*.json`
        raise UsageError(f"--json would overwrite {args.json}, which seems to be an input")
    out = sys.stderr if args.json == "-" else sys.stdout
    with ProgressLine() as progress, _rare_collections():

        def show(line: str) -> None:
            progress.wipe()
            print(printable(line), file=out)

        def began(header: Header) -> None:
            show(f"session {header.session} {header.time}".rstrip())
            show(report.HEADINGS)

        def listed(entry: AuditedCall) -> None:
            show(report.row(entry))

        log = partial(audit_log, idempotent=idempotent, began=began, listed=listed)
        found = reading.audit(paths, idempotent, log, progress.show)
    if args.json:
        write_json(args.json, report.as_json(found))
    if not found.counts["conversation"] and found.status == 2:
        raise UsageError(report.complaint(found))
    colour = partial(paint, enabled=out is sys.stdout and wants_colour())
    for line in report.as_text(found, paths, colour):
        print(line, file=out)
    return found.status


def _is_toml(path: str) -> bool:
    """By its name, as `verify` knows an agent.toml. `*` may bring pyproject.toml along."""
    return path.lower().endswith(".toml") and Path(path).name != "pyproject.toml"


def _idempotent_in_settings(programs: Sequence[str]) -> Iterator[str]:
    """By pyproject.toml, and by each agent.toml that is named, or else is the target there."""
    config = load_config(Path.cwd())
    yield from config.idempotent
    for path in programs or filter(_is_toml, [config.target or ""]):
        yield from (tool.name for tool in settings.load(path).tools if tool.idempotent)


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Parsed JSON has no cycles, yet looking for them in it would take as long as parsing it."""
    usual = gc.get_threshold()
    gc.set_threshold(500_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
