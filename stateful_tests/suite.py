"""Runs the suite in this process, for tests."""

import importlib
from itertools import chain
from pathlib import Path

from harness_spec import PARTS
from harnesscheck._isolation.pool import Here
from harnesscheck._search import units
from harnesscheck._sim import clock
from harnesscheck._targets.in_process import InProcess
from harnesscheck._verify.part_search import PartSearch
from harnesscheck._verify.report import Verdict
from harnesscheck._verify.settings import Settings
from harnesscheck._verify.verify import verify


def check(target, part, **settings):
    """The PartReport. Settings: effort (quick unless given), seed, rules, fixed_cases."""
    settings = Settings(parts=(part,), **{"effort": "quick", **settings})
    return verify(Here(InProcess(target)), "test", settings).parts[0]


def searched(target, effort, until=None):
    """The search that `verify` makes of a target's one part, or as much as violates a rule."""
    (part,) = (part for part in PARTS if getattr(target, part) is not None)
    settings = Settings(effort=effort, rules=(until,) if until else ())
    with clock.shims():
        search = PartSearch(Here(InProcess(target)), part, settings)
        search.control()
        for unit in cheapest_first(search.waves):
            search.search([unit], str)
            if isinstance(unit, units.AtScale):  # shrinking one takes long, and changes no verdict
                failing = [*chain.from_iterable(search.tally.failing.values())]
                search.evidence.try_afresh([one for one in unit.scenarios if one in failing])
            else:
                search.evidence.establish()
            if search.tally.cut_short or (until and search.evidence.counterexample(until)):
                break
    return search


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
