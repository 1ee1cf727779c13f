from harnesscheck._part import Scenario
from harnesscheck._run import Bench, play
from harnesscheck._subject import InProcess
from stateful_tests.suite import check


def run(target, setup, *steps):
    return play(Bench.of(InProcess(target), "gate"), Scenario(setup, steps))


def verified(target, effort="quick"):
    """Each gate rule's report, by id."""
    return {rule.rule.id: rule for rule in check(target, "gate", effort=effort).rules}


def having(verdict, reports):
    return {name for name, report in reports.items() if report.verdict == verdict}
