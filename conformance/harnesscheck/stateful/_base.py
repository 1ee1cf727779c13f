"""What the five public machines share."""

from collections.abc import Collection
from typing import ClassVar, Generic, cast

from harness_spec import RULES, VERSION, Level
from harness_spec._internal import Finding
from harnesscheck._core.errors import AbortedRun, UsageError
from harnesscheck._core.part import Setup, SomeScenario, Step, load_part
from harnesscheck._core.scenario_file import Saved
from harnesscheck._core.text import printable
from harnesscheck._reporting.as_text import violation
from harnesscheck._reporting.saved import inline
from harnesscheck._search.machine import PartMachine, add_rules
from harnesscheck._search.replay import obstacle
from harnesscheck._search.run import Outcome, SystemUnderTest
from harnesscheck._search.shrink import counterexample
from harnesscheck._targets.in_process import InProcess
from harnesscheck._targets.target import Target
from harnesscheck._verify.settings import Settings, find_rule


class Violation(AssertionError):
    """A run broke the rule whose id is `rule`. The message tells the run, and holds its file."""

    rule: str


class NotJudged(Exception):
    """A run could not be taken to its end, or not fairly. That is neither a pass nor a fault."""


class TargetMachine(PartMachine, Generic[Setup, Step]):
    target: ClassVar[Target]
    strict: ClassVar[bool] = False  # fail on a SHOULD too
    ignore: ClassVar[Collection[str]] = ()  # the ids of rules not to fail on
    spec: ClassVar[str] = VERSION  # rules newer than this are left out
    _part: ClassVar[str]

    def __init_subclass__(cls, part: str | None = None) -> None:
        super().__init_subclass__()
        if part is not None:
            cls._part = part
            add_rules(cls, load_part(part))

    def __init__(self) -> None:
        name = type(self).__name__
        if not isinstance(getattr(self, "target", None), Target):
            raise UsageError(f"set {name}.target to a harnesscheck.Target")
        subject = InProcess(self.target)
        if self._part not in subject.offers:
            raise UsageError(f"{name}.target has no {self._part} part")
        if isinstance(self.ignore, str):
            raise UsageError(f"{name}.ignore must be a set of ids, such as {{{self.ignore!r}}}")
        self._ignored = {find_rule(rule).id for rule in self.ignore}
        self._binding = Settings(spec=self.spec).rules_of(self._part)
        super().__init__(SystemUnderTest.of(subject, self._part))

    def choose_setup(self, suggested: Setup) -> Setup:
        """Override it to run under settings of your own."""
        return suggested

    def step(self, step: Step) -> None:
        """Take one step, from a rule of your own. One that makes no sense now does nothing."""
        self._step(step)

    def _is_fatal(self, breach: Finding) -> bool:
        return self._counts(breach)

    def _chosen(self, suggested: object) -> object:
        return self.choose_setup(cast(Setup, suggested))

    def _judged(self, outcome: Outcome) -> None:
        if why := obstacle(Saved(self._part, outcome.scenario), self._sut.offer):
            raise NotJudged(f"this set-up or these steps need a feature; {why}")
        counting = filter(self._counts, outcome.findings)
        finding = min(
            counting,
            key=lambda f: (not RULES[f.rule].invariant, len(f.unless), f.fact),
            default=None,
        )
        if finding is not None:
            found = counterexample(self._sut, outcome, finding)
            lines = list(violation(found, colour=False))
            if finding.unless:
                lines.append(f"    unless  this comes of breaking {' or '.join(finding.unless)}")
            error = Violation("\n".join([*lines, self._file(outcome.scenario, finding.rule)]))
            error.rule = finding.rule
            raise error

    def _counts(self, finding: Finding) -> bool:
        rule = RULES[finding.rule]
        binding = rule in self._binding and (self.strict or rule.level is Level.MUST)
        return binding and self._ignored.isdisjoint({finding.rule, *finding.unless})

    def _lost(self, scenario: SomeScenario, aborted: AbortedRun) -> None:
        raise NotJudged(f"{printable(str(aborted))}\n{self._file(scenario, None)}") from None

    def _file(self, scenario: SomeScenario, rule: str | None) -> str:
        return inline(Saved(self._part, scenario, rule))
