"""A target's controls and a few of its scenarios. A whole search of a framework takes too long."""

from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.in_process import InProcess

TIMES_OUT = "a payment raises a timeout"


class Checked:
    def __init__(self, target, doubted=False):
        self.sut = sut = SystemUnderTest.of(InProcess(target), "agent")
        self.offer, self.features = sut.offer, sut.offer.features
        doubts = sut.part.control(sut.offer, lambda scenario: play(sut, scenario).facts)
        assert bool(doubts) == doubted, doubts
        self.cases = sut.part.cases(sut.offer)

    def play(self, case):
        scenario = self.cases[case] if isinstance(case, str) else case
        assert self.sut.suits(scenario)
        return play(self.sut, scenario)

    def findings(self, *cases):
        """By the rule's id without its part, the message."""
        found = (finding for case in cases for finding in self.play(case).findings)
        return {finding.rule.removeprefix("agent."): finding.message for finding in found}
