"""`harnesscheck replay`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Collection
from pathlib import Path

from harness_spec import RULES, Level
from harnesscheck._cli.config import load_config
from harnesscheck._cli.options import add_target, source_of
from harnesscheck._core.scenario_file import Saved, load
from harnesscheck._isolation.pool import Pool
from harnesscheck._isolation.worker import Source
from harnesscheck._reporting.as_text import heading, timeline_lines, violations, wrap, wrap_lines
from harnesscheck._reporting.terminal import wants_colour
from harnesscheck._reporting.violations import grouped
from harnesscheck._search.replay import Replay, Replayed, obstacle
from harnesscheck._search.shrink import Counterexample
from harnesscheck._search.tally import Lost, Tally
from harnesscheck._verify.report import Verdict, rules_of

_DOUBT = "it fails here, but breaking {} would look the same; `verify` tells them apart"
_EPILOG = """\
One scenario cannot rule out a second fault that would look the same. Such a
failure is inconclusive, unless `verify` saved the scenario for that very rule.

exit status:
  0  no MUST is violated, nor the rule that the scenario was saved for
  1  one of them is
  2  a wrong call, a target that cannot be run, or a fault of ours
  3  the scenario could not be judged, or a MUST is inconclusive
"""


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", help="a file that `verify` saved")
    parser.epilog = _EPILOG
    add_target(parser)
    parser.add_argument("--spec", metavar="VERSION", help="leave out rules newer than this")
    parser.set_defaults(step_timeout=None)  # pyproject.toml may have one


def run(args: Namespace) -> int:
    saved = load(args.scenario)
    config = load_config(Path.cwd()).updated(vars(args))
    source = source_of(Namespace(**(vars(args) | vars(config))))
    result = _replay(saved, source, config.step_timeout)
    if isinstance(result, Lost):
        print(*wrap_lines(result.reason, "not judged: "), sep="\n")
        return 3
    rules = {rule.id for rule in rules_of(saved.part, config.settings.spec)} | {saved.rule}
    violated, doubtful = sorted_out(result, rules, saved.rule)
    if not violated:
        print(*timeline_lines(result.timeline), sep="\n")
    for rule, others in doubtful.items():
        print(heading(Verdict.INCONCLUSIVE, RULES[rule], wants_colour()))
        print(*wrap(_DOUBT.format(" or ".join(others)), " " * 16), sep="\n")
    for found in grouped(violated.values()):
        print(*violations(found, wants_colour()), sep="\n")
    if not violated and not doubtful:
        print(*wrap(f"in this scenario, {source.name} breaks no rule", "passed: "), sep="\n")
    elif saved.rule is not None and saved.rule not in result.failures:
        print(*wrap(f"{saved.rule}, for which it was saved, is not violated"), sep="\n")

    def binds(rule: str) -> bool:
        lenient = not config.strict and config.fail_on == "must"
        return rule == saved.rule or RULES[rule].level is Level.MUST or not lenient

    # Where every rule that could be at fault would fail the run, it does not matter which is.
    either_way = any(all(map(binds, (rule, *others))) for rule, others in doubtful.items())
    return 1 if either_way or any(map(binds, violated)) else 3 * any(map(binds, doubtful))


def sorted_out(
    result: Replayed, rules: Collection[str | None], saved_for: str | None
) -> tuple[dict[str, Counterexample], dict[str, tuple[str, ...]]]:
    """The rules that are surely violated, and the others that failed, each with its alternatives.

    One scenario cannot rule out another fault that would look the same. `verify` did so, by its
    whole search, for the rule that it saved the scenario for.
    """
    standing = {charge.rule for charge in Tally(failing={c: [] for c in result.found}).standing()}
    violated, doubtful = {}, {}
    for rule, found in result.failures.items():
        if rule in rules and (not found.finding.unless or (rule == saved_for and rule in standing)):
            violated[rule] = found
        elif rule in rules:
            doubtful[rule] = found.finding.unless
    return violated, doubtful


def _replay(saved: Saved, source: Source, step_timeout: float) -> Replayed | Lost:
    with Pool(source, 1, step_timeout) as pool:
        if why := obstacle(saved, pool.offers.get(saved.part)):
            return Lost(None, why)
        (result,) = pool.run([Replay(saved.part, saved.scenario)])
        return result
