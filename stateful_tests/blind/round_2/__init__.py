"""A second round of defects, and of unusual correct implementations, from the rules alone."""

import re

from stateful_tests.mutant import Mutant

from . import agent, dispatch, gate, loop

_PARTS = {"dispatch": dispatch, "gate": gate, "loop": loop, "agent": agent}


def name_of(part, implementation):
    return part + re.sub("([A-Z])", r"_\1", implementation.__name__).lower()


DEFECTS = [
    Mutant(name_of(part, defect), f"{part}.{rule}", module.target(defect))
    for part, module in _PARTS.items()
    for defect, rule in module.BROKEN
]
CORRECT = {
    name_of(part, implementation): module.target(implementation)
    for part, module in _PARTS.items()
    for implementation in module.SOUND
}
