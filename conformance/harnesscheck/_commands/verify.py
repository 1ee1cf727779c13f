"""`harnesscheck verify`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from harness_spec import PARTS, VERSION
from harnesscheck._commands.options import add_target, positive, source_of
from harnesscheck._files import write_json
from harnesscheck._output.as_json import as_json
from harnesscheck._output.as_text import as_text
from harnesscheck._output.saved import save_scenarios
from harnesscheck._pool import Pool
from harnesscheck._report import exit_status
from harnesscheck._terminal import Progress, wants_colour
from harnesscheck._verify import Settings, verify


def configure(parser: ArgumentParser) -> None:
    add_target(parser)
    add = parser.add_argument
    add("--part", action="append", default=[], metavar="P", help=f"only this: {', '.join(PARTS)}")
    add("--rule", action="append", default=[], metavar="ID", help="only this rule")
    add("--effort", choices=["quick", "normal", "deep"], default="normal")
    add("--seed", type=int, default=0, metavar="N", help="for generated scenarios (default: 0)")
    add("--strict", action="store_true", help="fail on a violated SHOULD or an unsupported MUST")
    add("--spec", default=VERSION, metavar="VERSION", help="leave out rules newer than this")
    add("--jobs", type=positive(int), default=1, metavar="N", help="worker processes (default: 1)")
    add("--out", default=".harnesscheck", metavar="DIR", help="where failing scenarios are saved")
    add("--json", metavar="FILE", help="write the report as JSON")


def run(args: Namespace) -> int:
    settings = Settings(tuple(args.part), tuple(args.rule), args.effort, args.seed, args.spec)
    source = source_of(args)
    with Pool(source, args.jobs, args.step_timeout) as pool, Progress() as progress:
        report = verify(pool, source.name, settings, progress.show)
    files = save_scenarios(report, Path(args.out), [source.name])
    if args.json != "-":
        print(*as_text(report, files, wants_colour()), sep="\n")
    if args.json:
        write_json(args.json, as_json(report, files))
    return exit_status(report, args.strict)
