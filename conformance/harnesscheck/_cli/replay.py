"""`harnesscheck replay`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from harness_spec import RULES, Level
from harnesscheck._cli.config import load_config
from harnesscheck._cli.options import add_target, source_of
from harnesscheck._core.scenario_file import Saved, load
from harnesscheck._isolation.pool import Pool
from harnesscheck._isolation.worker import Source
from harnesscheck._reporting.as_text import timeline_lines, violation, wrap, wrap_lines
from harnesscheck._reporting.terminal import wants_colour
from harnesscheck._search.replay import Replay, Replayed, obstacle
from harnesscheck._search.tally import Lost


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", help="a file that `verify` saved")
    add_target(parser)
    parser.set_defaults(step_timeout=None)  # pyproject.toml may have one


def run(args: Namespace) -> int:
    saved = load(args.scenario)
    config = load_config(Path.cwd()).updated(vars(args))
    source = source_of(Namespace(**(vars(args) | vars(config))))
    result = _replay(saved, source, config.step_timeout)
    if isinstance(result, Lost):
        print(*wrap_lines(result.reason, "not judged: "), sep="\n")
        return 3
    if not result.failures:
        verdict = wrap(f"in this scenario, {source.name} breaks no rule", "passed: ")
        print(*timeline_lines(result.timeline), *verdict, sep="\n")
        return 0
    for rule in sorted(result.failures, key=lambda rule: rule == saved.rule):
        print(*violation(RULES[rule], result.failures[rule], wants_colour()), sep="\n")
    if saved.rule is not None and saved.rule not in result.failures:
        print(*wrap(f"{saved.rule}, for which it was saved, is not violated"), sep="\n")
    return int(any(r == saved.rule or RULES[r].level is Level.MUST for r in result.failures))


def _replay(saved: Saved, source: Source, step_timeout: float) -> Replayed | Lost:
    with Pool(source, 1, step_timeout) as pool:
        if why := obstacle(saved, pool.offers.get(saved.part)):
            return Lost(None, why)
        (result,) = pool.run([Replay(saved.part, saved.scenario)])
        return result
