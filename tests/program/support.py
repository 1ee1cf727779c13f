import os
import shlex
import sys
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from harness_spec import RULES
from harnesscheck._core.part import Scenario
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.program import settings
from harnesscheck._targets.program.subject import ProgramSubject

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def plain(*quirks):
    return shlex.join([sys.executable, str(HERE / "plain_agent.py"), *quirks])


def gemini_python():
    """Google's SDK needs an older tenacity than the benchmarks, so it has its own environment."""
    python = Path(sys.prefix, "gemini", "bin", "python")
    if not python.exists():
        (pytest.fail if os.environ.get("REQUIRE_GEMINI") else pytest.skip)("needs `make test-slow`")
    return str(python)


class Tried:
    def __init__(self, subject):
        self.subject, self.sut = subject, SystemUnderTest.of(subject, "agent")
        self.profile = self.sut.offer.variant
        self.cases = self.sut.part.cases(self.sut.offer)

    def play(self, *steps):
        return play(self.sut, Scenario(self.profile.setup, steps))

    def findings(self, case):
        return play(self.sut, self.cases[case]).findings

    def in_doubt(self):
        """The rules that the fixed cases break, or leave neither exercised nor unsupported."""
        outcomes = {name: play(self.sut, case) for name, case in self.cases.items()}
        settled = {*self.profile.unsupported, *(r for o in outcomes.values() for r in o.exercised)}
        rules = (rule.id for rule in RULES.values() if rule.part == "agent")
        return {
            **{rule: "never exercised" for rule in rules if rule not in settled},
            **{f.rule: (name, f.message) for name, o in outcomes.items() for f in o.findings},
        }

    def broken(self, case):
        return {finding.rule for finding in self.findings(case)}


@contextmanager
def program(command, resume=None, step_timeout=20, **more):
    described = replace(settings.from_flags(command, resume), **{"folder": str(HERE), **more})
    with ProgramSubject(described, step_timeout) as subject:
        yield Tried(subject)
