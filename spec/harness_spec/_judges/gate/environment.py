"""Which rule an unusual environment puts to the test."""

from harness_spec._rule import Rule
from harness_spec.gate import _rules as rules
from harness_spec.gate._trace import Setup


def environment_rule(setup: Setup) -> Rule | None:
    """The rule for faults that show only in this environment. A gate may use no clock at all."""
    return rules.INSTANCES_ISOLATED if setup.environment.neighbour else None
