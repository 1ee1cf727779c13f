"""Targets for `harnesscheck.serve`. `gate__3` is the gate part's mutant number 3."""

import os
from dataclasses import replace

from harnesscheck import Target
from harnesscheck._targets.reference import target as reference
from stateful_tests.suite import mutants_of


def _chatty():
    print("from Python")
    os.write(1, b"from a library\n")
    return reference.task()


chatty = Target(task=_chatty)
real_clock = replace(reference, clock="real")


def __getattr__(name):
    part, _, number = name.partition("__")
    if not number.isdigit():
        raise AttributeError(name)
    return mutants_of(part)[int(number)].target
