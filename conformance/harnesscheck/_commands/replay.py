"""`harnesscheck replay`."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass

from harness_spec import RULES, Level
from harnesscheck._commands.options import add_target, source_of
from harnesscheck._errors import Mishap
from harnesscheck._output.as_text import timeline, violation, wrap
from harnesscheck._part import SomeScenario, Story
from harnesscheck._pool import Pool
from harnesscheck._run import Bench, play
from harnesscheck._scenario_file import Saved, load
from harnesscheck._shrink import Counterexample, counterexample
from harnesscheck._subject import load_part
from harnesscheck._tally import Lost
from harnesscheck._terminal import wants_colour
from harnesscheck._worker import Source


@dataclass(frozen=True)
class Replayed:
    story: Story
    failures: dict[str, Counterexample]  # the first for each rule


@dataclass(frozen=True)
class Replay:
    part: str
    scenario: SomeScenario

    def __call__(self, bench: Bench) -> Replayed | Lost:
        try:
            outcome = play(bench, self.scenario)
        except Mishap as mishap:
            return Lost(self.scenario, str(mishap))
        findings = sorted(outcome.findings, key=lambda f: (len(f.unless), f.fact), reverse=True)
        return Replayed(
            bench.part.narrate(self.scenario.setup, outcome.facts),
            {finding.rule: counterexample(bench, outcome, finding) for finding in findings},
        )


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", help="a file that `verify` saved")
    add_target(parser)


def run(args: Namespace) -> int:
    saved = load(args.scenario)
    result = _replay(saved, source_of(args), args.step_timeout)
    if isinstance(result, Lost):
        print(*wrap(result.reason, "not judged: "), sep="\n")
        return 3
    if not result.failures:
        print(*timeline(result.story), "passed: this scenario breaks no rule", sep="\n")
        return 0
    for rule in sorted(result.failures, key=lambda rule: rule == saved.rule):
        print(*violation(RULES[rule], result.failures[rule], wants_colour()), sep="\n")
    if saved.rule is not None and saved.rule not in result.failures:
        print(*wrap(f"{saved.rule}, for which it was saved, is not violated"), sep="\n")
    return int(any(r == saved.rule or RULES[r].level is Level.MUST for r in result.failures))


def _replay(saved: Saved, source: Source, step_timeout: float) -> Replayed | Lost:
    with Pool(source, 1, step_timeout) as pool:
        offer = pool.offers.get(saved.part)
        if offer is None:
            return Lost(None, f"the target has no {saved.part} part")
        missing = set(load_part(saved.part).needs(saved.scenario) - offer.features)
        if saved.rule is not None and not RULES[saved.rule].applies_to(offer.features):
            missing.update(RULES[saved.rule].needs)
        if missing:
            return Lost(None, f"the target does not declare: {', '.join(sorted(missing))}")
        (result,) = pool.run([Replay(saved.part, saved.scenario)])
        return result
