"""`harnesscheck verify`."""

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from harness_spec import PARTS
from harnesscheck._cli.check import check
from harnesscheck._cli.config import PART_TIMEOUTS, Config, load_config
from harnesscheck._cli.options import add_target, positive, source_of
from harnesscheck._cli.signals import first_signal_interrupts
from harnesscheck._core.errors import UsageError
from harnesscheck._core.files import write_json, write_text
from harnesscheck._reporting.as_html import as_html
from harnesscheck._reporting.as_json import as_json
from harnesscheck._reporting.as_junit import as_junit
from harnesscheck._reporting.as_text import as_text, warnings, wrap
from harnesscheck._reporting.saved import Files, save_scenarios
from harnesscheck._reporting.terminal import ProgressLine, is_terminal, wants_colour
from harnesscheck._verify.report import Report, exit_status
from harnesscheck._verify.verify import Unfinished

_STRICT = "also fail on a violated SHOULD or an unsupported MUST"
_FAIL_ON = "the lowest level whose violation fails the run (default: must)"
_PART_TIMEOUT = "real time for one part's search (default, by effort: {:g}, {:g} or {:g})"
_EPILOG = """\
--part and --rule may be repeated. The report is the same for any --jobs.
Settings under [tool.harnesscheck] in pyproject.toml stand in for flags.

exit status:
  0    passed
  1    a MUST is violated, or --fail-on, --strict or the baseline objects
  2    a wrong call, a target that cannot run a plain call, or a fault of ours
  3    a MUST is inconclusive, or nothing was judged
  130  interrupted; the reports are written, and marked as partial
  141  standard output was closed; the files are still written
"""


def configure(parser: ArgumentParser) -> None:
    """No flag has a default of its own, so that pyproject.toml can supply one."""
    add_target(parser)
    parser.set_defaults(step_timeout=None)
    parser.epilog = _EPILOG
    add = parser.add_argument
    seconds = _PART_TIMEOUT.format(*PART_TIMEOUTS.values())
    add("--part-timeout", type=positive(float), metavar="SECONDS", help=seconds)
    add("--part", action="append", dest="parts", metavar="P", help=f"only this: {', '.join(PARTS)}")
    add("--rule", action="append", dest="rules", metavar="ID", help="only this rule")
    add("--effort", choices=list(PART_TIMEOUTS), help="how far to search (default: normal)")
    add("--seed", type=int, metavar="N", help="for generated scenarios (default: 0)")
    add("--strict", action=BooleanOptionalAction, help=_STRICT)
    add("--fail-on", choices=("must", "should"), help=_FAIL_ON)
    add("--spec", metavar="VERSION", help="leave out rules newer than this")
    add("--jobs", type=positive(int), metavar="N", help="worker processes (default: 1)")
    add("--baseline", metavar="FILE", help="known violations: they pass, and new ones fail")
    baseline = parser.add_mutually_exclusive_group().add_argument
    baseline("--write-baseline", action="store_true", help="bring the baseline up to date")
    baseline("--no-baseline", action="store_true", help="ignore the baseline")
    add("--verbose", action="store_true", help="on a terminal, list the rules that hold too")
    add("--out", metavar="DIR", help="for failing scenarios (default: .harnesscheck)")
    add("--json", metavar="FILE", help="write the report as JSON; - is standard output")
    add("--junit", metavar="FILE", help="write it as JUnit XML")
    add("--html", metavar="FILE", help="write it as one web page")


def run(args: Namespace) -> int:
    config = load_config(Path.cwd()).updated(vars(args))
    if args.no_baseline:
        config = replace(config, baseline=None)
    _check_destinations(config)
    source = source_of(Namespace(**(vars(args) | vars(config))))
    fold = is_terminal(sys.stdout) and not args.verbose
    with first_signal_interrupts() as searched:
        try:
            with ProgressLine() as progress:
                report = check(
                    source,
                    config,
                    config.settings,
                    write_baseline=args.write_baseline,
                    progress=progress.show,
                )
        except Unfinished as fault:
            _publish(fault.report, config, source.words, fold)
            raise
        searched()
        _publish(report, config, source.words, fold)
    if args.write_baseline:
        done = "left as it was" if report.interrupted else "written: give each entry its reason"
        print(*wrap(f"{config.baseline} is {done}"), sep="\n", file=sys.stderr)
    return exit_status(report, config.strict)


def _check_destinations(config: Config) -> None:
    named = [path for path in (config.baseline, config.json, config.junit, config.html) if path]
    places = [Path(path).resolve() for path in named]
    for path, place in zip(named, places, strict=True):
        if places.count(place) > 1:
            raise UsageError(f"{path} is named twice; each report, and the baseline, needs its own")
        if place.is_dir():
            raise UsageError(f"cannot use {path}: it is a folder")


def _publish(report: Report, config: Config, target_words: Sequence[str], fold: bool) -> None:
    """A file that cannot be written, or a closed pipe, costs none of the other reports."""
    files = Files({}, target_words)
    errors: list[Exception] = []
    with _noting(errors):
        files = save_scenarios(report, Path(config.out), target_words)
    with _noting(errors):
        if config.json:
            write_json(config.json, as_json(report, files))
    for path, render in ((config.junit, as_junit), (config.html, as_html)):
        with _noting(errors):
            if path:
                write_text(path, render(report, files, config.strict))
    if "-" not in (config.json, config.junit, config.html):
        lines = as_text(report, files, wants_colour(), config.strict, fold=fold)
        print(*lines, sep="\n", flush=True)
    else:
        sys.stderr.writelines(f"{line}\n" for line in warnings(report))
    if errors:
        raise errors[0]


@contextmanager
def _noting(errors: list[Exception]) -> Iterator[None]:
    try:
        yield
    except (UsageError, OSError) as error:
        errors.append(error)
