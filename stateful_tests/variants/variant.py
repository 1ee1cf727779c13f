"""A correct implementation that the suite must not accuse.

Variants are written from docs/rules.md and docs/adapters/. They take nothing from this project but
the ports, and differ from the reference wherever a rule's sentence leaves a choice.
"""

from collections.abc import Collection
from dataclasses import dataclass

from harnesscheck import Target


@dataclass(frozen=True)
class Variant:
    target: Target
    unmet: Collection[str] = ()  # the SHOULDs that it breaks; it meets every MUST
