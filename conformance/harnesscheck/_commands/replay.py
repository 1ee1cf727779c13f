"""`harnesscheck replay`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from harness_spec import RULES, Level
from harnesscheck import _config
from harnesscheck._commands.options import add_target, source_of
from harnesscheck._output.as_text import timeline, violation, wrap, wrap_lines
from harnesscheck._pool import Pool
from harnesscheck._replay import Replay, Replayed, obstacle
from harnesscheck._scenario_file import Saved, load
from harnesscheck._tally import Lost
from harnesscheck._terminal import wants_colour
from harnesscheck._worker import Source


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", help="a file that `verify` saved")
    add_target(parser)
    parser.set_defaults(step_timeout=None)  # pyproject.toml may have one


def run(args: Namespace) -> int:
    saved = load(args.scenario)
    config = _config.load(Path.cwd()).updated(vars(args))
    source = source_of(Namespace(**(vars(args) | vars(config))))
    result = _replay(saved, source, config.step_timeout)
    if isinstance(result, Lost):
        print(*wrap_lines(result.reason, "not judged: "), sep="\n")
        return 3
    if not result.failures:
        verdict = wrap(f"in this scenario, {source.name} breaks no rule", "passed: ")
        print(*timeline(result.story), *verdict, sep="\n")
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
