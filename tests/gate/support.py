from harnesscheck._core.part import Scenario
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess
from stateful_tests.suite import check


def run(target, setup, *steps):
    return play(SystemUnderTest.of(InProcess(target), "gate"), Scenario(setup, steps))


def verified(target, effort="quick"):
    """Each gate rule's report, by id."""
    return {rule.rule.id: rule for rule in check(target, "gate", effort=effort).rules}


def having(verdict, reports):
    return {name for name, report in reports.items() if report.verdict == verdict}
