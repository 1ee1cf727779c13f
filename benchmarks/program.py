"""One scenario of a LangChain program under `--run`, forked and started cold."""

import shlex
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from benchmarks.measure import Figures, medians
from harnesscheck._search.run import SystemUnderTest, play
from harnesscheck._targets.program.settings import from_flags
from harnesscheck._targets.program.subject import ProgramSubject

EXAMPLE = Path(__file__).parents[1] / "examples" / "programs" / "langchain_agent.py"
CASE = "a batch that finishes out of order"


def program(repeats: int = 7) -> Figures:
    command = from_flags(shlex.join([sys.executable, str(EXAMPLE), "{prompt}"]), None)
    with (
        ProgramSubject(command, 60) as warm,
        ProgramSubject(replace(command, fork=False), 60) as cold,
    ):
        assert warm.forks and not cold.forks
        # The suite's own work counts against us, and not against the baseline.
        return Figures(*medians(repeats, partial(_one, warm, True), partial(_one, cold, False)))


def _one(subject: ProgramSubject, with_suite: bool, repeat: int) -> float:
    sut = SystemUnderTest.of(subject, "agent")
    before = _cpu(with_suite)
    outcome = play(sut, sut.part.cases(sut.offer)[CASE])
    assert outcome.exercised["agent.allowed-call-runs"] and not outcome.findings
    return _cpu(with_suite) - before


def _cpu(with_suite: bool) -> float:
    """Of the launchers, with the programs that they have reaped."""
    suite = psutil.Process()
    times = [child.cpu_times() for child in suite.children()]
    children = sum(t.user + t.system + t.children_user + t.children_system for t in times)
    return children + with_suite * sum(suite.cpu_times()[:2])
