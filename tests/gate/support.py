from harnesscheck._part import Scenario
from harnesscheck._pool import Here
from harnesscheck._run import Bench, play
from harnesscheck._subject import InProcess
from harnesscheck._verify import Settings, verify


def run(target, setup, *steps):
    return play(Bench.of(InProcess(target), "gate"), Scenario(setup, steps))


def verified(target, effort="quick"):
    """Each gate rule's report, by id."""
    report = verify(Here(InProcess(target)), "target", Settings(("gate",), effort=effort))
    return {rule.rule.id: rule for rule in report.parts[0].rules}


def having(verdict, reports):
    return {name for name, report in reports.items() if report.verdict == verdict}
