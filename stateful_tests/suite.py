"""Runs the suite in this process, for tests."""

import importlib
from pathlib import Path

from harnesscheck._isolation.pool import Here
from harnesscheck._search import units
from harnesscheck._targets.in_process import InProcess
from harnesscheck._verify.report import Verdict
from harnesscheck._verify.settings import Settings
from harnesscheck._verify.verify import verify


def check(target, part, **settings):
    """The PartReport. Settings: effort (quick unless given), seed, rules, fixed_cases."""
    settings = Settings(parts=(part,), **{"effort": "quick", **settings})
    return verify(Here(InProcess(target)), "test", settings).parts[0]


def cheapest_first(waves):
    """The units that `verify` runs, beginning with those that catch most for their time."""
    order = [units.Fixed, units.Sweep, units.Interrupted, units.Walks, units.SteeredWalks]
    order += [units.AtScale, units.Enumeration, units.MachineRuns]

    def rank(unit):
        shallow = isinstance(unit, units.Enumeration) and unit.depth <= 2
        return 0 if shallow else order.index(type(unit))

    return sorted((unit for wave in waves for unit in wave), key=rank)


def violated(report):
    """Each violated rule's counterexample, by id."""
    return {r.rule.id: r.counterexample for r in report.rules if r.verdict is Verdict.VIOLATED}


def not_holding(report):
    return {
        r.rule.id: (r.verdict, r.reason) for r in report.rules if r.verdict is not Verdict.HOLDS
    }


def mutants_of(part):
    files = sorted((Path(__file__).parent / part).glob("*mutants.py"), key=lambda f: len(f.name))
    modules = [importlib.import_module(f"stateful_tests.{part}.{file.stem}") for file in files]
    return [mutant for module in modules for mutant in module.MUTANTS]
