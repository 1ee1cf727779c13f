"""A faulty implementation, and what the suite must say of it."""

from dataclasses import dataclass

from harnesscheck import Target


@dataclass(frozen=True)
class Mutant:
    name: str  # the defect, in snake case
    rule: str  # it must be caught under this rule
    target: Target
    also: tuple[str, ...] = ()  # other rules that the defect truly breaks; no more may be blamed
