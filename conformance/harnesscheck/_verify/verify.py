"""One run of the suite: check that each part is wired up, search it, and give verdicts."""

from collections.abc import Callable, Sequence

from harness_spec import PARTS, Rule
from harnesscheck._core.errors import UsageError
from harnesscheck._isolation.pool import Runner
from harnesscheck._verify.part_search import PartSearch
from harnesscheck._verify.report import PartReport, Report, RuleReport, Verdict
from harnesscheck._verify.settings import Settings


class Unfinished(UsageError):
    """The adapter broke down in mid-run. `report` holds the verdicts that were reached before."""

    def __init__(self, message: str, report: Report) -> None:
        super().__init__(message)
        self.report = report


def verify(
    runner: Runner, target: str, settings: Settings, progress: Callable[[str], object] = str
) -> Report:
    """After Ctrl-C, the report holds what is known so far, and is marked as interrupted."""
    asked = {part: rules for part in PARTS if (rules := settings.rules_of(part))}
    searches = {p: PartSearch(runner, p, settings) for p in asked if p in runner.offers}
    interrupted, fault = False, None
    try:
        for search in searches.values():
            search.control()
        for search in searches.values():
            search.run(progress)
    except KeyboardInterrupt:
        interrupted = True
    except UsageError as error:  # as which a worker hands on the adapter's fault
        interrupted, fault = True, error
    parts = tuple(
        searches[part].report() if part in searches else absent_part(part, rules)
        for part, rules in asked.items()
    )
    report = Report(target, settings.spec, settings.seed, settings.effort, parts, interrupted)
    if fault is not None:
        raise Unfinished(str(fault), report) if report.judged_anything else fault
    return report


def absent_part(part: str, rules: Sequence[Rule]) -> PartReport:
    reason = f"the target has no {part} part"
    return PartReport(
        part, None, tuple(RuleReport(rule, Verdict.UNSUPPORTED, reason=reason) for rule in rules)
    )
