"""Defects and unusual correct implementations, written from the rules alone."""

import re

from stateful_tests.blind.round_1 import agent, dispatch, gate, loop
from stateful_tests.mutant import Mutant

PARTS = {"dispatch": dispatch, "gate": gate, "loop": loop, "agent": agent}


def name_of(part, cls):
    return part + re.sub(r"[A-Z]", lambda capital: "_" + capital[0].lower(), cls.__name__)


DEFECTS = [
    Mutant(name_of(part, cls), rule, module.target(cls))
    for part, module in PARTS.items()
    for cls, rule in module.BROKEN.items()
]
CORRECT = {
    name_of(part, cls): module.target(cls)
    for part, module in PARTS.items()
    for cls in module.UNUSUAL
}
